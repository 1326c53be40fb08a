#include "jobs/record.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>
#include <vector>

#include "core/check.h"
#include "core/utf8.h"
#include "io/json.h"
#include "jobs/digests.h"
#include "platform/file_system.h"
#include "video_encoders.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr size_t kMaxRecordBytes = size_t{1} << 16;

std::vector<fs::path> files_of(const fs::path& output) {
  std::error_code ignored;
  return fs::is_directory(output, ignored) ? frame_files_in(output) : std::vector{output};
}

Record measure(const std::vector<fs::path>& files) {
  Record record;
  for (const fs::path& file : files) {
    const platform::FileStamp stamp = platform::stamp_of(file).value_or(platform::FileStamp());
    record.bytes += stamp.size;
    record.modified = std::max(record.modified, stamp.modified);
  }
  return record;
}

std::string digest_of_files(const std::vector<fs::path>& files) {
  std::string digests;
  for (const fs::path& file : files) digests += digest_of_file(platform::InputFile(file));
  return digest_of_text(digests);
}

}  // namespace

Record Record::describing(const fs::path& output) {
  const std::vector<fs::path> files = files_of(output);
  Record record = measure(files);
  record.contents = digest_of_files(files);
  return record;
}

fs::path Record::file_for(const fs::path& output) {
  constexpr size_t kLongestName = 240;  // File systems allow 255 bytes.
  std::error_code ignored;
  const fs::path path = platform::resolve(output, ignored);
  const std::string name = to_utf8(path.filename());
  return path.parent_path() /
         path_from_utf8("." + (name.size() > kLongestName ? digest_of_text(name) : name) +
                        ".quark");
}

std::optional<Record> Record::read(const fs::path& output) {
  const fs::path path = file_for(output);
  if (!platform::is_present(path)) return std::nullopt;
  try {
    const platform::InputFile file(path);
    const Json fields =
        io::parse_json(file.read(0, kMaxRecordBytes), {.depth = 4, .entries = 64, .values = 256});
    return Record{.recipe = fields.at("recipe"),
                  .contents = fields.at("contents"),
                  .bytes = fields.at("bytes"),
                  .is_trusted = fields.value("trusted", false),
                  .job = fields.value("job", ""),
                  .place = fields.value("place", ""),
                  .modified = file.stamp().modified};
  } catch (const InputError&) {
    return Record();
  } catch (const Json::exception&) {
    return Record();
  }
}

void Record::write(const fs::path& output) const {
  Json fields = {{"recipe", recipe}, {"contents", contents}, {"bytes", bytes}};
  if (is_trusted) fields["trusted"] = true;
  if (!job.empty()) fields.update({{"job", job}, {"place", place}});
  const fs::path path = file_for(output);
  platform::write_file(path, fields.dump() + "\n");
  platform::set_modified(path, modified);
}

bool Record::describes(const fs::path& output) const {
  const std::vector<fs::path> files = files_of(output);
  const Record now = measure(files);
  try {
    return bytes > 0 && now.bytes == bytes &&
           (now.modified == modified || digest_of_files(files) == contents);
  } catch (const InputError&) {
    return false;  // Another run is replacing it.
  }
}

}  // namespace quark::cli
