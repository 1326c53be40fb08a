#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "platform/console.h"
#include "platform/files.h"
#include "platform/library.h"
#include "platform/process.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

int64_t count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

class Files : public testing::Test {
 protected:
  test::TempDir dir_;
};

TEST_F(Files, AMappedFileCanBeReadAfterEviction) {
  write_file(dir_ / "file", std::string(20'000, 'a') + "z");
  const MappedFile file(dir_ / "file");
  file.evict(file.bytes().subspan(5'001));
  ASSERT_EQ(file.bytes().size(), 20'001U);
  EXPECT_EQ(file.bytes()[5'000], std::byte{'a'});
  EXPECT_EQ(file.bytes().back(), std::byte{'z'});

  write_file(dir_ / "empty", "");
  EXPECT_TRUE(MappedFile(dir_ / "empty").bytes().empty());
}

TEST_F(Files, ReadErrorsNameThePathAndTheCause) {
  write_file(dir_ / "file", "12345");
  EXPECT_EQ(read_file(dir_ / "file", 5), "12345");
  EXPECT_REFUSED(read_file(dir_ / "file", 4), "limit of 4 bytes");
  EXPECT_REFUSED(read_file(dir_ / "absent", 4), "absent: No such file");
  EXPECT_REFUSED(read_file(dir_.path(), 4), "a folder");
  EXPECT_REFUSED(MappedFile(dir_ / "absent"), "absent: No such file");
  EXPECT_REFUSED(MappedFile(dir_.path()), "a folder");
}

TEST_F(Files, TheOldFileStaysUntilTheNewOneIsPublished) {
  write_file(dir_ / "file", "old");
  for (const bool publish : {false, true}) {
    {
      StagedPath staged(dir_ / "file");
      std::ofstream(staged.path()) << "new";
      EXPECT_EQ(read_file(dir_ / "file", 9), "old");
      if (publish) staged.publish();
    }
    EXPECT_EQ(read_file(dir_ / "file", 9), publish ? "new" : "old");
    EXPECT_EQ(count_entries(dir_.path()), 1);
  }
}

TEST_F(Files, AStagedFolderJoinsAnExistingOne) {
  for (const char* name : {"first", "second"}) {
    StagedPath staged(dir_ / "folder/");
    fs::create_directory(staged.path());
    write_file(staged.path() / name, name);
    staged.publish();
  }
  EXPECT_EQ(read_file(dir_ / "folder/first", 9), "first");
  EXPECT_EQ(read_file(dir_ / "folder/second", 9), "second");
  EXPECT_EQ(count_entries(dir_ / "folder"), 2);
}

TEST_F(Files, WritingGoesThroughALink) {
  write_file(dir_ / "file", "old");
  fs::create_symlink("file", dir_ / "link");
  write_file(dir_ / "link", "new");
  EXPECT_TRUE(fs::is_symlink(dir_ / "link"));
  EXPECT_EQ(read_file(dir_ / "file", 9), "new");
}

TEST_F(Files, ABadDestinationIsRefusedAtOnce) {
  write_file(dir_ / "file", "");
  ASSERT_EQ(Process({"mkfifo", dir_ / "pipe"}).wait().status, 0);
  EXPECT_REFUSED(StagedPath(dir_ / "absent/out"), "absent does not exist");
  EXPECT_REFUSED(StagedPath(dir_ / "file/out"), "Not a directory");
  EXPECT_REFUSED(StagedPath(dir_ / "pipe"), "neither a file nor a folder");
  EXPECT_REFUSED(StagedPath(""), "empty path");
}

TEST_F(Files, AnInterruptRemovesWhatIsStaged) {
  const auto interrupted_work = [&] {
    std::signal(SIGTERM, SIG_DFL);
    clean_up_on_interrupt();
    const StagedPath staged(dir_ / "frames");
    fs::create_directory(staged.path());
    kill(getpid(), SIGTERM);
    for (int i = 0; i < 10'000; ++i) {
      std::ofstream(staged.path() / std::to_string(i)) << i;
      std::this_thread::sleep_for(std::chrono::microseconds(i));
    }
  };
  EXPECT_EXIT(interrupted_work(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(count_entries(dir_.path()), 0);
}

TEST(Paths, TheCacheFollowsTheEnvironment) {
  setenv("QUARK_CACHE_DIR", "/chosen", 1);
  setenv("XDG_CACHE_HOME", "/caches", 1);
  setenv("HOME", "/home/user", 1);
  EXPECT_EQ(cache_directory(), "/chosen");
  setenv("QUARK_CACHE_DIR", "", 1);
  EXPECT_EQ(cache_directory(), "/caches/quark");
  unsetenv("XDG_CACHE_HOME");
  EXPECT_EQ(cache_directory(), "/home/user/.cache/quark");
  unsetenv("HOME");
  EXPECT_FALSE(cache_directory());
}

TEST(Paths, TheModuleIsThisProgram) {
  EXPECT_TRUE(module_path().is_absolute());
  EXPECT_EQ(module_path().filename(), "platform_tests");
}

TEST(Library, FindsSymbolsOrSaysWhyNot) {
  std::string why;
  std::optional<Library> math = Library::open("libm.so.6", why);
  if (!math) math = Library::open("libm.dylib", why);
  ASSERT_TRUE(math) << why;
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(math->symbol("sqrt"))(9), 3);
  EXPECT_EQ(math->symbol("no_such_function"), nullptr);
  EXPECT_FALSE(Library::open("libabsent.so", why));
  EXPECT_NE(why.find("libabsent.so"), std::string::npos);
}

TEST(Process, ArgumentsStayText) {
  EXPECT_EQ(Process({"printf", "%s|", "$(echo) *", "'я"}).wait().output, "$(echo) *|'я|");
}

TEST(Process, MuchInputAndOutputDoNotDeadlock) {
  const std::string text(4 << 20, 'x');
  Process cat({"cat"});
  EXPECT_TRUE(cat.write(std::as_bytes(std::span(text))));
  EXPECT_TRUE(cat.wait().output == text);
}

TEST(Process, AChildThatQuitsIsReported) {
  const std::vector<std::byte> input(4 << 20);
  Process child({"sh", "-c", "echo no >&2; exit 7"});
  EXPECT_FALSE(child.write(input));
  const Process::Result result = child.wait();
  EXPECT_EQ(result.status, 7);
  EXPECT_EQ(result.errors, "no\n");
}

TEST(Process, AMissingProgramIsNamed) {
  EXPECT_TRUE(find_program("sh"));
  EXPECT_FALSE(find_program("no-such-program"));
  EXPECT_REFUSED(Process({"no-such-program"}), "cannot start no-such-program");
}

}  // namespace
}  // namespace quark::platform
