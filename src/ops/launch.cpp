#include "ops/launch.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "lang/kernel.h"

namespace quark::ops {
namespace {

/// A launch, divided into what its kernel is built for and the numbers that it passes.
class Specialisation {
 public:
  Specialisation(const Signature& signature, const ir::Target& target, bool is_dynamic)
      : key(fmt::format("{} {} {} {}", signature.op, target.name(), target.multiprocessors,
                        target.max_shared_bytes)),
        is_dynamic_(is_dynamic),
        sees_alignment_(signature.sees_alignment),
        dynamic_names_(ir::words_of(is_dynamic ? signature.dynamic : "")) {
    for (const Field& field : signature.fields) {
      key.append(" ").append(field.name);
      std::visit([&](const auto* value) { add(field, *value); }, field.value);
    }
  }

  std::string key;
  std::map<std::string_view, lang::Argument> tensors;
  std::map<std::string_view, int> scalars;  // Their places among the numbers.
  std::vector<int32_t> numbers;

 private:
  int64_t pass(int64_t number) {
    numbers.push_back(static_cast<int32_t>(number));
    return lang::dynamic_entry(std::ssize(numbers) - 1);
  }

  void add(const Field& field, const Tensor& tensor) {
    if (!tensor) return;
    lang::Argument& argument = tensors[field.name];
    argument = {std::string(field.name), tensor.dtype(), tensor.shape(), tensor.strides()};
    if (sees_alignment_) {
      argument.alignment = static_cast<int>(
          std::gcd(reinterpret_cast<uintptr_t>(tensor.address()), argument.alignment));
      key += fmt::format("@{}", argument.alignment);
    }
    const auto terms = Rule(is_dynamic_ ? field.rule : "").shape;
    for (int axis = 0; terms && axis < std::min<int64_t>(tensor.rank(), std::ssize(*terms));
         ++axis) {
      const Rule::Term& term = terms->at(axis);
      const int64_t extent = tensor.extent(axis);
      // Equal extents share a number, so that a kernel can tell that they are equal.
      const bool is_known = extents_.contains(extent);
      if (std::ranges::count(dynamic_names_, term.name) == 0 || (term.divides && !is_known) ||
          extent < lang::kLeastDynamicExtent || extent > lang::kMostDynamicExtent)
        continue;
      if (!is_known) extents_[extent] = pass(extent);
      argument.shape[axis] = extents_[extent];
      free_strides_around(tensor, axis, argument.strides);
    }
    key += fmt::format(" {}{}{}", name_of(tensor.dtype()), to_string(argument.shape),
                       to_string(argument.strides));
  }

  /// Strides that step over a dynamic axis change with it. Kernels multiply them in 32 bits.
  void free_strides_around(const Tensor& tensor, int inner, Shape& strides) {
    const int64_t span = tensor.extent(inner) * tensor.stride(inner);
    if (span == 0 || !std::in_range<int32_t>(tensor.span_bytes() / size_of(tensor.dtype()))) return;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (strides[axis] >= span) strides[axis] = tensor.extent(axis) > 1 ? pass(strides[axis]) : 0;
    }
  }

  template <class T>
  void add(const Field& field, const std::optional<T>& value) {
    if (value) add(field, *value);
  }

  template <class T>
  void add(const Field& field, const T& value) {
    int32_t bits = 0;
    bool is_parameter = is_dynamic_ && std::same_as<T, int>;
    if constexpr (std::same_as<T, float>) {
      bits = std::bit_cast<int32_t>(value);
      is_parameter = is_dynamic_ && value != 1;
    } else {
      bits = static_cast<int32_t>(value);
    }
    if (is_parameter) scalars[field.name] = static_cast<int>(lang::dynamic_entry(pass(bits)));
    key += is_parameter ? "=?" : fmt::format("={}", bits);
  }

  bool is_dynamic_;
  bool sees_alignment_;
  std::vector<std::string_view> dynamic_names_;
  std::map<int64_t, int64_t> extents_;
};

}  // namespace

lang::F32 Arguments::scalar(std::string_view name) const {
  const float value = signature_.get<float>(name, "a float");
  return numbers_.contains(name) ? lang::float_parameter(name, numbers_.at(name)) : value;
}

lang::I32 Arguments::integer(std::string_view name) const {
  const int value = signature_.get<int>(name, "an int");
  return numbers_.contains(name) ? lang::int_parameter(name, numbers_.at(name)) : value;
}

int size_class(const Queue& queue, int extent) {
  constexpr int kStep = 64;
  const bool is_dynamic = queue.has_dynamic_shapes() && extent <= lang::kMostDynamicExtent;
  if (!is_dynamic || extent <= kStep) return extent;
  return round_up(extent, extent <= 4 * kStep ? 2 * kStep : kStep);
}

double bytes_of(const Tensor& tensor) {
  return tensor ? static_cast<double>(tensor.element_count() * size_of(tensor.dtype())) : 0;
}

const ir::Target& target_of(const Queue& queue) {
  const std::optional<ir::Target>& target = queue.device().info().target;
  if (!target) fail("the device '{}' runs no kernels", queue.device().info().id);
  return *target;
}

void launch_variant(Queue& queue, const Signature& signature, const Variant& variant,
                    const Summary& summary, const std::function<void(const Arguments&)>& body) {
  const ir::Target& target = target_of(queue);
  const Specialisation special(signature, target, queue.has_dynamic_shapes());
  const auto build = [&] {
    const auto find = [&](std::string_view name) {
      return signature.get<Tensor>(name, "a tensor") ? special.tensors.at(name) : lang::Argument();
    };
    const Arguments arguments(signature, find, special.scalars);
    return lang::build_kernel(std::string(signature.op), target, [&] { body(arguments); });
  };
  Launch command{.kernel = built_kernel(special.key, variant, build),
                 .summary = summary,
                 .numbers = special.numbers};
  for (const ir::Parameter& parameter : command.kernel->parameters)
    command.arguments.push_back(parameter.number ? Tensor() : *signature[parameter.name].tensor());
  if (summary.label.empty()) command.summary.label = signature.op;
  for (const Field& field : signature.fields) {
    if (summary.work.bytes == 0 && field.tensor() != nullptr)
      command.summary.work.bytes += bytes_of(*field.tensor());
  }
  queue.submit(std::move(command));
}

}  // namespace quark::ops
