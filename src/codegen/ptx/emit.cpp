#include "codegen/ptx/emit.h"

#include <algorithm>

#include "codegen/ptx/lowering.h"
#include "core/check.h"

namespace quark::ptx {
namespace {

using Span = std::span<const ir::Value>;

void lower_ops(Writer& out, const ir::Region& region);

void lower_for(Writer& out, const ir::Op& op) {
  const ir::Region& body = op.regions[0];
  const std::string index = out.destination(body.arguments[0]);
  const std::string more = out.temporary(ir::Type::kBool);
  const std::string top = out.new_label();
  const std::string done = out.new_label();
  const auto test = [&] {
    out.line("setp.lt.s32 {}, {}, {}", more, index, out.source(op.operands[1]));
  };

  out.line("mov.b32 {}, {}", index, out.source(op.operands[0]));
  out.copy(op.results, Span(op.operands).subspan(3));
  test();
  out.line("@!{} bra {}", more, done);
  out.place_label(top);
  out.line(".pragma \"nounroll\"");  // What should be unrolled was, by a loop on the host.
  lower_ops(out, body);
  out.copy(op.results, body.yields);
  out.line("add.s32 {0}, {0}, {1}", index, out.source(op.operands[2]));
  test();
  out.line("@{} bra {}", more, top);
  out.place_label(done);
}

void lower_while(Writer& out, const ir::Op& op) {
  const std::string top = out.new_label();
  const std::string done = out.new_label();
  out.copy(op.results, op.operands);
  out.place_label(top);
  lower_ops(out, op.regions[0]);
  out.line("@!{} bra {}", out.source_register(op.regions[0].yields[0]), done);
  lower_ops(out, op.regions[1]);
  out.copy(op.results, op.regions[1].yields);
  out.line("bra {}", top);
  out.place_label(done);
}

void lower_if(Writer& out, const ir::Op& op) {
  const std::string otherwise = out.new_label();
  out.line("@!{} bra {}", out.source_register(op.operands[0]), otherwise);
  lower_ops(out, op.regions[0]);
  out.copy(op.results, op.regions[0].yields);
  if (op.regions[1].ops.empty() && op.results.empty()) {
    out.place_label(otherwise);
    return;
  }
  const std::string done = out.new_label();
  out.line("bra {}", done);
  out.place_label(otherwise);
  lower_ops(out, op.regions[1]);
  out.copy(op.results, op.regions[1].yields);
  out.place_label(done);
}

void lower_ops(Writer& out, const ir::Region& region) {
  for (const ir::Op& op : region.ops) {
    switch (op.code) {
      case ir::OpCode::kFor: lower_for(out, op); break;
      case ir::OpCode::kWhile: lower_while(out, op); break;
      case ir::OpCode::kIf: lower_if(out, op); break;
      default:
        ensure(out.absorb(op) || lower_arithmetic(out, op) || lower_conversion(out, op) ||
                   lower_memory(out, op) || lower_synchronization(out, op) ||
                   lower_matrix(out, op) || lower_debug(out, op),
               "no PTX for the op '{}'", info(op.code).name);
    }
  }
}

bool uses_fp8(const ir::Kernel& kernel) {
  bool found = false;
  ir::walk_uses(kernel.body, [&](const ir::Value& value) { found |= is_fp8(value.type); });
  return found;
}

bool has_fp8_mma(const ir::Kernel& kernel) {
  bool found = false;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    found |= op.code == ir::OpCode::kMma && is_fp8(op.operands[0].type);
  });
  return found;
}

std::string lowest_version(const ir::Kernel& kernel) {
  const bool converts_fp8 =
      kernel.target.architecture->capabilities.contains(ir::Capability::kFp8) && uses_fp8(kernel);
  const int needed = has_fp8_mma(kernel) ? 84 : converts_fp8 ? 81 : 0;
  const int version = std::max(kernel.target.architecture->ptx_version, needed);
  return fmt::format("{}.{}", version / 10, version % 10);
}

/// Returns the parameters' declarations.
std::string load_parameters(Writer& out, const ir::Kernel& kernel) {
  std::string list;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const std::string name = fmt::format("{}_{}", kernel.parameters[i].name, i);
    const std::string value = out.destination(kernel.body.arguments[i]);
    list += i == 0 ? "\n" : ",\n";
    if (kernel.parameters[i].map) {
      list += fmt::format("    .param .align 64 .b8 {}[128]", name);
      out.line("mov.b64 {}, {}", value, name);
      out.line("cvta.param.u64 {0}, {0}", value);
    } else if (kernel.parameters[i].number) {
      list += fmt::format("    .param .b32 {}", name);
      out.line("ld.param.b32 {}, [{}]", value, name);
    } else {
      list += fmt::format("    .param .u64 {}", name);
      out.line("ld.param.u64 {}, [{}]", value, name);
    }
  }
  return list;
}

}  // namespace

std::string emit(const ir::Kernel& kernel) {
  Writer out(kernel);
  const std::string parameters = load_parameters(out, kernel);
  lower_ops(out, kernel.body);
  out.line("ret");

  const ir::Geometry& geometry = kernel.geometry;
  std::string text = fmt::format(".version {}\n.target {}\n.address_size 64\n\n",
                                 lowest_version(kernel), kernel.target.name());
  if (kernel.shared_bytes > 0) {
    text += fmt::format(".extern .shared .align 1024 .b8 {}[];\n\n", kSharedSymbol);
  }
  text += print_declarations(kernel);
  text += fmt::format(".visible .entry {}({})\n.maxntid {}, 1, 1\n.minnctapersm {}\n", kernel.name,
                      parameters, geometry.threads, geometry.min_resident);
  if (geometry.cluster > 1) {
    text += fmt::format(".explicitcluster\n.reqnctapercluster {}, 1, 1\n", geometry.cluster);
  }
  return text + "{\n" + out.finish() + "}\n";
}

}  // namespace quark::ptx
