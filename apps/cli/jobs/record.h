#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace quark::cli {

/// What made an output of a list, in the hidden file `.NAME.quark` beside it. It is written before
/// the output appears, so a run that is killed in between leaves an output that it does not
/// describe.
struct Record {
  std::string recipe;    // A digest of the job's inputs, model and options.
  std::string contents;  // A digest of the file, or of a folder's frames.
  uint64_t bytes = 0;
  /// The output was found without a record, and taken to be this recipe's.
  bool is_trusted = false;
  /// For latents that wait to be gathered: their name there, and a digest of its output's path.
  std::string job;
  std::string place;

  /// With the contents and size of a finished output.
  static Record describing(const std::filesystem::path& output);
  /// Nothing if the output has none. A damaged one describes no output.
  static std::optional<Record> read(const std::filesystem::path& output);
  static std::filesystem::path file_for(const std::filesystem::path& output);

  /// Call it on what `describing` or `read` gave.
  void write(const std::filesystem::path& output) const;
  /// It reads the output only if that has been touched since.
  bool describes(const std::filesystem::path& output) const;

  /// The output's `FileStamp::modified`. The record's own file has it too, which keeps the text
  /// the same from run to run.
  int64_t modified = 0;
};

}  // namespace quark::cli
