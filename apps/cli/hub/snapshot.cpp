#include "hub/snapshot.h"

#include <algorithm>
#include <cctype>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/environment.h"
#include "platform/file_lock.h"
#include "platform/file_system.h"
#include "platform/files.h"
#include "platform/staging.h"
#include "terminal/messages.h"

namespace quark::hub {
namespace {

namespace fs = std::filesystem;
using platform::environment_variable;
using platform::is_present;
using platform::path_in_environment;

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

/// Empty if there is no such file.
std::string read_word(const fs::path& path) {
  constexpr size_t kLongest = 1 << 16;
  return is_present(path) ? without_spaces(platform::read_file(path, kLongest)) : "";
}

/// `huggingface_hub` keeps to this on Windows too.
std::optional<fs::path> home() {
  if (auto chosen = path_in_environment("HF_HOME")) return chosen;
  if (const auto caches = path_in_environment("XDG_CACHE_HOME")) return *caches / "huggingface";
  if (const auto user = platform::home_directory()) return *user / ".cache" / "huggingface";
  return std::nullopt;
}

fs::path cache() {
  if (const auto chosen = path_in_environment("HF_HUB_CACHE")) return *chosen;
  if (const auto folder = home()) return *folder / "hub";
  fail("there is no folder to download models to: set HF_HOME");
}

std::string token() {
  if (const auto given = environment_variable("HF_TOKEN")) return without_spaces(*given);
  const std::optional<fs::path> folder = home();
  return folder ? read_word(*folder / "token") : "";
}

bool is_set_offline() {
  const std::string value = lower_case(environment_variable("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

fs::path with_parents(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  require(!error, "cannot write {}: {}", to_utf8(path.parent_path()), error.message());
  return path;
}

void move_file(const fs::path& from, const fs::path& to) {
  const std::error_code error = platform::replace(from, to);
  require(!error, "cannot write {}: {}", to_utf8(to), error.message());
}

void make_link(const fs::path& link, const fs::path& blob, bool is_new) {
  std::error_code error;
  fs::remove(link, error);  // It may point to a blob that was deleted.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (!error) return;

  // Windows lets few users make links. A blob that was there may be the target of another's.
  if (is_new) return move_file(blob, link);
  platform::StagedPath staged(link);
  fs::copy_file(blob, staged.path());
  staged.publish();
}

}  // namespace

Snapshot::Snapshot(Name name, const std::string& first_file, Purpose purpose)
    : name_(std::move(name)),
      purpose_(purpose),
      root_(cache() / folder_name(name_.repository)),
      server_(token()) {
  if (is_hex(name_.revision, kSha1Digits)) commit_ = name_.revision;
  if (is_set_offline()) {
    go_offline(first_file, "HF_HUB_OFFLINE is set");
  } else if (commit_.empty()) {
    try {
      const bool is_patient = purpose == Purpose::kPull || !is_present(ref_file());
      const std::optional<RemoteFile> file = server_.describe(name_, first_file, is_patient).file;
      if (!file) fail_missing(first_file);
      commit_ = file->commit;
    } catch (const RateLimitError&) {
      // What the older commit lacks can still be waited for.
      commit_ = read_word(ref_file());
      if (purpose == Purpose::kPull || !is_hex(commit_, kSha1Digits)) throw;
    } catch (const NetworkError& error) {
      if (!is_present(ref_file())) throw;
      go_offline(first_file, fmt::format("the Hub failed ({})", error.what()));
    }
  }
  fetch(first_file);
}

void Snapshot::fetch(const std::string& path) {
  if (!try_to_fetch(path)) fail_missing(path);
}

bool Snapshot::try_to_fetch(const std::string& path) {
  if (is_present(folder() / path_from_utf8(path))) {
    if (is_whole(path)) return true;
    const std::string damage =
        fmt::format("{} of {} is damaged in the cache", path, name_.to_string());
    if (why_offline_) fail("{}, and {}", damage, *why_offline_);
    cli::print_note(damage + ": fetching it again");
  } else if (why_offline_ || is_known_absent(path)) {
    return false;
  }

  const auto [file, is_surely_absent] = server_.describe({name_.repository, commit_}, path);
  if (file) {
    store(*file);
  } else if (is_surely_absent) {
    try {
      platform::write_file(with_parents(absence_mark(path)), "");
    } catch (const InputError&) {
      return false;  // The mark only saves asking again, and a cache may be read-only.
    }
  }
  return file.has_value();
}

bool Snapshot::is_known_absent(const std::string& path) const {
  return is_present(absence_mark(path));
}

void Snapshot::keep() const {
  if (name_.revision != commit_ && read_word(ref_file()) != commit_)
    platform::write_file(with_parents(ref_file()), commit_);
}

void Snapshot::go_offline(const std::string& first_file, std::string reason) {
  why_offline_ = std::move(reason);
  if (commit_.empty()) commit_ = read_word(ref_file());
  if (!is_hex(commit_, kSha1Digits)) fail_missing(first_file);
}

bool Snapshot::is_whole(const std::string& path) {
  const fs::path file = folder() / path_from_utf8(path);
  const Receipt receipt = receipt_for(path);
  if (purpose_ == Purpose::kRun && receipt.covers(file)) return true;
  const std::optional<std::string> hash = hash_of_cached(path);
  if (!hash) return true;
  if (!has_hash(file, *hash)) return false;
  receipt.write(file, *hash);
  return true;
}

/// Nothing if only the Hub knows, and does not say.
std::optional<std::string> Snapshot::hash_of_cached(const std::string& path) {
  std::error_code ignored;
  const std::string blob =
      to_utf8(fs::read_symlink(folder() / path_from_utf8(path), ignored).filename());
  if (is_hash(blob)) return blob;
  if (auto noted = receipt_for(path).hash(); noted || why_offline_) return noted;
  try {
    const Lookup lookup =
        server_.describe({name_.repository, commit_}, path, purpose_ == Purpose::kPull);
    return lookup.file ? std::optional(lookup.file->hash) : std::nullopt;
  } catch (const NetworkError&) {
    return std::nullopt;
  }
}

void Snapshot::store(const RemoteFile& file) {
  const fs::path blob = with_parents(root_ / "blobs" / file.hash);
  const fs::path partial = fs::path(blob).concat(".incomplete");
  const fs::path lock_file =
      root_.parent_path() / ".locks" / root_.filename() / (file.hash + ".lock");
  const platform::FileLock lock(with_parents(lock_file), [&] {
    cli::print_note(fmt::format("waiting for another download of {}", file.path));
  });

  const fs::path link = with_parents(folder() / path_from_utf8(file.path));
  const Receipt receipt = receipt_for(file.path);
  // Another download may have made it, or another commit may share it.
  const bool is_new = !is_present(blob) || !has_hash(blob, file.hash);
  if (is_new && is_present(link) && has_hash(link, file.hash)) return;

  // What an earlier run left may be damaged, so a wrong hash gets one more try, from the start.
  for (int attempt = 0; is_new; ++attempt) {
    require<NetworkError>(attempt < 2, "{} of {} arrived damaged twice: its hash is not {}",
                          file.path, file.repository, file.hash);
    server_.download(file, partial);
    if (has_hash(partial, file.hash)) {
      move_file(partial, blob);
      break;
    }
    fs::remove(partial);
  }
  if (platform::identity_of(link) != platform::identity_of(blob)) make_link(link, blob, is_new);
  receipt.write(link, file.hash);
}

void Snapshot::fail_missing(const std::string& path) const {
  if (why_offline_)
    fail("{} of {} is not in the cache, and {}", path, name_.to_string(), *why_offline_);
  fail("{} has no file {}", name_.to_string(), path);
}

}  // namespace quark::hub
