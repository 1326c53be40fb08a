#include "codegen/msl/emit.h"

#include "codegen/msl/lowering.h"
#include "core/check.h"

namespace quark::msl {
namespace {

using Span = std::span<const ir::Value>;

void lower_ops(Writer& out, const ir::Region& region);

/// What a region carries lives in its op's results throughout.
void carry(Writer& out, const ir::Op& op, Span initial) {
  for (size_t i = 0; i < op.results.size(); ++i) {
    out.define(op.results[i], "{}", out[initial[i]]);
    for (const ir::Region& region : op.regions)
      out.alias(Span(region.arguments).last(initial.size())[i], out[op.results[i]]);
  }
}

void lower_body(Writer& out, const ir::Op& op, const ir::Region& region) {
  out.indented([&] {
    lower_ops(out, region);
    out.assign(op.results, region.yields);
  });
}

void lower_for(Writer& out, const ir::Op& op) {
  const ir::Region& body = op.regions[0];
  const std::string index = out.new_name();
  out.alias(body.arguments[0], index);
  carry(out, op, Span(op.operands).subspan(3));
  // What should be unrolled was, by a loop on the host.
  out.line("#pragma clang loop unroll(disable)");
  out.line("for (uint {0} = {1}; int({0}) < {2}; {0} += {3}) {{", index, out[op.operands[0]],
           out.with_sign(op.operands[1]), out[op.operands[2]]);
  lower_body(out, op, body);
  out.line("}}");
}

void lower_while(Writer& out, const ir::Op& op) {
  carry(out, op, op.operands);
  out.line("while (true) {{");
  out.indented([&] {
    lower_ops(out, op.regions[0]);
    out.line("if (!{}) break;", out[op.regions[0].yields[0]]);
  });
  lower_body(out, op, op.regions[1]);
  out.line("}}");
}

void lower_if(Writer& out, const ir::Op& op) {
  for (const ir::Value result : op.results) {
    out.alias(result, out.new_name());
    out.line("{} {};", type_name(result.type), out[result]);
  }
  out.line("if ({}) {{", out[op.operands[0]]);
  lower_body(out, op, op.regions[0]);
  if (!op.regions[1].ops.empty() || !op.results.empty()) {
    out.line("}} else {{");
    lower_body(out, op, op.regions[1]);
  }
  out.line("}}");
}

void lower_ops(Writer& out, const ir::Region& region) {
  for (const ir::Op& op : region.ops) {
    switch (op.code) {
      case ir::OpCode::kFor: lower_for(out, op); break;
      case ir::OpCode::kWhile: lower_while(out, op); break;
      case ir::OpCode::kIf: lower_if(out, op); break;
      default:
        ensure(lower_arithmetic(out, op) || lower_conversion(out, op) || lower_memory(out, op) ||
                   lower_threads(out, op),
               "no Metal for the op '{}'", info(op.code).name);
    }
  }
}

/// Returns the declaration of the structure that holds them.
std::string load_parameters(Writer& out, const ir::Kernel& kernel) {
  std::string fields;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const std::string name = fmt::format("{}_{}", kernel.parameters[i].name, i);
    // Each takes 8 bytes.
    fields += kernel.parameters[i].number
                  ? fmt::format("  {0} {1}, {1}_unused;\n",
                                type_name(kernel.body.arguments[i].type), name)
                  : fmt::format("  device uchar* {};\n", name);
    out.define(kernel.body.arguments[i], "tensors.{}", name);
  }
  return fields.empty() ? "" : "\nstruct Tensors {\n" + fields + "};\n";
}

}  // namespace

std::string function_name(const ir::Kernel& kernel) { return "quark_" + kernel.name; }

std::string emit(const ir::Kernel& kernel) {
  ensure(kernel.target.is_metal(), "kernel '{}' was built for {}", kernel.name,
         kernel.target.name());
  Writer out(kernel);
  const std::string tensors = load_parameters(out, kernel);
  lower_ops(out, kernel.body);

  std::string text = "#include <metal_stdlib>\nusing namespace metal;\n" + out.helpers() + tensors;
  text += fmt::format("\n[[max_total_threads_per_threadgroup({})]]\nkernel void {}(\n",
                      kernel.geometry.threads, function_name(kernel));
  if (!tensors.empty()) text += "    constant Tensors& tensors [[buffer(0)]],\n";
  return text +
         "    threadgroup uint4* shared [[threadgroup(0)]],\n"
         "    uint3 block [[threadgroup_position_in_grid]],\n"
         "    uint simdgroup [[simdgroup_index_in_threadgroup]],\n"
         "    uint lane [[thread_index_in_simdgroup]]) {\n" +
         out.body() + "}\n";
}

}  // namespace quark::msl
