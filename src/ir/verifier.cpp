#include "ir/verifier.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/check.h"

namespace quark::ir {
namespace {

using Types = std::vector<Type>;
using Words = std::vector<std::string_view>;

Types types_of(std::span<const Value> values) {
  Types types;
  for (const Value& value : values) types.push_back(value.type);
  return types;
}

std::string list_types(const Values& values) {
  std::string text;
  for (const Value& value : values)
    text.append(text.empty() ? "" : " ").append(name_of(value.type));
  return text;
}

/// An op's signature, as a pattern that values' types are matched against.
class Signature {
 public:
  explicit Signature(const OpInfo& op) : generic_(op.generic) {
    const size_t arrow = op.signature.find("->");
    operands_ = words_of(op.signature.substr(0, arrow));
    results_ = words_of(op.signature.substr(arrow + 2));
  }

  bool accepts(const Op& op) const {
    std::optional<Type> bound;
    return match(operands_, op.operands, bound) && match(results_, op.results, bound);
  }

 private:
  bool match(const Words& words, const Values& values, std::optional<Type>& bound) const {
    const bool open_ended = !words.empty() && words.back().ends_with('*');
    if (open_ended ? values.size() + 1 < words.size() : values.size() != words.size()) return false;
    for (size_t i = 0; i < values.size(); ++i) {
      std::string_view word = words[std::min(i, words.size() - 1)];
      if (word.ends_with('*')) word.remove_suffix(1);
      if (!match(word, values[i].type, bound)) return false;
    }
    return true;
  }

  bool match(std::string_view word, Type type, std::optional<Type>& bound) const {
    if (word == "ptr") return type == Type::kGlobalPtr || type == Type::kSharedPtr;
    if (word != "T") return word == "any" || word == name_of(type);
    if (!bound) bound = type;
    return type == *bound && ((generic_ >> static_cast<int>(type)) & 1) != 0;
  }

  TypeSet generic_;
  Words operands_;
  Words results_;
};

const Signature& signature_of(OpCode code) {
  static const std::vector<Signature> signatures = [] {
    std::vector<Signature> all;
    all.reserve(kOpCodeCount);
    for (int i = 0; i < kOpCodeCount; ++i) all.emplace_back(info(static_cast<OpCode>(i)));
    return all;
  }();
  return signatures[static_cast<size_t>(code)];
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), states_(kernel.value_count) {}

  void run() {
    check_geometry();
    for (const Parameter& parameter : kernel_.parameters) check_tensor_map(parameter);
    check_region(kernel_.body, nullptr);
  }

 private:
  enum class State : uint8_t { kUndefined, kVisible, kOutOfScope };

  template <class... Args>
  void expect(bool holds, const Op* op, fmt::format_string<Args...> rule, Args&&... args) const {
    if (holds) return;
    fail<KernelError>("{}: {}", op ? describe(kernel_, *op) : "kernel '" + kernel_.name + "'",
                      fmt::format(rule, std::forward<Args>(args)...));
  }

  void check_geometry() const {
    const auto& [blocks, threads, cluster, min_resident] = kernel_.geometry;
    expect(threads > 0 && threads <= 1024 && threads % kWarpSize == 0, nullptr,
           "a block needs 1 to 32 whole warps, got {} threads", threads);
    expect(std::ranges::min(blocks) > 0 && std::max(blocks[1], blocks[2]) <= 65535, nullptr,
           "cannot launch {} x {} x {} blocks", blocks[0], blocks[1], blocks[2]);
    expect(cluster >= 1 && cluster <= 8 && blocks[0] % cluster == 0, nullptr,
           "a cluster has 1 to 8 blocks and divides the {} along axis 0, got {}", blocks[0],
           cluster);
    expect(cluster == 1 || kernel_.target.has(Capability::kClusters), nullptr, "{} has no clusters",
           kernel_.target.name());
    expect(kernel_.shared_bytes <= kernel_.target.max_shared_bytes, nullptr,
           "needs {} bytes of shared memory, and {} has {}", kernel_.shared_bytes,
           kernel_.target.name(), kernel_.target.max_shared_bytes);
  }

