#include "io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "io/json.h"

namespace quark::io {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read in place");

using Json = nlohmann::json;
using Entry = SafetensorsFile::Entry;
using Entries = std::map<std::string, Entry>;

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kStartBytes = 32;  // Enough to tell what else a file is.
constexpr uint64_t kMaxHeaderBytes = uint64_t{32} << 20;
constexpr JsonLimits kHeaderLimits = {
    .depth = 3, .entries = kMaxTensors + 1, .values = 12 * kMaxTensors};
constexpr size_t kDataAlignment = 64;
constexpr const char* kMetadataKey = "__metadata__";
constexpr uint64_t kMaxSize = std::numeric_limits<int64_t>::max();

struct StoredType {
  std::string_view name;
  int bytes;
  std::optional<DType> dtype;
};

// A file may hold types that quark lacks, so long as nothing asks for those tensors.
constexpr auto kStoredTypes = std::to_array<StoredType>({
    {"F32", 4, DType::kF32},
    {"F16", 2, DType::kF16},
    {"BF16", 2, DType::kBf16},
    {"I32", 4, DType::kI32},
    {"U8", 1, DType::kU8},
    {"I8", 1, DType::kI8},
    {"F8_E4M3", 1, DType::kE4m3},
    {"BOOL", 1, {}},
    {"F8_E5M2", 1, {}},
    {"F8_E8M0", 1, {}},
    {"I16", 2, {}},
    {"U16", 2, {}},
    {"U32", 4, {}},
    {"I64", 8, {}},
    {"U64", 8, {}},
    {"F64", 8, {}},
    {"C64", 8, {}},
});

const StoredType* find_type(std::string_view name) {
  const auto found = std::ranges::find(kStoredTypes, name, &StoredType::name);
  return found == kStoredTypes.end() ? nullptr : &*found;
}

/// Reads one file's header, with the file's name and a remedy in every error.
class HeaderParser {
 public:
  /// `start` has the file's first `kStartBytes`, or all of a shorter one.
  HeaderParser(const std::filesystem::path& path, size_t size, std::string start,
               std::string_view remedy)
      : path_(to_utf8(path)), size_(size), start_(std::move(start)), remedy_(remedy) {}

  /// Where the tensors' bytes begin.
  size_t data_offset() const {
    if (size_ <= kLengthBytes) truncated(kLengthBytes + 1);
    uint64_t length = 0;
    std::memcpy(&length, start_.data(), kLengthBytes);
    if (length > UINT32_MAX || start_[kLengthBytes] != '{') not_safetensors();
    require(length <= kMaxHeaderBytes, "{} has a header of {} bytes, and the limit is {}", path_,
            length, kMaxHeaderBytes);
    if (kLengthBytes + length > size_) truncated(kLengthBytes + length);
    return kLengthBytes + length;
  }

  std::pair<Entries, Metadata> parse(std::string_view text) const {
    Json header;
    try {
      header = parse_json(text, kHeaderLimits);
    } catch (const InputError& error) {
      damaged(fmt::format("its header {}", error.what()));
    }
    Entries entries;
    Metadata metadata;
    for (const auto& item : header.items()) {
      if (item.key() != kMetadataKey) {
        entries[item.key()] = entry(item.key(), item.value());
        continue;
      }
      for (const auto& field : item.value().items()) {
        if (field.value().is_string()) metadata[field.key()] = field.value().get<std::string>();
      }
    }
    check_coverage(entries);
    return {std::move(entries), std::move(metadata)};
  }

 private:
  static std::optional<Shape> sizes(const Json& fields, const char* key) {
    const auto list = fields.find(key);
    if (list == fields.end() || !list->is_array()) return std::nullopt;
    Shape values;
    for (const Json& value : *list) {
      if (!value.is_number_unsigned() || value.get<uint64_t>() > kMaxSize) return std::nullopt;
      values.push_back(value.get<int64_t>());
    }
    return values;
  }

  Entry entry(const std::string& name, const Json& fields) const {
    const std::string tensor = "tensor " + printable(name);
    const auto type_name = fields.find("dtype");
    const std::optional<Shape> shape = sizes(fields, "shape");
    const std::optional<Shape> offsets = sizes(fields, "data_offsets");
    if (type_name == fields.end() || !type_name->is_string() || !shape || !offsets ||
        offsets->size() != 2 || offsets->front() > offsets->back()) {
      damaged(tensor + " lacks a valid dtype, shape or data_offsets");
    }
    Entry result{type_name->get<std::string>(), *shape, static_cast<size_t>(offsets->front()),
                 static_cast<size_t>(offsets->back())};

    const StoredType* type = find_type(result.type);
    if (type == nullptr) damaged(tensor + " has the unknown type " + printable(result.type));
    uint64_t bound = type->bytes;
    for (const int64_t extent : *shape) {
      if (std::cmp_greater(extent, kMaxSize / bound)) damaged(tensor + " has an impossible shape");
      bound *= std::max<int64_t>(extent, 1);
    }
    const size_t bytes = element_count(*shape) * type->bytes;
    if (bytes != result.end - result.begin) {
      damaged(fmt::format("{} is {} {}, which takes {} bytes, but it has {}", tensor, result.type,
                          to_string(*shape), bytes, result.end - result.begin));
    }
    return result;
  }

