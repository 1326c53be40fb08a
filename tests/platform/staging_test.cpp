#include "platform/staging.h"

#include <chrono>
#include <fstream>

#include "platform/child.h"
#include "platform/files.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

int64_t count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

class Staging : public testing::Test {
 protected:
  test::TempDir dir_;
};

TEST_F(Staging, TheOldFileStaysUntilTheNewOneIsPublished) {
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

TEST_F(Staging, AStagedFolderJoinsAnExistingOne) {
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

TEST_F(Staging, WritingGoesThroughALink) {
  if (test::kOnWindows) GTEST_SKIP() << "few users may make links on Windows";
  write_file(dir_ / "file", "old");
  fs::create_symlink("file", dir_ / "link");
  write_file(dir_ / "link", "new");
  EXPECT_TRUE(fs::is_symlink(dir_ / "link"));
  EXPECT_EQ(read_file(dir_ / "file", 9), "new");
}

TEST_F(Staging, ABadDestinationIsRefusedAtOnce) {
  write_file(dir_ / "file", "");
  EXPECT_REFUSED(StagedPath(dir_ / "absent/out"), "absent does not exist");
  EXPECT_REFUSED(StagedPath(dir_ / "file/out"), "cannot write");
  EXPECT_REFUSED(StagedPath(""), "empty path");
  if (test::kOnWindows) return;
  ASSERT_EQ(Process({"mkfifo", to_utf8(dir_ / "pipe")}).wait().status, 0);
  EXPECT_REFUSED(StagedPath(dir_ / "pipe"), "neither a file nor a folder");
}

TEST_F(Staging, OneThatIsHeldOpenIsReplacedOrRefusedAtOnce) {
  write_file(dir_ / "file", "old");
  const std::ifstream held(dir_ / "file");
  if (test::kOnWindows) {
    EXPECT_REFUSED(StagedPath(dir_ / "file"), "cannot write");
  } else {
    write_file(dir_ / "file", "new");
  }
  EXPECT_EQ(read_file(dir_ / "file", 9), test::kOnWindows ? "old" : "new");
  EXPECT_EQ(count_entries(dir_.path()), 1);
}

TEST_F(Staging, AllOfAFilesNamesGetTheNewContents) {
  write_file(dir_ / "file", "older");
  fs::create_hard_link(dir_ / "file", dir_ / "other");
  for (const char* contents : {"new", "newer still"}) {
    write_file(dir_ / "file", contents);
    EXPECT_EQ(read_file(dir_ / "other", 99), contents);
  }
  EXPECT_EQ(count_entries(dir_.path()), 2);
}

TEST_F(Staging, APrivateFileStaysPrivate) {
  if (test::kOnWindows) GTEST_SKIP() << "Windows has no such modes";
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write_file(dir_ / "file", "old");
  fs::permissions(dir_ / "file", kPrivate);
  StagedPath staged(dir_ / "file");
  EXPECT_EQ(fs::status(staged.path().parent_path()).permissions(), fs::perms::owner_all);
  std::ofstream(staged.path()) << "new";
  staged.publish();
  EXPECT_EQ(fs::status(dir_ / "file").permissions(), kPrivate);
}

TEST_F(Staging, AReadOnlyFileIsNotReplaced) {
  write_file(dir_ / "file", "old");
  fs::permissions(dir_ / "file", fs::perms::owner_read);
  EXPECT_REFUSED(write_file(dir_ / "file", "new"), "cannot write");
  EXPECT_EQ(read_file(dir_ / "file", 9), "old");
  fs::permissions(dir_ / "file", fs::perms::owner_all);
}

TEST_F(Staging, WhatAKilledProcessLeftGoesAndALiveOnesStays) {
  const StagedPath live(dir_ / "live");
  const Claim held(dir_ / "live");
  std::ofstream(live.path()) << "mine";
  write_file(dir_ / ".quark-notes", "someone's");
  EXPECT_EQ(test::child({"die", to_utf8(dir_ / "dead")}).wait().status, 9);
  EXPECT_EQ(count_entries(dir_.path()), 5);
  remove_leftovers(dir_.path());
  EXPECT_EQ(count_entries(dir_.path()), 3);
  EXPECT_EQ(read_file(live.path(), 9), "mine");
  EXPECT_FALSE(Claim(dir_ / "live").is_granted());
  EXPECT_TRUE(Claim(dir_ / "dead").is_granted());
}

TEST_F(Staging, AnotherMachinesFolderGoesOnlyOnceItHasLongBeenIdle) {
  const fs::path folder = dir_ / ".quark-0123456789abcdef-0000000000000000";
  fs::create_directory(folder);
  std::ofstream(folder / "new.mp4") << "video";
  const int64_t now = stamp_of(folder)->modified;
  const auto make_old = [&](const fs::path& path) { set_modified(path, now - 8'000'000'000'000); };
  make_old(folder);
  remove_leftovers(dir_.path());
  EXPECT_TRUE(fs::exists(folder / "new.mp4"));
  make_old(folder / "new.mp4");
  remove_leftovers(dir_.path());
  EXPECT_FALSE(fs::exists(folder));
}

}  // namespace
}  // namespace quark::platform
