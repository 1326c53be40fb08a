// Weights that depend only on a seed, a name and an index, through integer hashing. They equal
// those of the PyTorch reference bit for bit, so a checkpoint of any size can be made anywhere.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/config.h"
#include "models/checkpoint.h"

namespace quark {

/// Multiplies every so many indices along an axis, from index 0, in tensors whose names end so.
struct Rescale {
  std::string suffix;
  int axis = 0;
  int64_t every = 1;
  float factor = 1;
};

/// Makes each tensor when it is read, in bf16, at a size that keeps activations near 1.
class SyntheticCheckpoint final : public Checkpoint {
 public:
  SyntheticCheckpoint(std::map<std::string, Shape> shapes, uint64_t seed,
                      std::vector<Rescale> rules = {});

  std::string origin() const override { return "the synthetic checkpoint"; }
  std::vector<std::string> names() const override;
  std::optional<io::TensorSpec> find(const std::string& name) const override;
  Tensor read(const std::string& name) const override;
  std::string identity() const override;

  std::vector<io::TensorSpec> specs() const;

 private:
  std::map<std::string, Shape> shapes_;
  uint64_t seed_;
  std::vector<Rescale> rules_;
};

/// Uniform in -amplitude..amplitude, and rounded to bf16.
std::vector<float> synthetic_values(const std::string& name, uint64_t seed, int64_t count,
                                    float amplitude);

/// Only those tensors that loading reads.
SyntheticCheckpoint synthetic_transformer(const io::Config& config, uint64_t seed,
                                          const std::vector<Rescale>& rules);

}  // namespace quark