  /// The tensors must fill the rest of the file exactly.
  void check_coverage(const Entries& entries) const {
    std::vector<std::tuple<size_t, size_t, std::string>> ranges;
    for (const auto& [name, stored] : entries) ranges.emplace_back(stored.begin, stored.end, name);
    std::ranges::sort(ranges);
    size_t covered = 0;
    for (const auto& [begin, end, name] : ranges) {
      if (begin != covered) {
        damaged(fmt::format("tensor {} {}", printable(name),
                            begin < covered ? "overlaps another" : "follows a gap"));
      }
      covered = end;
    }
    const size_t expected = data_offset() + covered;
    if (size_ < expected) truncated(expected);
    if (size_ > expected) {
      damaged(fmt::format("{} bytes follow its last tensor", size_ - expected));
    }
  }

  [[noreturn]] void not_safetensors() const {
    require(!start_.starts_with("version https://git-lfs"),
            "{} is a Git LFS pointer, not the weights: run 'git lfs pull' in its folder", path_);
    require(!start_.starts_with("PK\x03\x04") && !start_.starts_with("\x80\x02"),
            "{} is a PyTorch pickle, which quark never opens: use the safetensors file", path_);
    fail("{} is not a safetensors file: {}", path_, remedy_);
  }

  [[noreturn]] void truncated(size_t needed) const {
    fail("{} is truncated: it has {} bytes of at least {}; {}", path_, size_, needed, remedy_);
  }

  [[noreturn]] void damaged(const std::string& cause) const {
    fail("{} is damaged: {}; {}", path_, cause, remedy_);
  }

  std::string path_;
  size_t size_;
  std::string start_;
  std::string_view remedy_;
};

}  // namespace

std::string printable(const std::string& text) {
  return fmt::format("{:.200}", Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : path_(path), file_(path) {
  parse(file_->size(), "download it again");
}

SafetensorsFile::SafetensorsFile(std::span<const std::byte> contents, std::string_view origin,
                                 std::string_view remedy)
    : path_(path_from_utf8(origin)), contents_(contents) {
  parse(contents.size(), remedy);
}

void SafetensorsFile::parse(size_t size, std::string_view remedy) {
  const auto text = [&](size_t offset, size_t count) {
    const std::string_view all(reinterpret_cast<const char*>(contents_.data()), contents_.size());
    return file_ ? file_->read(offset, count) : std::string(all.substr(offset, count));
  };
  const HeaderParser parser(path_, size, text(0, kStartBytes), remedy);
  data_offset_ = parser.data_offset();
  std::tie(entries_, metadata_) = parser.parse(text(kLengthBytes, data_offset_ - kLengthBytes));
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

std::optional<TensorSpec> SafetensorsFile::find(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  const std::optional<DType> dtype = find_type(entry.type)->dtype;
  if (!dtype) {
    fail("{}: tensor '{}' has the type {}, which quark cannot read; save it as BF16, F16 or F32",
         to_utf8(path_), name, entry.type);
  }
  return TensorSpec{name, *dtype, entry.shape};
}

const Entry& SafetensorsFile::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "{} has no tensor '{}'", to_utf8(path_), name);
  return found->second;
}

std::shared_ptr<const std::byte> SafetensorsFile::read(const std::string& name) const {
  const Entry& stored = entry(name);
  if (!file_) return {std::shared_ptr<void>(), contents_.data() + data_offset_ + stored.begin};
  const std::shared_ptr<std::byte[]> bytes(new std::byte[stored.bytes()]);
  read(name, {bytes.get(), stored.bytes()});
  return {bytes, bytes.get()};
}

void SafetensorsFile::read(const std::string& name, std::span<std::byte> into,
                           size_t offset) const {
  const Entry& stored = entry(name);
  ensure(offset + into.size() <= stored.bytes(), "tensor '{}' has only {} bytes", name,
         stored.bytes());
  const size_t first = data_offset_ + stored.begin + offset;
  if (file_) return file_->read(first, into);
  std::ranges::copy(contents_.subspan(first, into.size()), into.begin());
}

std::string safetensors_header(const std::vector<TensorSpec>& tensors, const Metadata& metadata) {
  require(std::ssize(tensors) <= kMaxTensors, "a file may hold {} tensors, but not {}", kMaxTensors,
          tensors.size());
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  size_t begin = 0;
  for (const TensorSpec& tensor : tensors) {
    require(!header.contains(tensor.name), "tensor '{}' is listed twice", tensor.name);
    Json& fields = header[tensor.name];
    fields["dtype"] = std::ranges::find(kStoredTypes, tensor.dtype, &StoredType::dtype)->name;
    fields["shape"] = tensor.shape;
    fields["data_offsets"] = Json::array({begin, begin + tensor.bytes()});
    begin += tensor.bytes();
  }
  std::string text = header.dump();
  text.resize(round_up(kLengthBytes + text.size(), kDataAlignment) - kLengthBytes, ' ');
  require(text.size() <= kMaxHeaderBytes, "the tensors' names pass the limit of {} bytes",
          kMaxHeaderBytes);
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     const std::vector<TensorSpec>& tensors,
                                     const Metadata& metadata)
    : path_(path), file_(path, std::ios::binary) {
  check_stream();
  for (const TensorSpec& tensor : tensors) bytes_left_ += tensor.bytes();
  file_ << safetensors_header(tensors, metadata);
  check_stream();
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  ensure(bytes.size() <= bytes_left_, "{} was given more bytes than it lists", to_utf8(path_));
  bytes_left_ -= bytes.size();
  file_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  check_stream();
}

void SafetensorsWriter::finish() {
  ensure(bytes_left_ == 0, "{} still lacks {} bytes", to_utf8(path_), bytes_left_);
  file_.close();
  check_stream();
}

void SafetensorsWriter::check_stream() const {
  const int error = errno;
  if (!file_) fail("cannot write {}: {}", to_utf8(path_), std::generic_category().message(error));
}

}  // namespace quark::io
