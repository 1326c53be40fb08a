#include "quark/lang/gemm.h"

#include <map>

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/steps.h"
#include "ops/user/launch.h"
#include "ops/validate.h"

namespace quark::lang {
namespace {

using namespace kernels;
using UserEpilogue = std::function<void(const GemmTile&)>;

/// What an epilogue loads and stores, by name.
struct Accesses {
  std::map<std::string, Argument> loaded;
  std::map<std::string, Argument> stored;
};

Accesses accesses_of(const UserEpilogue& epilogue, int columns) {
  Accesses found;
  ops::rehearse([&] {
    const Tile zeros = Tile::zeros({0, 0, Epilogue::kRows, columns});
    epilogue({zeros,
              [&](const Argument& from) {
                found.loaded.emplace(from.name, from);
                return Tile(zeros);
              },
              [&](const Argument& to, const Tile&) { found.stored.emplace(to.name, to); }});
  });
  return found;
}

void check_operands(const Tensor& a, const Tensor& weight, const ir::Target& target) {
  require(a && weight, "gemm: 'a' and 'weight' are required");
  ops::Operand("gemm", "a", a).shape({ops::kAny, ops::kAny}).aligned_rows();
  require(can_multiply(a.dtype(), target), "gemm: {} has no tensor cores for {}", target.name(),
          name_of(a.dtype()));
  require(a.extent(1) > 0 && a.extent(1) * size_of(a.dtype()) % kChunkBytes == 0,
          "gemm: the rows of 'a' must be a multiple of 16 bytes, but got {}", to_string(a));
  ops::Operand("gemm", "weight", weight)
      .type(a.dtype())
      .shape({ops::kAny, a.extent(1)})
      .aligned_rows();
}

void check_accesses(const ops::UserLaunch& launch, const Accesses& accesses, const Tensor& a,
                    const Tensor& weight) {
  const Shape product = {a.extent(0), weight.extent(0)};
  for (const auto& [name, argument] : accesses.loaded) {
    Tensor tensor = launch.tensor_of(argument);
    if (tensor.rank() == 1) tensor = tensor.reshape({1, tensor.extent(0)});
    ops::Operand operand("gemm", name, tensor);
    operand.shape({ops::kAny, ops::kAny})
        .divides_rows(product[0])
        .broadcasts_to({tensor.extent(0), product[1]});
  }
  for (const auto& [name, argument] : accesses.stored) {
    const Tensor tensor = launch.tensor_of(argument);
    ops::Operand("gemm", name, tensor)
        .shape(product)
        .apart_from("a", a)
        .apart_from("weight", weight);
  }
}

Epilogue as_step(const UserEpilogue& epilogue, const Accesses& accesses, const Extent& rows,
                 Location where) {
  std::map<std::string, Source> sources;
  int registers = 0;
  for (const auto& [name, argument] : accesses.loaded) {
    Argument matrix = as_matrix(argument, where);
    matrix.is_written = false;  // A tile's loads all come before its stores.
    const auto load_any = [=](const TileCoord& coord) {
      return load_grouped(matrix, rows, coord, where);
    };
    sources[name] = has_aligned_rows(matrix) ? grouped(matrix, rows) : Source{load_any, kAllRows};
    registers += sources[name].registers_per_fragment;
  }
  const auto prepare = [=](const TileCoord& coord) -> Epilogue::Finish {
    std::map<std::string, Tile> loaded;
    for (const auto& [name, source] : sources) loaded.emplace(name, source.load(coord));
    return [=](const Tile& sums) {
      std::map<std::string, bool> is_stored;
      const auto load_early = [&](const Argument& from) {
        expect(loaded.contains(from.name), where,
               "an epilogue must load the same tensors each time, and '{}' is new", from.name);
        expect(!is_stored[from.name], where, "an epilogue cannot load '{}' once it has stored it",
               from.name);
        return loaded.at(from.name);
      };
      epilogue({Tile::from_registers(coord, sums.registers()), load_early,
                [&](const Argument& to, const Tile& tile) {
                  is_stored[to.name] = true;
                  store(to, Tile::from_registers(coord, tile.registers()), where);
                }});
      return sums;
    };
  };
  return {.prepare = prepare, .registers_per_fragment = registers};
}

}  // namespace

void gemm(const Argument& a, const Argument& weight, const UserEpilogue& epilogue,
          const GemmOptions& options, Location where) {
  expect(options.columns == 32 || options.columns == 64 || options.columns == 128, where,
         "a GEMM's tiles have 32, 64 or 128 columns, not {}", options.columns);
  const auto choose = [&](const ops::UserLaunch& launch) -> ops::SkeletonPlan {
    const Tensor left = launch.tensor_of(a);
    const Tensor right = launch.tensor_of(weight);
    check_operands(left, right, target());
    if (left.extent(0) == 0 || right.extent(0) == 0) return {.plan = Variant(0), .has_work = false};
    const GemmProblem problem{.op = "gemm",
                              .m = ops::size_class(launch.queue, static_cast<int>(left.extent(0))),
                              .n = weight.extent(0),
                              .k = weight.extent(1),
                              .epilogue_columns = options.columns,
                              .dtype = left.dtype(),
                              .fast_accum = options.fast_accum};
    const GemmPlan plan = GemmPlan::choose(problem, target());
    check_accesses(launch, accesses_of(epilogue, options.columns), left, right);
    return {Variant(plan), problem.summary(0)};
  };
  ops::run_skeleton(where, choose, [&](const std::any& plan, const ops::Arguments&) {
    kernels::gemm(std::any_cast<const GemmPlan&>(plan), dense(a), {.matrix = weight},
                  as_step(epilogue, accesses_of(epilogue, options.columns), a.size(0), where));
  });
}

}  // namespace quark::lang
