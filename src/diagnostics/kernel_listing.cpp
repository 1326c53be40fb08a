#include "diagnostics/kernel_listing.h"

#include <map>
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
  const size_t step_commands = recording.commands().size();
  stepper.record_frames_input(recording, Tensor::empty(*device, DType::kU8,
                                                       {kFramesPerStep, model->info.frame_height,
                                                        model->info.frame_width, 3}));
  stepper.record(recording, engine::kAppendFrames, 1);
  stepper.record(recording, engine::kCommit, 1);

  std::vector<KernelText> listing;
  std::map<const ir::Kernel*, size_t> by_kernel;
  std::map<std::string, std::map<std::string, size_t>> by_name_and_text;
  for (size_t index = 0; index < recording.commands().size(); ++index) {
    const auto& launch = std::get<Launch>(recording.commands()[index]);
    const ir::Kernel& kernel = *launch.kernel;
    if (!by_kernel.contains(&kernel)) {
      std::map<std::string, size_t>& namesakes = by_name_and_text[kernel.name];
      const auto [found, is_new] = namesakes.try_emplace(printer.print(kernel), listing.size());
      const std::string number = namesakes.size() > 1 ? fmt::format("-{}", namesakes.size()) : "";
      if (is_new)
        listing.push_back(
            {kernel.name + number + printer.extension, found->first, launch.summary.label});
      by_kernel[&kernel] = found->second;
    }
    if (index >= step_commands) continue;
    KernelText& listed = listing[by_kernel[&kernel]];
    ++listed.launches;
    listed.flops += launch.summary.work.flops;
  }
  return listing;
}

}  // namespace quark::diagnostics
