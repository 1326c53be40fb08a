#include "engine/kernel_listing.h"

#include <map>
#include <set>
#include <utility>
#include <variant>

#include "codegen/ptx/emit.h"
#include "core/check.h"
#include "engine/presets.h"
#include "engine/stepper.h"
#include "ir/printer.h"

namespace quark::engine {

std::vector<KernelText> list_kernels(std::string_view preset, KernelFormat format,
                                     const ModelOptions& options) {
  const std::shared_ptr<Device> device = open_offline_device(ir::Target::parse(options.target));
  const ModelPointer model = allocate_model(device, preset_config(preset), options.quant);
  const Stepper stepper(model, 1);
  Recording recording(device);
  stepper.record(recording, kStep, 1);
  stepper.record_frames_input(recording, Tensor::empty(*device, DType::kU8,
                                                       {kFramesPerStep, model->info.frame_height,
                                                        model->info.frame_width, 3}));
  stepper.record(recording, kAppendFrames, 1);
  stepper.record(recording, kCommit, 1);

  const bool as_ir = format == KernelFormat::kIr;
  std::vector<KernelText> listing;
  std::set<const ir::Kernel*> seen;
  std::map<std::string, std::set<std::string>> texts_by_name;
  for (const Command& command : recording.commands()) {
    const ir::Kernel& kernel = *std::get<Launch>(command).kernel;
    if (!seen.insert(&kernel).second) continue;
    std::string text = as_ir ? ir::print(kernel) : ptx::emit(kernel);
    std::set<std::string>& namesakes = texts_by_name[kernel.name];
    if (!namesakes.insert(text).second) continue;
    const std::string number = namesakes.size() > 1 ? fmt::format("-{}", namesakes.size()) : "";
    listing.push_back({kernel.name + number + (as_ir ? ".ir" : ".ptx"), std::move(text)});
  }
  return listing;
}

}  // namespace quark::engine