  void check_tensor_map(const Parameter& parameter) const {
    if (!parameter.map) return;
    expect(kernel_.target.has(Capability::kClusters), nullptr, "{} has no tensor maps",
           kernel_.target.name());
    const auto& [extents, strides, box] = *parameter.map;
    const int bytes = size_of(parameter.dtype);
    expect(!box.empty() && box.size() <= 5 && extents.size() == box.size() &&
               strides.size() == box.size(),
           nullptr, "the map of '{}' needs 1 to 5 extents, and as many strides and box extents",
           parameter.name);
    expect(box[0] * bytes == 128 && std::ranges::max(box) <= 256, nullptr,
           "the box of '{}' must be 128 bytes wide and at most 256 long, got {}", parameter.name,
           quark::to_string(box));
    const auto is_aligned = [&](const Extent& stride) {
      return !stride.is_static() || stride.most() * bytes % 16 == 0;
    };
    expect(strides[0] == 1 && std::all_of(strides.begin() + 1, strides.end(), is_aligned), nullptr,
           "the strides of '{}' must be 1 and then multiples of 16 bytes, got {}", parameter.name,
           to_string(strides));
  }

  void check_region(const Region& region, const Op* parent) {
    define(region.arguments, parent);
    for (const Op& op : region.ops) {
      check_visible(op.operands, &op);
      check_op(op);
      for (const Region& inner : op.regions) check_region(inner, &op);
      define(op.results, &op);
    }
    check_visible(region.yields, parent);
    for (const Value& argument : region.arguments) states_[argument.id] = State::kOutOfScope;
    for (const Op& op : region.ops) {
      for (const Value& result : op.results) states_[result.id] = State::kOutOfScope;
    }
  }

  State state_of(const Value& value, const Op* op) const {
    expect(value.id >= 0 && value.id < kernel_.value_count, op, "a value was never set");
    return states_[value.id];
  }

  void define(const Values& values, const Op* op) {
    for (const Value& value : values) {
      expect(state_of(value, op) == State::kUndefined, op, "%{} is defined twice", value.id);
      states_[value.id] = State::kVisible;
    }
  }

  void check_visible(const Values& values, const Op* op) const {
    for (const Value& value : values) {
      const State state = state_of(value, op);
      expect(state != State::kUndefined, op, "%{} is used before its definition", value.id);
      expect(state == State::kVisible, op,
             "%{} is used outside the region that defines it; carry it out", value.id);
    }
  }

  void check_op(const Op& op) const {
    const OpInfo& about = info(op.code);
    if (!kernel_.target.has(about.capability)) {
      expect(false, &op, "{} lacks this op", kernel_.target.name());
    }
    if (!op.results.empty() && is_fp8(op.results[0].type)) {
      expect(kernel_.target.has(Capability::kFp8), &op, "{} has no fp8", kernel_.target.name());
    }
    if (!signature_of(op.code).accepts(op)) {
      expect(false, &op, "needs the types '{}', got '{} -> {}'", about.signature,
             list_types(op.operands), list_types(op.results));
    }
    switch (op.code) {
      case OpCode::kBlockIndex: check_number(op, "axes", 3); break;
      case OpCode::kSharedBuffer: check_shared_buffer(op); break;
      case OpCode::kShuffleXor:
      case OpCode::kShuffleLane: check_number(op, "lanes", kWarpSize); break;
      case OpCode::kLoad:
      case OpCode::kLoadInvariant:
      case OpCode::kLoadMatrix:
      case OpCode::kLoadRemote: check_vector(op, op.results); break;
      case OpCode::kStore: check_vector(op, std::span(op.operands).subspan(2)); break;
      case OpCode::kStoreRemote: check_vector(op, std::span(op.operands).subspan(3)); break;
      case OpCode::kConvert: check_conversion(op); break;
      case OpCode::kPack: check_packing(op, op.results[0].type, op.operands); break;
      case OpCode::kUnpack: check_packing(op, op.operands[0].type, op.results); break;
      case OpCode::kBitcast:
        expect(size_of(op.operands[0].type) == 4, &op, "needs a 32-bit operand");
        break;
      case OpCode::kBarrier:
      case OpCode::kBarrierArrive: check_barrier(op); break;
      case OpCode::kSetRegisters: check_multiple(op, 8, 24, 256); break;
      case OpCode::kPrefetch: check_multiple(op, 16, 16, INT32_MAX); break;
      case OpCode::kPrint: check_print(op); break;
      case OpCode::kTmaLoad: check_tma_load(op); break;
      case OpCode::kMma: check_mma(op); break;
      case OpCode::kWgmmaShared:
      case OpCode::kWgmmaRegisters: check_wgmma(op); break;
      default: break;
    }
    check_region_types(op);
  }

