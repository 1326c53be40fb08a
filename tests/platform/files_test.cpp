#include "platform/files.h"

#include <fstream>

#include "platform/environment.h"
#include "platform/hash.h"
#include "platform/library.h"
#include "platform/staging.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  test::TempDir dir_;
};

TEST_F(Files, AnyPieceCanBeRead) {
  write_file(dir_ / "file", std::string(20'000, 'a') + "yz");
  const InputFile file(dir_ / "file");
  EXPECT_EQ(file.size(), 20'002U);
  EXPECT_EQ(file.read(19'999, 2), "ay");
  EXPECT_EQ(file.read(20'001, 9), "z");
  EXPECT_EQ(file.read(30'000, 9), "");
}

TEST_F(Files, OneThatChangesWhileItIsReadIsAnError) {
  write_file(dir_ / "file", std::string(20'000, 'a'));
  set_modified(dir_ / "file", stamp_of(dir_ / "file")->modified - 5'000'000'000);
  const InputFile file(dir_ / "file");
  if (!(std::fstream(dir_ / "file", std::ios::in | std::ios::out) << 'b').flush())
    GTEST_SKIP() << "this system keeps writers out";
  EXPECT_REFUSED(file.read(0, 10), "it changed while it was being read");
  fs::resize_file(dir_ / "file", 100);
  EXPECT_REFUSED(file.read(10'000, 10), "it was cut short while it was being read");
}

TEST_F(Files, EveryNameOfAFileHasOneIdentity) {
  fs::create_directory(dir_ / "folder");
  write_file(dir_ / "file", "");
  fs::create_hard_link(dir_ / "file", dir_ / "folder/other");
  EXPECT_EQ(identity_of(dir_ / "folder/other"), identity_of(dir_ / "file"));
  EXPECT_EQ(identity_of(dir_ / "folder/../absent/"), identity_of(dir_ / "absent"));
  EXPECT_NE(identity_of(dir_ / "folder/absent"), identity_of(dir_ / "absent"));
  if (test::kOnWindows) return;
  fs::create_symlink("folder/absent", dir_ / "link");
  EXPECT_EQ(identity_of(dir_ / "link"), identity_of(dir_ / "folder/absent"));
}

TEST_F(Files, ReadErrorsNameThePathAndTheCause) {
  write_file(dir_ / "file", "12345");
  EXPECT_EQ(read_file(dir_ / "file", 5), "12345");
  EXPECT_REFUSED(read_file(dir_ / "file", 4), "limit of 4 bytes");
  EXPECT_REFUSED(read_file(dir_ / "absent", 4), "absent: No such file");
  EXPECT_REFUSED(read_file(dir_.path(), 4), "a folder");
  EXPECT_REFUSED(InputFile(dir_ / "absent"), "absent: No such file");
  EXPECT_REFUSED(InputFile(dir_.path()), "a folder");
}

TEST_F(Files, LongPathsInAnyScriptWorkAndStayReadable) {
  fs::path folder = dir_.path();
  for (int level = 0; level < 20; ++level) folder /= u8"мои миры 世界 😀";
  fs::create_directories(folder);
  for (const char* contents : {"old", "new"}) write_file(folder / u8"файл", contents);
  EXPECT_EQ(read_file(folder / u8"файл", 9), "new");
  EXPECT_EQ(InputFile(folder / u8"файл").size(), 3U);
  EXPECT_REFUSED(InputFile(folder / u8"нет"), "нет: No such file");
  EXPECT_FALSE(is_empty_folder(folder));
  fs::remove(folder / u8"файл");
  EXPECT_TRUE(fs::remove(folder)) << "something staged was left";
}

TEST(Paths, TheCacheFollowsTheEnvironment) {
  using test::Variable;
  const Variable chosen("QUARK_CACHE_DIR", "/кэш");
  EXPECT_EQ(cache_directory(), u8"/кэш");
  const Variable unchosen("QUARK_CACHE_DIR", "");
  const char* const usual = test::kOnWindows ? "LOCALAPPDATA" : "XDG_CACHE_HOME";
  const Variable caches(usual, "/caches");
  EXPECT_EQ(cache_directory(), "/caches/quark");
  const Variable no_caches(usual, "");
  if (!test::kOnWindows) {
    const Variable home("HOME", "/home/user");
    EXPECT_EQ(cache_directory(), "/home/user/.cache/quark");
  }
  const Variable no_home("HOME", "");
  EXPECT_FALSE(cache_directory());
}

TEST(Paths, TheModuleIsThisProgram) {
  EXPECT_TRUE(fs::is_regular_file(module_path()));
  EXPECT_TRUE(module_path().is_absolute());
  EXPECT_EQ(module_path().stem(), "platform_tests");
}

TEST(Library, FindsSymbolsOrSaysWhyNot) {
  std::string why;
  std::optional<Library> math;
  for (const char* name : {"libm.so.6", "libm.dylib", "msvcrt.dll"}) {
    if (!math) math = Library::open(name, why);
  }
  ASSERT_TRUE(math) << why;
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(math->symbol("sqrt"))(9), 3);
  EXPECT_EQ(math->symbol("no_such_function"), nullptr);
  EXPECT_FALSE(Library::open("libabsent.so", why));
  EXPECT_NE(why.find("libabsent.so"), std::string::npos);
}

TEST(Hash, GivesTheStandardsExamples) {
  const auto of_abc = [](Hash::Kind kind) {
    Hash hash(kind);
    for (const std::string_view piece : {"a", "", "bc"}) hash.add(std::as_bytes(std::span(piece)));
    return hash.finish();
  };
  EXPECT_EQ(of_abc(Hash::Kind::kSha1), "a9993e364706816aba3e25717850c26c9cd0d89d");
  EXPECT_EQ(of_abc(Hash::Kind::kSha256),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace quark::platform
