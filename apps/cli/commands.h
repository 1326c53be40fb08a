// What each command is given, and the function that carries it out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "quark/engine/model.h"

namespace quark::cli {

/// A step is a fifteenth of a second in the published models.
inline constexpr int kDefaultSteps = 60;

struct GenerateOptions {
  std::optional<std::string> model;
  std::optional<std::string> image;
  std::optional<std::string> controls;
  std::optional<int> steps;
  uint64_t seed = 0;
  std::string output;
};
void generate(const GenerateOptions& options, const ModelOptions& model_options);

/// The picture that a model starts from by default, if its folder has one.
inline constexpr const char* kSeedPicture = "seed.png";

struct PullOptions {
  std::string name;
  std::vector<std::string> files;  // If empty, those that running the model takes.
};
void pull(const PullOptions& options);

/// A path that exists is itself. A name on the Hub is fetched first.
std::filesystem::path model_folder(const std::string& folder_or_name);

struct SynthOptions {
  std::string config;
  uint64_t seed = 0;
  std::string output;
};
void synth(const SynthOptions& options, const Progress& progress);

/// Whether every result is within its tolerance.
bool check(const std::string& case_folder, const ModelOptions& model_options);

struct BenchOptions {
  std::string preset = "360p";
  int worlds = 1;
  int steps = 0;
  std::optional<int> warm_up;
  bool kernels = false;
  bool json = false;
};
void bench(const BenchOptions& options, const ModelOptions& model_options);

struct TuneOptions {
  std::string preset = "360p";
  std::optional<int> candidates;
};
void tune(const TuneOptions& options, const ModelOptions& model_options);

struct CompileOptions {
  std::string preset = "360p";
  std::string emit = "ptx";
  std::string output;
};
void compile(const CompileOptions& options, const ModelOptions& model_options);

void info();

}  // namespace quark::cli