  /// For a first attribute that picks one of `count` things.
  void check_number(const Op& op, std::string_view things, int count) const {
    expect(op.attributes[0] >= 0 && op.attributes[0] < count, &op,
           "{} are numbered 0 to {}, got {}", things, count - 1, op.attributes[0]);
  }

  void check_print(const Op& op) const {
    constexpr size_t kMostNumbers = 32;  // The driver's limit.
    check_number(op, "formats", static_cast<int>(kernel_.formats.size()));
    const size_t gaps = kernel_.formats[op.attributes[0]].size() - 1;
    expect(op.operands.size() == gaps && gaps <= kMostNumbers, &op,
           "needs a number for each {{}}, and at most {}, but got {} for {}", kMostNumbers,
           op.operands.size(), gaps);
    for (const Value& value : op.operands) {
      expect(value.type == Type::kI32 || value.type == Type::kU32 || value.type == Type::kF32, &op,
             "cannot print {}", name_of(value.type));
    }
  }

  void check_shared_buffer(const Op& op) const {
    const int64_t bytes = op.attributes[0];
    const int64_t alignment = op.attributes[1];
    expect(bytes >= 0 && bytes <= kernel_.target.max_shared_bytes, &op,
           "a buffer of {} bytes does not fit in the shared memory of {}", bytes,
           kernel_.target.name());
    expect(std::has_single_bit(static_cast<uint64_t>(alignment)) && alignment <= 1024, &op,
           "an alignment is a power of two up to 1024, got {}", alignment);
  }

  void check_vector(const Op& op, std::span<const Value> values) const {
    const size_t count = values.size();
    expect(count == 1 || ((count == 2 || count == 4) && size_of(values[0].type) == 4), &op,
           "moves 1 value, or 2 or 4 of a 32-bit type, got {}", count);
  }

  void check_conversion(const Op& op) const {
    const Type from = op.operands[0].type;
    const Type to = op.results[0].type;
    const Type other = from == Type::kF32 ? to : from;
    expect((from == Type::kF32 || to == Type::kF32) && other >= Type::kU8 && other <= Type::kBf16,
           &op, "converts between f32 and another scalar, got {} to {}", name_of(from),
           name_of(to));
  }

  void check_packing(const Op& op, Type word, const Values& numbers) const {
    expect(std::ssize(numbers) == elements_of(word), &op, "{} holds {} numbers, got {}",
           name_of(word), elements_of(word), numbers.size());
  }

  void check_multiple(const Op& op, int64_t step, int64_t least, int64_t most) const {
    const int64_t count = op.attributes[0];
    expect(count % step == 0 && count >= least && count <= most, &op,
           "takes a multiple of {} from {} to {}, got {}", step, least, most, count);
  }

  void check_barrier(const Op& op) const {
    const int64_t threads = op.attributes[1];
    check_number(op, "barriers", 16);
    expect(threads > 0 && threads % kWarpSize == 0 && threads <= kernel_.geometry.threads, &op,
           "needs whole warps of the block's {} threads, got {}", kernel_.geometry.threads,
           threads);
    expect(threads == kernel_.geometry.threads || kernel_.target.has(Capability::kCuda), &op,
           "{} has barriers only for the whole block", kernel_.target.name());
  }

  void check_tma_load(const Op& op) const {
    const Values& arguments = kernel_.body.arguments;
    const auto index = std::ranges::find(arguments, op.operands[2]) - arguments.begin();
    expect(index < std::ssize(arguments), &op, "the map must be a parameter");
    const std::optional<TensorMap>& map = kernel_.parameters[index].map;
    const size_t rank = map ? map->box.size() : 0;
    expect(op.operands.size() == 4 + rank, &op, "the map has {} axes, got {} coordinates", rank,
           op.operands.size() - 4);
  }

