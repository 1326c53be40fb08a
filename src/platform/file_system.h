// Where the standard file system library falls short on some system.
#pragma once

#include <filesystem>
#include <system_error>
#include <vector>

namespace quark::platform {

/// Whether this system's disks usually take "A" and "a" for one name.
#ifdef __linux__
inline constexpr bool kIgnoresCase = false;
#else
inline constexpr bool kIgnoresCase = true;
#endif

/// Whether a folder must stay while a file in it is open.
#ifdef _WIN32
inline constexpr bool kKeepsOpenFiles = true;
#else
inline constexpr bool kKeepsOpenFiles = false;
#endif

/// Absolute, with links followed and no slash at the end. The path need not exist.
std::filesystem::path resolve(const std::filesystem::path& path, std::error_code& error);

/// In no particular order.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                               std::error_code& error);

/// Renames a file or folder. A file that is there already is replaced atomically.
std::error_code replace(const std::filesystem::path& from, const std::filesystem::path& to);

/// What forbids replacing this file now, such as that it is read-only.
std::error_code obstacle_to_replacing(const std::filesystem::path& file);

/// Gives `fresh` the owner, permissions and attributes of `old`. False if putting it in the place
/// of `old` would show all the same: that has other names, or an owner that cannot be given.
bool make_stand_in(const std::filesystem::path& fresh, const std::filesystem::path& old);

/// Returns once the file would survive a loss of power, or the system has refused that.
void flush_to_disk(const std::filesystem::path& file);

/// For a process about to die: lets the files that it and its children have open be removed.
void release_open_files();

}  // namespace quark::platform
