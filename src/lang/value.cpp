#include "lang/value.h"

#include <bit>
#include <limits>

#include "core/check.h"
#include "lang/kernel.h"

namespace quark::lang {

ir::Values emit(ir::OpCode code, ir::Values operands, const std::vector<ir::Type>& result_types,
                ir::Attributes attributes, Location where) {
  return builder().emit(code, std::move(operands), result_types, attributes, {}, where);
}

ir::Value detail::constant(ir::Type type, double value, Location where) {
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type != ir::Type::kF32) {
    const double limit = type == ir::Type::kU32 ? std::numeric_limits<uint32_t>::max()
                                                : std::numeric_limits<int32_t>::max();
    require<KernelError>(value >= std::numeric_limits<int32_t>::min() && value <= limit,
                         "kernel '{}' ({}:{}): {} does not fit in {}", builder().kernel().name,
                         where.file_name(), where.line(), value, name_of(type));
    bits = static_cast<uint32_t>(static_cast<int64_t>(value));
  }
  return emit(ir::OpCode::kConstant, {}, {type}, {bits}, where)[0];
}

ir::Type pair_type(DType half) {
  require<KernelError>(is_half(half), "a pair holds f16 or bf16, got {}", name_of(half));
  return half == DType::kF16 ? ir::Type::kF16x2 : ir::Type::kBf16x2;
}

Pair pack(F32 low, F32 high, DType half, Location where) {
  return {emit(ir::OpCode::kPack, {low.ir(), high.ir()}, {pair_type(half)}, {}, where)[0]};
}

std::array<F32, 2> unpack(Pair pair, Location where) {
  const ir::Values halves =
      emit(ir::OpCode::kUnpack, {pair.value}, {ir::Type::kF32, ir::Type::kF32}, {}, where);
  return {F32(halves[0]), F32(halves[1])};
}

}  // namespace quark::lang