  void check_mma(const Op& op) const {
    const Type left = op.operands[0].type;
    const Type right = left == Type::kE5m2x4 ? Type::kE4m3x4 : left;
    expect(!is_fp8(left) || kernel_.target.driver_has_fp8_mma, &op,
           "fp8 needs a driver with CUDA 12.4 or later");
    const bool sums_halves = left == Type::kF16x2 && op.results.size() == 2;
    const Types sums = sums_halves ? Types(2, Type::kF16x2)
                                   : Types(4, left == Type::kI8x4 ? Type::kI32 : Type::kF32);
    Types operands = {left, left, left, left, right, right};
    operands.insert(operands.end(), sums.begin(), sums.end());
    expect(types_of(op.operands) == operands && types_of(op.results) == sums, &op,
           "multiplies {} by {} into {} of {}, got '{} -> {}'", name_of(left), name_of(right),
           sums.size(), name_of(sums[0]), list_types(op.operands), list_types(op.results));
  }

  void check_wgmma(const Op& op) const {
    const int columns = columns_of(op);
    expect(columns >= 8 && columns <= 256 && columns % 8 == 0, &op,
           "N is a multiple of 8 up to 256, got {}", columns);
    const auto element = static_cast<Type>(op.attributes[0]);
    const bool is_integer = element == Type::kI8;
    const bool bytes = is_fp8(element) || is_integer;
    expect(bytes || element == Type::kF16 || element == Type::kBf16, &op,
           "b is f16, bf16, fp8 or i8");
    expect(!is_integer || columns <= 32 || columns % 16 == 0, &op,
           "for i8, an N above 32 is a multiple of 16, got {}", columns);
    expect(op.attributes[1] == 0 || op.attributes[1] == 1, &op, "transposed is 0 or 1");
    expect(op.attributes[1] == 0 || (!bytes && columns >= 64 && columns <= 128), &op,
           "a transposed b needs halves, and N from 64 to 128, got {}", columns);
    const Type left = op.operands[1].type;
    expect(op.code == OpCode::kWgmmaShared ||
               (is_fp8(left) == is_fp8(element) && (left == Type::kI8x4) == is_integer),
           &op, "cannot multiply {} with {}", name_of(left), name_of(element));
    const size_t added = accumulators(op).size();
    expect(added == 0 || added == op.results.size(), &op, "has {} accumulators for {} results",
           added, op.results.size());
    const bool has_pairs = is_fp8(element) && op.results[0].type == Type::kF16x2;
    const Type sum = is_integer ? Type::kI32 : has_pairs ? Type::kF16x2 : Type::kF32;
    expect(types_of(op.results) == Types(op.results.size(), sum) &&
               types_of(accumulators(op)) == Types(added, sum),
           &op, "the sums of {} are {}", name_of(element), name_of(sum));
  }

  void check_region_types(const Op& op) const {
    if (op.regions.empty() && info(op.code).effect != Effect::kRegions) return;
    struct Interface {
      Types arguments;
      Types yields;
    };
    const Types carried = types_of(op.results);
    std::vector<Interface> wanted;
    if (op.code == OpCode::kFor) {
      wanted = {{carried, carried}};
      wanted[0].arguments.insert(wanted[0].arguments.begin(), Type::kI32);
    } else if (op.code == OpCode::kWhile) {
      wanted = {{carried, {Type::kBool}}, {carried, carried}};
    } else if (op.code == OpCode::kIf) {
      wanted = {{{}, carried}, {{}, carried}};
    }
    expect(op.regions.size() == wanted.size(), &op, "needs {} regions, got {}", wanted.size(),
           op.regions.size());
    if (op.code != OpCode::kIf) {
      const auto initial = std::span(op.operands).subspan(op.code == OpCode::kFor ? 3 : 0);
      expect(types_of(initial) == carried, &op, "its initial values differ from its results");
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      expect(types_of(op.regions[i].arguments) == wanted[i].arguments, &op,
             "region {} has the wrong arguments", i);
      expect(types_of(op.regions[i].yields) == wanted[i].yields, &op,
             "region {} yields the wrong values: '{}'", i, list_types(op.regions[i].yields));
    }
  }

  const Kernel& kernel_;
  std::vector<State> states_;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).run(); }

}  // namespace quark::ir
