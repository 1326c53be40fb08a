#include "diagnostics/kernel_listing.h"

#include <map>
#include <set>
#include <utility>
#include <variant>

#include "codegen/msl/emit.h"
#include "codegen/ptx/emit.h"
#include "core/check.h"
#include "diagnostics/presets.h"
#include "engine/stepper.h"
#include "ir/printer.h"

namespace quark::diagnostics {
namespace {

struct Printer {
  std::string (*print)(const ir::Kernel&);
  const char* extension;
};

Printer printer_for(KernelFormat format, const ir::Target& target) {
  if (format == KernelFormat::kIr) return {ir::print, ".ir"};
  require(target.is_metal() == (format == KernelFormat::kMsl),
          "the kernels of {} are written as {} or ir", target.name(),
          target.is_metal() ? "msl" : "ptx");
  return target.is_metal() ? Printer{msl::emit, ".metal"} : Printer{ptx::emit, ".ptx"};
}

}  // namespace

std::vector<KernelText> list_kernels(std::string_view preset, KernelFormat format,
                                     const ModelOptions& options) {
  const ir::Target target = ir::Target::parse(options.target);
  const Printer printer = printer_for(format, target);
  const std::shared_ptr<Device> device = open_offline_device(target);
  const engine::ModelPointer model =
      engine::allocate_model(device, preset_config(preset), options.quant);
  const engine::Stepper stepper(model, 1);
  Recording recording(device);
  stepper.record(recording, engine::kStep, 1);
  stepper.record_frames_input(recording, Tensor::empty(*device, DType::kU8,
                                                       {kFramesPerStep, model->info.frame_height,
                                                        model->info.frame_width, 3}));
  stepper.record(recording, engine::kAppendFrames, 1);
  stepper.record(recording, engine::kCommit, 1);

  std::vector<KernelText> listing;
  std::set<const ir::Kernel*> seen;
  std::map<std::string, std::set<std::string>> texts_by_name;
  for (const Command& command : recording.commands()) {
    const ir::Kernel& kernel = *std::get<Launch>(command).kernel;
    if (!seen.insert(&kernel).second) continue;
    std::string text = printer.print(kernel);
    std::set<std::string>& namesakes = texts_by_name[kernel.name];
    if (!namesakes.insert(text).second) continue;
    const std::string number = namesakes.size() > 1 ? fmt::format("-{}", namesakes.size()) : "";
    listing.push_back({kernel.name + number + printer.extension, std::move(text)});
  }
  return listing;
}

}  // namespace quark::diagnostics
