// Where Linux and macOS differ. Each has a folder that defines these.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "platform/library.h"

namespace quark::platform::posix {

/// May be 0 or negative if it is unknown.
int64_t allowed_cores();

// No child inherits the descriptors of these two. On failure they set `errno`.

/// A file with no name, or -1.
int open_anonymous_file();
/// Whether it made two connected sockets.
bool open_socket_pair(std::array<int, 2>& ends);

/// For `send`, so that writing to one of those after the other's end raises no signal.
extern const int kSendFlags;
/// For `posix_spawn`, besides the portable ones.
extern const int kSpawnFlags;
char** environment();

timespec modification_time(const struct stat& status);
/// As far as the file system allows. Access control lists are among them.
void copy_extended_attributes(const std::filesystem::path& from, const std::filesystem::path& to);

/// Of the program or shared library with that code. It may be a link.
std::filesystem::path path_of_module_holding(const void* address);

/// The program that shows an address in the user's browser.
extern const char* const kOpener;

std::optional<MetalLibraries> installed_metal();

}  // namespace quark::platform::posix
