#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace quark::ir {

/// A group of hardware features that an op may need.
enum class Capability : uint8_t {
  kAny,
  kCuda,             // Printing, and barriers for part of a block.
  kMmaSync,          // mma.sync, ldmatrix and cp.async.
  kFp8,              // Conversions and MMAs of fp8.
  kClusters,         // Clusters, mbarriers, TMA and PDL.
  kWgmma,            // wgmma and setmaxnreg.
  kBlockScaledMma,   // mma.sync with block scales, on NVFP4 and fp8.
  kSimdgroupMatrix,  // Metal's MMA.
};

class Capabilities {
 public:
  constexpr Capabilities(std::initializer_list<Capability> all) {
    for (const Capability each : all) bits_ |= bit(each);
  }
  constexpr bool contains(Capability capability) const { return (bits_ & bit(capability)) != 0; }

 private:
  static constexpr uint32_t bit(Capability capability) {
    return 1U << static_cast<int>(capability);
  }

  uint32_t bits_ = bit(Capability::kAny);
};

/// A row of the table of targets.
struct Architecture {
  std::string_view name;
  int sm;  // Compute capability, as 10 * major + minor. 0 for Metal.
  Capabilities capabilities;
  int ptx_version;    // The lowest that a kernel can have, as 10 * major + minor.
  int oldest_driver;  // The first CUDA with that PTX and quark's graph calls, as 1000 * major + 10
                      // * minor.
  bool is_geforce;    // Its tensor cores run at half the rate when they accumulate in f32.
  // Those of a typical card.
  int multiprocessors;
  int max_shared_bytes;

  /// Code for an "a" target runs on that compute capability alone, and other code on any later too.
  bool runs_on(int card_sm) const {
    return name.ends_with('a') ? sm == card_sm : sm > 0 && sm <= card_sm;
  }
};

/// NVIDIA's from the least capable to the most, and then Metal.
std::span<const Architecture> architectures();
/// As "sm_80, sm_86, ...".
std::string target_names();

/// What a kernel is built for: an instruction set, and the size of the card.
struct Target {
  const Architecture* architecture = architectures().data();
  int multiprocessors = 0;
  int max_shared_bytes = 0;        // For one block.
  bool driver_has_fp8_mma = true;  // It came later than the cards, and than fp8 in wgmma.

  /// With the size of a typical such card.
  static Target parse(std::string_view name);

  bool is_metal() const { return architecture->sm == 0; }
  std::string name() const { return std::string(architecture->name); }
  bool has(Capability capability) const;
  /// How many rounds so many blocks take, with one on each multiprocessor.
  int waves(int blocks, int cluster) const;

  bool operator==(const Target&) const = default;
};

}  // namespace quark::ir
