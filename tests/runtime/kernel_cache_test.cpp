#include "runtime/kernel_cache.h"

#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "platform/files.h"
#include "runtime/cuda/card.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark {
namespace {

namespace fs = std::filesystem;

class KernelCacheTest : public testing::Test {
 protected:
  /// Whether the binary had to be compiled. Each call has a cache of its own, as a process does.
  bool compiles(const std::string& source, const std::string& compiler = "CUDA 13") const {
    const std::string binary = source + std::string(100000, '\0') + compiler;
    bool compiled = false;
    const std::string got = KernelCache(folder_, compiler, max_bytes_).get("gemm", source, [&] {
      compiled = true;
      return std::string(binary);
    });
    EXPECT_TRUE(got == binary);
    return compiled;
  }

  std::vector<fs::path> entries() const { return {fs::directory_iterator(*folder_), {}}; }

  uint64_t max_bytes_ = 1 << 30;
  test::TempDir temp_;
  std::optional<fs::path> folder_ = temp_ / "cache" / "kernels";
};

TEST_F(KernelCacheTest, CompilesOnceForEachSourceAndCompiler) {
  for (const bool is_first : {true, false}) {
    EXPECT_EQ(compiles("a"), is_first);
    EXPECT_EQ(compiles("b"), is_first);
    EXPECT_EQ(compiles("a", "CUDA 12"), is_first);
  }
}

TEST_F(KernelCacheTest, DropsWhatHasGoneUnusedForLongest) {
  max_bytes_ = 400'000;  // For three entries.
  for (const char* source : {"a", "b", "c"}) {
    compiles(source);
    for (const fs::path& entry : entries())
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(48));
  }
  EXPECT_FALSE(compiles("a"));
  EXPECT_TRUE(compiles("d"));
  EXPECT_EQ(entries().size(), 3U);
  for (const char* source : {"a", "c", "d"}) EXPECT_FALSE(compiles(source));
}

TEST_F(KernelCacheTest, ReplacesADamagedEntry) {
  compiles("source");
  const fs::path entry = entries().at(0);
  const std::string whole = platform::read_file(entry, 1 << 20);
  std::vector<std::string> damaged = {whole + "x"};
  for (const size_t place :
       {size_t{0}, size_t{12}, size_t{20}, whole.size() / 2, whole.size() - 1}) {
    damaged.push_back(whole.substr(0, place));
    damaged.emplace_back(whole)[place] ^= 1;
  }
  for (const std::string& contents : damaged) {
    platform::write_file(entry, contents);
    EXPECT_TRUE(compiles("source"));
    EXPECT_FALSE(compiles("source"));
  }
}

TEST_F(KernelCacheTest, IsNotFooledByAnotherEntryUnderTheSameName) {
  compiles("a");
  const fs::path first = entries().at(0);
  fs::rename(first, temp_ / "aside");
  compiles("b");
  fs::rename(temp_ / "aside", entries().at(0));
  EXPECT_TRUE(compiles("b"));
}

// Permissions do not stop root, so a file stands where the folder should.
TEST_F(KernelCacheTest, DoesWithoutAFolderThatItCannotWrite) {
  std::ofstream(temp_ / "cache") << "a file";
  EXPECT_TRUE(compiles("a"));
  EXPECT_TRUE(compiles("a"));
  EXPECT_EQ(platform::read_file(temp_ / "cache", 100), "a file");
  folder_.reset();
  EXPECT_TRUE(compiles("a"));
}

TEST_F(KernelCacheTest, KeepsNothingOfAFailedCompile) {
  const auto refuse = []() -> std::string { throw InputError("no such instruction"); };
  EXPECT_REFUSED(KernelCache(folder_, "CUDA 13").get("gemm", "a", refuse), "no such instruction");
  EXPECT_TRUE(compiles("a"));
}

TEST_F(KernelCacheTest, ConcurrentWritersLeaveWholeEntriesAndNothingElse) {
  constexpr size_t kSources = 20;
  const auto get_all = [&] {
    for (size_t i = 0; i < kSources; ++i) compiles(std::to_string(i));
  };
  std::vector<std::thread> writers(4);
  for (std::thread& writer : writers) writer = std::thread(get_all);
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(entries().size(), kSources);
  for (size_t i = 0; i < kSources; ++i) EXPECT_FALSE(compiles(std::to_string(i)));
}

ir::Target target_for(int sm, int driver_version, std::string_view wanted = {}) {
  const cuda::Card card{.name = "card", .sm = sm, .multiprocessors = 7, .max_shared_bytes = 150000};
  return cuda::target_for(card, driver_version,
                          wanted.empty() ? std::nullopt : std::optional(ir::Target::parse(wanted)));
}

TEST(TargetForCard, IsTheNewestThatItRuns) {
  const std::vector<std::pair<int, std::string>> names = {
      {80, "sm_80"},  {86, "sm_86"},  {87, "sm_86"},    {89, "sm_89"},  {90, "sm_90a"},
      {100, "sm_90"}, {103, "sm_90"}, {120, "sm_120a"}, {121, "sm_120"}};
  for (const auto& [sm, name] : names) {
    const ir::Target target = target_for(sm, 13000);
    EXPECT_EQ(target.name(), name);
    EXPECT_EQ(target.multiprocessors, 7);
    EXPECT_EQ(target.max_shared_bytes, 150000);
  }
}

TEST(TargetForCard, RefusesOldCardsAndDrivers) {
  EXPECT_REFUSED(target_for(75, 13000), "the card is sm_75, and quark needs sm_80");
  EXPECT_REFUSED(target_for(80, 11020), "supports CUDA 11.2, and sm_80 needs 11.4");
  EXPECT_REFUSED(target_for(89, 11070), "supports CUDA 11.7, and sm_89 needs 11.8");
  EXPECT_REFUSED(target_for(90, 12000), "supports CUDA 12.0, and sm_90a needs 12.1");
  EXPECT_REFUSED(target_for(120, 12060), "supports CUDA 12.6, and sm_120a needs 12.8");
  EXPECT_TRUE(target_for(90, 12010).has(ir::Capability::kFp8));
  EXPECT_FALSE(target_for(89, 12020).has(ir::Capability::kFp8));
  EXPECT_TRUE(target_for(89, 12040).has(ir::Capability::kFp8));
}

TEST(TargetForCard, AForcedTargetMustRunAndKeepsItsSmallerSharedMemory) {
  EXPECT_REFUSED(target_for(86, 13000, "sm_89"), "is sm_86, and cannot run kernels for sm_89");
  EXPECT_REFUSED(target_for(100, 13000, "sm_90a"), "cannot run kernels for sm_90a");
  EXPECT_EQ(target_for(90, 11080, "sm_86"),
            (ir::Target{ir::Target::parse("sm_86").architecture, 7, 101376}));
  EXPECT_EQ(target_for(90, 11080, "sm_80").max_shared_bytes, 150000);
}

}  // namespace
}  // namespace quark
