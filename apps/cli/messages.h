// All that the program prints. Results go to standard output, and the rest to standard error.
#pragma once

#include <cstdint>
#include <string_view>

namespace quark::cli {

/// A `Progress` that redraws one line on the terminal. It is silent if there is no terminal.
void show_progress(std::string_view task, int64_t done, int64_t total);

/// Each of these takes the progress line's place, and adds the line break.
void print_result(std::string_view text);
void print_note(std::string_view line);
void print_error(std::string_view line);

inline double gibibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace quark::cli
