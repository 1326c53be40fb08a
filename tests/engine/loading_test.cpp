// Model folders as people have them: respelled, retyped, incomplete or mismatched.
#include <functional>
#include <map>

#include "core/check.h"
#include "diagnostics/golden_case.h"
#include "engine/fixtures.h"
#include "engine/model_files.h"
#include "models/file_checkpoint.h"
#include "models/host_math.h"
#include "platform/files.h"

namespace quark::engine {
namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, Tensor>;
using waypoint::in_block;

Tensor converted(const Tensor& view, DType dtype) {
  Tensor copy = Tensor::empty(host_device(), dtype, view.shape());
  host_copy(view, copy);
  return copy;
}

void rename(Tensors& tensors, const std::string& from, const std::string& to) {
  tensors[to] = tensors.at(from);
  tensors.erase(from);
}

void respell_block(Tensors& tensors, int layer) {
  const auto name = [&](const std::string& part) { return in_block(layer, part); };
  rename(tensors, name("dit_mlp.fc1.weight"), name("mlp.fc1.weight"));
  rename(tensors, name("dit_mlp.fc2.weight"), name("mlp.fc2.weight"));
  int number = 0;
  for (const char* head : {"attn_cond_head", "mlp_cond_head"}) {
    rename(tensors, name(fmt::format("{}.bias_in", head)), name("cond_head.bias_in"));
    for (int i = 0; i < 3; ++i) {
      rename(tensors, name(fmt::format("{}.cond_proj.{}.weight", head, i)),
             name(fmt::format("cond_head.cond_proj.{}.weight", number++)));
    }
  }
  if (!tensors.contains(name("ctrl_mlpfusion.fc2.weight"))) return;
  rename(tensors, name("ctrl_mlpfusion.fc2.weight"), name("ctrl_mlpfusion.mlp.fc2.weight"));
  const Tensor joined = Tensor::empty(host_device(), DType::kBf16, {256, 512});
  int first = 0;
  for (const char* half : {"ctrl_mlpfusion.fc1_x.weight", "ctrl_mlpfusion.fc1_c.weight"}) {
    host_copy(tensors.extract(name(half)).mapped(), joined.slice(1, first, first + 256));
    first += 256;
  }
  tensors[name("ctrl_mlpfusion.mlp.fc1.weight")] = joined;
}

void respell(Tensors& tensors) {
  for (int layer = 0; layer < 4; ++layer) respell_block(tensors, layer);
  Tensor& weight = tensors.at("unpatchify.weight");
  weight = to_f32(weight.reshape({256, 128}).permute({1, 0}));
  const Tensor bias = host_zeros({32, 4});
  for (int i = 0; i < 4; ++i) host_copy(tensors.at("unpatchify.bias"), bias.select(1, i));
  tensors["unpatchify.bias"] = bias.reshape({128});
  tensors["transformer.cond_heads.0.weight"] = host_zeros({3});
}

void drop_cond_proj_copies(Tensors& tensors) {
  std::erase_if(tensors, [](const auto& item) {
    return item.first.find("cond_proj") != std::string::npos &&
           !item.first.starts_with(in_block(0, ""));
  });
}

class Loading : public ::testing::Test {
 protected:
  Model load() const { return Model(folder_.path(), {.device = "cpu"}); }

  static std::pair<Latent, Frames> play(const Model& model,
                                        const Control& control = {{'W'}, 0.5F}) {
    Engine engine(model);
    engine.append_frame(test::some_frames(1, 16, 32));
    const Latent latent = engine.gen_latent(control);
    return {latent, engine.decode(latent)};
  }

  void edit(const char* file, const std::function<void(Tensors&)>& change) const {
    write_edited(file, change);
    fs::rename(folder_ / "edited", folder_ / file);  // Windows must have it closed first.
  }

  void write_edited(const char* file, const std::function<void(Tensors&)>& change) const {
    const FileCheckpoint checkpoint(folder_ / file);
    Tensors tensors;
    for (const std::string& name : checkpoint.names()) tensors[name] = checkpoint.read(name);
    change(tensors);
    std::vector<io::TensorSpec> specs;
    for (const auto& [name, tensor] : tensors)
      specs.push_back({name, tensor.dtype(), tensor.shape()});
    io::SafetensorsWriter writer(folder_ / "edited", specs);
    for (const auto& [name, tensor] : tensors)
      writer.write({tensor.address(), tensor.span_bytes()});
    writer.finish();
  }

