#include "platform/staging.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/fork.h"
#include "core/utf8.h"
#include "platform/environment.h"
#include "platform/file_system.h"
#include "platform/files.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;
using enum FileLock::Outcome;

// A folder is named <prefix><tag>-<host's tag>, and a claim <prefix><tag><lock's name>.
constexpr std::string_view kPrefix = ".quark-";
constexpr size_t kTagDigits = 16;
constexpr const char* kLockName = ".lock";

struct Registry {
  std::mutex mutex;
  std::map<fs::path, FileLock*> own;
  std::set<fs::path> tidied;
};

Registry& registry() { return per_process<Registry>(); }

/// FNV-1a, since `std::hash` may differ between two builds that share a folder.
std::string tag_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

std::string host_suffix() { return "-" + tag_of(host_name()); }

[[noreturn]] void fail_to_write(const fs::path& path, std::error_code error) {
  fail("cannot write {}: {}", to_utf8(path), error.message());
}

fs::path destination_of(const fs::path& path) {
  require(!path.empty(), "cannot write to an empty path");
  std::error_code error;
  fs::path resolved = resolve(path, error);
  if (error) fail_to_write(path, error);
  return resolved;
}

fs::path claim_file(const fs::path& destination) {
  const fs::path path = destination_of(destination);
  const std::string name = to_utf8(path.filename());
  return path.parent_path() /
         fmt::format("{}{}{}", kPrefix, tag_of(kIgnoresCase ? lower_case(name) : name), kLockName);
}

bool is_staging(const fs::path& entry) {
  const std::string name = to_utf8(entry.filename());
  return name.starts_with(kPrefix) &&
         std::min(name.find_first_not_of("0123456789abcdef", kPrefix.size()), name.size()) ==
             kPrefix.size() + kTagDigits;
}

bool has_changed_since(const fs::path& path, fs::file_time_type time) {
  std::error_code ignored;
  const auto is_recent = [&](const fs::path& entry) { return has_changed_since(entry, time); };
  return fs::last_write_time(path, ignored) > time ||
         (fs::is_directory(fs::symlink_status(path, ignored)) &&
          std::ranges::any_of(list_folder(path, ignored), is_recent));
}

void remove_if_left_over(const fs::path& entry) {
  // A network drive may not show one machine another's locks.
  constexpr std::chrono::hours kLongestPause(1);
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(entry, ignored);
  const std::string name = to_utf8(entry.filename());
  const bool is_lock = fs::is_regular_file(status) && is_claim(entry);
  if (!is_lock && !fs::is_directory(status)) return;
  if (!is_lock && !name.ends_with(host_suffix()) &&
      has_changed_since(entry, fs::file_time_type::clock::now() - kLongestPause)) {
    return;
  }
  if (FileLock lock(is_lock ? entry : entry / kLockName); lock.outcome() == kHeld) {
    remove_tree(entry);
  } else {
    return;
  }
  // Windows and NFS keep a file's name until it is closed.
  if (!is_lock) fs::remove(entry, ignored);
}

/// What lies past the old end goes first, so that a full disk leaves the old contents whole.
void copy_over(const fs::path& from, const fs::path& to) {
  constexpr size_t kPiece = size_t{1} << 20;
  const InputFile source(from);
  const size_t shared = std::min<size_t>(source.size(), fs::file_size(to));
  const auto copy = [&](size_t begin, size_t end) {
    std::fstream file(to, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(begin));
    for (size_t at = begin; file && at < end; at += kPiece)
      file << source.read(at, std::min(kPiece, end - at));
    file.close();
    return file ? std::error_code() : std::error_code(errno, std::generic_category());
  };
  if (const std::error_code error = copy(shared, source.size())) {
    fs::resize_file(to, shared);
    throw std::system_error(error);
  }
  if (const std::error_code error = copy(0, shared)) throw std::system_error(error);
  fs::resize_file(to, source.size());
}

/// A kill or a failure half way would leave neither the old file nor the new, so the new waits in
/// plain sight.
void overwrite(const fs::path& from, const fs::path& to) {
  std::error_code ignored;
  fs::permissions(from, fs::status(to).permissions(), ignored);
  const fs::path spare = fs::path(to).concat(".new-" + tag_of(to_utf8(from)).substr(0, 6));
  const fs::path source = replace(from, spare) ? from : spare;
  try {
    copy_over(source, to);
  } catch (const std::system_error& error) {
    if (source != spare) throw;
    fail("cannot write {}: {}. What it was to hold is in {}", to_utf8(to), error.code().message(),
         to_utf8(spare));
  }
  flush_to_disk(to);
  fs::remove(source, ignored);
}

