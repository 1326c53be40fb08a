#include "io/safetensors.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstring>
#include <string>

#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::io {
namespace {

class Safetensors : public ::testing::Test {
 protected:
  static std::string with_header(const std::string& header, const std::string& data) {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    return std::string(length.data(), length.size()) + header + data;
  }

  SafetensorsFile open(const std::string& contents) const {
    platform::write_file(path_, contents);
    return SafetensorsFile(path_);
  }

  /// A file with the one tensor "x" and eight bytes of data.
  SafetensorsFile open_entry(const std::string& fields) const {
    return open(with_header(R"({"x":)" + fields + "}", "12345678"));
  }

  static std::string bytes_of(const SafetensorsFile& file, const std::string& name, size_t count) {
    return {reinterpret_cast<const char*>(file.read(name).get()), count};
  }

  test::TempDir folder_;
  std::filesystem::path path_ = folder_ / "веса $(x).safetensors";
};

TEST_F(Safetensors, ReadsWhatWasWrittenInPieces) {
  SafetensorsWriter writer(
      path_, {{"z", DType::kBf16, {}}, {"empty", DType::kF32, {0, 3}}, {"a", DType::kU8, {2, 3}}});
  const std::string data = "zzabcdef";
  writer.write(std::as_bytes(std::span(data).first(3)));
  writer.write(std::as_bytes(std::span(data).subspan(3)));
  writer.finish();

  const SafetensorsFile file(path_);
  EXPECT_EQ(file.names(), (std::vector<std::string>{"a", "empty", "z"}));
  EXPECT_EQ(file.find("a")->shape, (Shape{2, 3}));
  EXPECT_EQ(file.find("z")->dtype, DType::kBf16);
  EXPECT_EQ(bytes_of(file, "z", 2), "zz");
  EXPECT_EQ(bytes_of(file, "a", 6), "abcdef");
  EXPECT_FALSE(file.find("b"));
  EXPECT_REFUSED(file.read("b"), "has no tensor 'b'");
}

TEST_F(Safetensors, BytesOutliveTheFileObject) {
  const auto bytes = open_entry(R"({"dtype":"U8","shape":[8],"data_offsets":[0,8]})").read("x");
  EXPECT_EQ(std::memcmp(bytes.get(), "12345678", 8), 0);
}

TEST_F(Safetensors, AForeignTypeMattersOnlyWhenAskedFor) {
  const SafetensorsFile file =
      open(with_header(R"({"__metadata__":{"format":"pt"},)"
                       R"("n":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
                       R"("x":{"dtype":"F16","shape":[1],"data_offsets":[8,10]}} )",
                       "12345678ab"));
  EXPECT_EQ(bytes_of(file, "x", 2), "ab");
  EXPECT_REFUSED(file.find("n"), "has the type I64");
}

TEST_F(Safetensors, NamesWhatTheFileIsInstead) {
  EXPECT_REFUSED(SafetensorsFile{folder_ / "absent"}, "absent");
  EXPECT_REFUSED(open("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 3\n"),
                 "git lfs pull");
  EXPECT_REFUSED(open("PK\x03\x04 and so on"), "PyTorch pickle");
  EXPECT_REFUSED(open("<!DOCTYPE html><title>404</title>"), "not a safetensors file");
}

TEST_F(Safetensors, EveryPrefixIsTruncated) {
  const std::string whole =
      with_header(R"({"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})", "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_REFUSED(open(whole.substr(0, size)), path_.string() + " is truncated") << size;
  }
  EXPECT_REFUSED(open(whole + "?"), "1 bytes follow its last tensor");
}

TEST_F(Safetensors, RefusesADamagedHeader) {
  EXPECT_REFUSED(open(with_header("{\"x\":", "")), "not valid JSON");
  EXPECT_REFUSED(open_entry(R"({"dtype":"F32","shape":[3],"data_offsets":[0,8]})"),
                 "F32 [3], which takes 12 bytes, but it has 8");
  EXPECT_REFUSED(open_entry(R"({"dtype":"F\n7","shape":[2],"data_offsets":[0,8]})"),
                 "unknown type");
  EXPECT_REFUSED(
      open_entry(R"({"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]})"),
      "impossible shape");
  EXPECT_REFUSED(open_entry(R"({"dtype":"F32","shape":[1],"data_offsets":[4,8]})"),
                 "follows a gap");
  for (const char* fields : {"3", "{}", R"({"dtype":4,"shape":[2],"data_offsets":[0,8]})",
                             R"({"dtype":"F32","shape":[-2],"data_offsets":[0,8]})",
                             R"({"dtype":"F32","shape":[2.0],"data_offsets":[0,8]})",
                             R"({"dtype":"F32","shape":[2],"data_offsets":[8,0]})",
                             R"({"dtype":"F32","shape":[2],"data_offsets":[0]})"}) {
    EXPECT_REFUSED(open_entry(fields), "lacks a valid") << fields;
  }
  EXPECT_REFUSED(open(with_header(R"({"x":{"dtype":"U8","shape":[6],"data_offsets":[0,6]},)"
                                  R"("y":{"dtype":"U8","shape":[4],"data_offsets":[4,8]}})",
                                  "12345678")),
                 "overlaps another");
}

TEST_F(Safetensors, TheWriterReportsFailure) {
  EXPECT_REFUSED(SafetensorsWriter(folder_ / "no" / "file", {}), "cannot write");
  SafetensorsWriter writer(path_, {{"x", DType::kF32, {2}}});
  EXPECT_TRUE(test::throws<InternalError>([&] { writer.finish(); }, "lacks 8 bytes"));
}

}  // namespace
}  // namespace quark::io
