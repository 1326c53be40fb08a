#include <atomic>
#include <chrono>
#include <thread>

#include "platform/child.h"
#include "platform/environment.h"
#include "platform/file_lock.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::child;

TEST(Process, ArgumentsStayText) {
  std::vector<std::string> words = {"echo", "$(echo) *", "'я", "%PATH%", "a&b>c^", "😀\t\n", ""};
  // Every short word of the characters that Windows' quoting is about.
  for (size_t stem = words.size() - 1; words[stem].size() < 4; ++stem) {
    for (const char c : {'a', ' ', '\\', '"'}) words.push_back(words[stem] + c);
  }
  std::string expected;
  for (size_t i = 1; i < words.size(); ++i) expected += words[i] + '|';
  EXPECT_EQ(child(words).wait().output, expected);
}

TEST(Process, MuchInputAndOutputDoNotDeadlock) {
  std::string bytes(4 << 20, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  Process copy = child({"copy"});
  EXPECT_TRUE(copy.write(std::as_bytes(std::span(bytes))));
  EXPECT_TRUE(copy.wait().output == bytes);
}

TEST(Process, AChildThatQuitsIsReported) {
  const std::vector<std::byte> input(4 << 20);
  Process quitter = child({"quit"});
  EXPECT_FALSE(quitter.write(input));
  const Process::Result result = quitter.wait();
  EXPECT_EQ(result.status, 7);
  EXPECT_EQ(result.errors, "no\n");
}

TEST(Process, OneChildDoesNotHoldAnothersInputOpenOrOutliveUs) {
  const auto start = std::chrono::steady_clock::now();
  {
    Process copy = child({"copy"});
    const Process sleeper = child({"sleep"});
    EXPECT_EQ(copy.wait().status, 0);
  }
  EXPECT_LT(std::chrono::steady_clock::now() - start, 30s);
}

TEST(Process, AProgramIsFoundInPathOrNamed) {
  const test::TempDir dir;
  const fs::path folder = dir / u8"мои программы";
  const fs::path program = (folder / "tool").replace_extension(module_path().extension());
  fs::create_directory(folder);
  fs::copy_file(test::child_program(), program);
  const test::Variable path("PATH", (test::kOnWindows ? "absent;" : "absent:") + to_utf8(folder));

  EXPECT_EQ(find_program("tool"), program);
  EXPECT_EQ(Process({"tool", "echo", "a"}).wait().output, "a|");
  EXPECT_FALSE(find_program("no-such-program"));
  EXPECT_REFUSED(Process({"no-such-program"}), "cannot start no-such-program: it is not in PATH");
}

TEST(Process, WaitsForALockThatAnotherHolds) {
  const test::TempDir dir;
  std::optional<FileLock> lock(std::in_place, dir / "lock", [] { ADD_FAILURE(); });
  Process other = child({"lock", to_utf8(dir / "lock"), to_utf8(dir / "waiting")});
  for (int i = 0; i < 2000 && !fs::exists(dir / "waiting"); ++i) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(fs::exists(dir / "waiting"));
  lock.reset();
  EXPECT_EQ(other.wait().output, "locked");
}

TEST(Interrupt, RemovesWhatIsStaged) {
  constexpr int kStatus = test::kOnWindows ? static_cast<int>(0xC000013A) : 128 + 15;
  const test::TempDir dir;
  const Process::Result result = child({"interrupt", to_utf8(dir / "frames")}).wait();
  EXPECT_EQ(result.status, kStatus) << result.output;
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

TEST(Interrupt, MayAskForAGracefulStop) {
  const Process::Result result = child({"stop"}).wait();
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.output, "stopped");
}

TEST(Threads, DestroyTheirObjectsWhileThoseAreWhole) {
  static std::atomic<int> whole = 0;
  struct Object {
    std::vector<int> values = std::vector(100, 7);
    ~Object() { whole += values == std::vector(100, 7); }
  };
  for (int i = 0; i < 20; ++i) std::thread([] { thread_local const Object object; }).join();
  EXPECT_EQ(whole, 20);
  EXPECT_GE(usable_core_count(), 1);
}

}  // namespace
}  // namespace quark::platform