  void set_key(const std::string& key, const std::string& value) const {
    std::string yaml = platform::read_file(folder_ / kConfigFile, io::kMaxConfigBytes);
    const size_t begin = yaml.find("\n" + key + ":") + 1;
    yaml.replace(begin, yaml.find('\n', begin) - begin, key + ": " + value);
    platform::write_file(folder_ / kConfigFile, yaml);
  }

  test::ModelFolder folder_;
};

TEST_F(Loading, BothSpellingsGiveTheSameVideo) {
  const auto published = play(load());
  edit(kTransformerFile, respell);
  EXPECT_TRUE(play(load()) == published);
  edit(kTransformerFile, drop_cond_proj_copies);
  EXPECT_TRUE(play(load()) == published);
}

TEST_F(Loading, ABlocksOwnCondProjWins) {
  const auto before = play(load());
  edit(kTransformerFile, [](Tensors& tensors) {
    tensors.at(in_block(2, "mlp_cond_head.cond_proj.2.weight")) = host_zeros({256, 256});
  });
  EXPECT_GT(diagnostics::relative_error(play(load()).first.values, before.first.values), 1e-3);
}

TEST_F(Loading, TakesAnyFloatTypeAtAnyAddress) {
  const auto original = play(load());
  for (const DType dtype : {DType::kF32, DType::kF16}) {
    for (const char* file : {kTransformerFile, kAutoencoderFile}) {
      edit(file, [&](Tensors& tensors) {
        for (auto& [name, tensor] : tensors) tensor = converted(tensor, dtype);
        tensors["0.input_scale"] = Tensor::empty(host_device(), DType::kU8, {1});
      });
    }
    const auto retyped = play(load());
    EXPECT_LE(diagnostics::relative_error(retyped.first.values, original.first.values), 1e-4);
    EXPECT_LE(test::worst_pixel(retyped.second, original.second), 1);
  }
}

TEST_F(Loading, WithoutAControlPathControlsDoNothing) {
  EXPECT_FALSE(play(load()) == play(load(), {}));
  set_key("ctrl_conditioning_period", "null");
  EXPECT_REFUSED(load(), "ctrl_mlpfusion.fc1_c.weight\" and 5 more, which quark would not apply");
  edit(kTransformerFile, [](Tensors& tensors) {
    std::erase_if(tensors, [](const auto& item) {
      return item.first.find("ctrl_mlpfusion") != std::string::npos;
    });
  });
  EXPECT_TRUE(play(load()) == play(load(), {}));
}

TEST_F(Loading, NamesWhatDoesNotFitTheConfig) {
  set_key("n_layers", "5");
  EXPECT_REFUSED(load(), "model.safetensors has no tensor 'transformer.blocks.4.");
  set_key("n_layers", "3");
  EXPECT_REFUSED(load(), "more than the 3 layers");
  set_key("n_layers", "4");
  set_key("n_kv_heads", "4");
  EXPECT_REFUSED(load(), "k_proj.weight' has the shape [128, 256], but [256, 256] is needed");
  set_key("channels", "16");
  EXPECT_REFUSED(load(), "diffusion_pytorch_model.safetensors: tensor 'decoder.1.weight'");
}

TEST_F(Loading, NamesABadTensor) {
  edit(kTransformerFile, [](Tensors& tensors) {
    tensors.at("unpatchify.bias") = Tensor::empty(host_device(), DType::kI32, {32});
  });
  EXPECT_REFUSED(load(), "'unpatchify.bias' must be bf16, f16, f32 or fp8, but is i32");
  edit(kAutoencoderFile, [](Tensors& tensors) { tensors.erase("decoder.22.bias"); });
  EXPECT_REFUSED(load(), "no tensor 'decoder.22.bias'");
}

TEST_F(Loading, NamesAMissingFileOrBadOption) {
  EXPECT_REFUSED(Model(folder_.path(), {.quant = "fp4"}), "unknown quant 'fp4'");
  EXPECT_REFUSED(Model(folder_.path(), {.device = "tpu"}), "tpu");
  EXPECT_REFUSED(Model{folder_ / "absent"}, "does not exist");
  for (const char* file : {kAutoencoderFile, kTransformerFile, kConfigFile}) {
    fs::remove(folder_ / file);
    EXPECT_REFUSED(load(), (folder_ / file).string());
  }
}

TEST_F(Loading, ReportsProgressToTheEnd) {
  std::vector<int64_t> left;
  const Progress progress = [&](std::string_view, int64_t done, int64_t total) {
    left.push_back(total - done);
  };
  const Model model(folder_.path(), {.device = "cpu", .progress = progress});
  EXPECT_EQ(left, (std::vector<int64_t>{5, 4, 3, 2, 1, 0}));
}

TEST_F(Loading, AFileThatIsCutShortMeanwhileIsAnError) {
  const Progress cut = [&](std::string_view, int64_t, int64_t) {
    std::error_code refused;
    fs::resize_file(folder_ / kTransformerFile, 20'000, refused);
    require(!refused, "while it was being read, this system kept writers out");
  };
  EXPECT_REFUSED(Model(folder_.path(), {.device = "cpu", .progress = cut}),
                 "while it was being read");
}

TEST_F(Loading, AWorldIsNeverSavedOverItsModel) {
  Engine engine(load());
  for (const char* file : {kAutoencoderFile, kTransformerFile, kConfigFile})
    EXPECT_REFUSED(engine.world().save(folder_ / file), "that is the model's");
}

TEST_F(Loading, SynthNeverOverwritesAndLeavesNothingHalfWritten) {
  EXPECT_REFUSED(diagnostics::write_synthetic_model(folder_ / kConfigFile, 2, folder_.path()),
                 "exists already");
  const test::TempDir parent;
  const Progress interrupt = [](std::string_view, int64_t, int64_t) { fail("stop"); };
  EXPECT_REFUSED(
      diagnostics::write_synthetic_model(folder_ / kConfigFile, 2, parent / "new", interrupt),
      "stop");
  EXPECT_TRUE(fs::is_empty(parent.path()));
}

TEST(AutoencoderSearch, PrefersALocalUriThenTheModelsOwnThenThe720pModels) {
  const test::TempDir hub;
  const fs::path model = hub / "models--Overworld--Waypoint-1.5-1B-360P/snapshots/abc";
  fs::create_directories(model);
  const auto finds = [&](const fs::path& file, const std::string& uri) {
    fs::create_directories(file.parent_path());
    platform::write_file(file, "");
    return fs::equivalent(find_autoencoder(model, uri), file);
  };
  const std::string remote = "Overworld-Models/taehv1_5";
  EXPECT_REFUSED(find_autoencoder(model, remote), "copy it from Overworld/Waypoint-1.5-1B");
  EXPECT_TRUE(
      finds(hub / "models--Overworld--Waypoint-1.5-1B/snapshots/def" / kAutoencoderFile, remote));
  EXPECT_TRUE(finds(model.parent_path() / "Waypoint-1.5-1B" / kAutoencoderFile, remote));
  EXPECT_REFUSED(find_autoencoder(model, "someone/tuned"), "not a safetensors file");
  EXPECT_TRUE(finds(model / kAutoencoderFile, remote));
  EXPECT_FALSE(finds(model / "taehv1_5.pth", "taehv1_5.pth"));
  EXPECT_REFUSED(finds(model / "tuned.pth", "tuned.pth"), "not a safetensors file");
  EXPECT_TRUE(finds(model / kAutoencoderFile, "someone/tuned"));
  EXPECT_TRUE(finds(model / "mine/a.safetensors", "mine"));
  EXPECT_TRUE(finds(hub / "b.safetensors", (hub / "b.safetensors").string()));
  EXPECT_REFUSED(finds(model / "mine/b.safetensors", "mine"), "has 2 safetensors files");
  EXPECT_REFUSED(find_autoencoder(model, "typo.safetensors"), "does not exist");
}

}  // namespace
}  // namespace quark::engine
