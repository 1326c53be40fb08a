#include "platform/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "platform/posix/descriptor.h"
#include "platform/posix/system.h"

namespace quark::platform {

namespace fs = std::filesystem;

fs::path resolve(const fs::path& path, std::error_code& error) {
  constexpr int kMostLinks = 40;
  fs::path resolved = fs::absolute(path, error);
  for (int links = 0; !error; ++links) {
    // The second time for a link that "absent/../" hid.
    for (int pass = 0; pass < 2 && !error; ++pass) resolved = fs::weakly_canonical(resolved, error);
    if (!resolved.has_filename()) resolved = resolved.parent_path();
    // What is left is a link to something that does not exist yet.
    if (std::error_code ignored; error || !fs::is_symlink(resolved, ignored)) break;
    resolved = resolved.parent_path() / fs::read_symlink(resolved, error);
    if (links == kMostLinks) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  return resolved;
}

std::vector<fs::path> list_folder(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> entries;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    entries.push_back(it->path());
  }
  return entries;
}

std::error_code replace(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  return error;
}

std::error_code obstacle_to_replacing(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 || access(file.c_str(), W_OK) != 0)
    return {errno, std::generic_category()};
  // `access` lets root write anything.
  const bool is_read_only = (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0;
  return is_read_only ? std::make_error_code(std::errc::permission_denied) : std::error_code();
}

bool make_stand_in(const fs::path& fresh, const fs::path& old) {
  struct stat wanted{};
  struct stat made{};
  if (stat(old.c_str(), &wanted) != 0 || stat(fresh.c_str(), &made) != 0) return true;
  const bool has_owner = made.st_uid == wanted.st_uid && made.st_gid == wanted.st_gid;
  if (wanted.st_nlink > 1 ||
      (!has_owner && chown(fresh.c_str(), wanted.st_uid, wanted.st_gid) != 0)) {
    return false;
  }
  posix::copy_extended_attributes(old, fresh);
  chmod(fresh.c_str(), wanted.st_mode & ACCESSPERMS);
  return true;
}

void flush_to_disk(const fs::path& file) {
  fsync(Descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

// Here a file that is open can be removed like any other.
void release_open_files() {}

}  // namespace quark::platform