void move_into_place(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::is_directory(from) && fs::is_directory(to)) {
    std::vector<fs::path> entries = list_folder(from, error);
    if (error) throw std::system_error(error);
    std::ranges::sort(entries, std::greater());
    for (const fs::path& entry : entries) move_into_place(entry, to / entry.filename());
    return;
  }
  if (fs::is_regular_file(fs::symlink_status(to)) && !make_stand_in(from, to))
    return overwrite(from, to);
  error = replace(from, to);
  // A file that is mounted into a container.
  if (error == std::errc::device_or_resource_busy) return overwrite(from, to);
  if (error) throw std::system_error(error);
}

}  // namespace

StagedPath::StagedPath(fs::path destination)
    : name_(std::move(destination)), destination_(destination_of(name_)) {
  std::error_code error;
  const fs::file_status status = fs::status(destination_, error);
  require(!fs::is_other(status), "cannot write {}: it is neither a file nor a folder",
          to_utf8(name_));
  if (fs::is_regular_file(status)) {
    if (const std::error_code obstacle = obstacle_to_replacing(destination_))
      fail_to_write(name_, obstacle);
  }

  // An existing folder may be a mount point, which nothing can be renamed into from outside.
  const fs::path parent = fs::is_directory(status) ? destination_ : destination_.parent_path();
  require(fs::status(parent, error).type() != fs::file_type::not_found,
          "cannot write {}: the folder {} does not exist", to_utf8(name_), to_utf8(parent));
  tidy_around(destination_);
  make_folder(parent);
  // The file that it replaces may be private.
  if (fs::is_regular_file(status)) {
    fs::permissions(staged_.parent_path(), fs::perms::group_all | fs::perms::others_all,
                    fs::perm_options::remove, error);
  }
}

void StagedPath::make_folder(const fs::path& parent) {
  std::random_device entropy;
  const std::scoped_lock lock(registry().mutex);
  fs::path folder;
  // Until it is locked, another process may take it for a leftover.
  do {
    const uint64_t tag = std::uniform_int_distribution<uint64_t>()(entropy);
    folder = parent / fmt::format("{}{:016x}{}", kPrefix, tag, host_suffix());
    std::error_code error;
    fs::create_directory(folder, error);
    if (error) fail_to_write(name_, error);
    in_use_.emplace(folder / kLockName);
  } while (in_use_->outcome() == kBusy || !is_present(folder));
  staged_ = folder / fs::path("new").concat(destination_.extension().native());
  registry().own[folder] = &*in_use_;
}

StagedPath::~StagedPath() {
  const std::scoped_lock lock(registry().mutex);
  remove_folder();
}

void StagedPath::remove_folder() {
  if (registry().own.erase(staged_.parent_path()) == 0) return;
  in_use_.reset();
  remove_tree(staged_.parent_path());
}

void StagedPath::publish() {
  // Or else a loss of power could take the old file, and leave an empty one.
  if (std::error_code ignored; fs::is_regular_file(destination_, ignored)) flush_to_disk(staged_);
  const std::scoped_lock lock(registry().mutex);
  try {
    move_into_place(staged_, destination_);
  } catch (const std::system_error& error) {
    fail_to_write(name_, error.code());
  }
  remove_folder();
}

Claim::Claim(const fs::path& destination) : file_(claim_file(destination)), lock_(file_) {
  remember();
}

Claim::Claim(const fs::path& destination, const std::function<void()>& before_waiting)
    : file_(claim_file(destination)), lock_(file_, before_waiting) {
  remember();
}

void Claim::remember() {
  const std::scoped_lock lock(registry().mutex);
  if (is_granted()) registry().own[file_] = &lock_;
}

Claim::~Claim() {
  if (!is_granted()) return;
  const std::scoped_lock lock(registry().mutex);
  remove_tree(file_);
  registry().own.erase(file_);
}

bool is_claim(const fs::path& entry) { return is_staging(entry) && entry.extension() == kLockName; }

bool is_empty_folder(const fs::path& folder) {
  std::error_code error;
  return std::ranges::all_of(list_folder(folder, error), is_staging) && !error;
}

void remove_leftovers(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& entry : list_folder(folder, ignored)) {
    if (is_staging(entry)) remove_if_left_over(entry);
  }
}

void tidy_around(const fs::path& destination) {
  std::error_code error;
  const fs::path path = resolve(destination, error);
  if (error) return;
  for (const fs::path& folder : {path, path.parent_path()}) {
    if (!fs::is_directory(folder, error)) continue;
    // Listing a folder for each of its files would take quadratic time.
    std::unique_lock lock(registry().mutex);
    if (!registry().tidied.insert(folder).second) continue;
    lock.unlock();
    remove_leftovers(folder);
  }
}

void abandon_staged_paths() {
  registry().mutex.lock();
  release_open_files();
  for (const auto& [entry, lock] : registry().own) {
    if (kKeepsOpenFiles) lock->release();
    // Other threads may still be writing. Under another name, nothing new can land in a folder.
    const fs::path hidden = fs::path(entry).concat(host_suffix());
    const std::error_code error = replace(entry, hidden);
    remove_tree(error ? entry : hidden);
  }
}

}  // namespace quark::platform
