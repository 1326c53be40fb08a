// The kernel language, for `quark.lang`, which gives its registers their types and layouts.
#include <nanobind/operators.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <mutex>
#include <set>

#include "bindings.h"
#include "core/fork.h"
#include "kernels/language.h"
#include "ops/user/launch.h"
#include "quark/ops/runtime.h"

namespace quark::python {
namespace {

using namespace lang;
using ir::Value;
using ir::Values;

/// Its static functions act on the kernel that this thread is building.
struct Builder {};

/// Kernels keep these names for as long as they are cached.
struct FileNames {
  const char* lasting(const std::string& name) {
    const std::scoped_lock lock(mutex);
    return names.insert(name).first->c_str();
  }

  std::mutex mutex;
  std::set<std::string> names;
};

ir::OpCode op_named(std::string_view name) {
  for (int index = 0; index < ir::kOpCodeCount; ++index) {
    if (ir::info(static_cast<ir::OpCode>(index)).name == name)
      return static_cast<ir::OpCode>(index);
  }
  fail<InternalError>("there is no op '{}'", name);
}

Elements floats(const Values& values) { return {values.begin(), values.end()}; }
Tile tile_of(const TileCoord& coord, const Values& values) {
  return Tile::from_registers(coord, floats(values));
}

Argument shared_array(const std::string& name, std::string_view dtype, const Shape& shape) {
  const DType type = type_named(dtype);
  return {.name = name,
          .dtype = type,
          .shape = shape,
          .strides = contiguous_strides(shape),
          .start = shared_buffer(type, element_count(shape))};
}

void bind_types(nb::module_& module) {
  nb::enum_<ir::Type>(module, "RegisterType")
      .value("bool", ir::Type::kBool)
      .value("i32", ir::Type::kI32)
      .value("u32", ir::Type::kU32)
      .value("f32", ir::Type::kF32);
  nb::class_<Value>(module, "Register").def("type", [](const Value& value) { return value.type; });
  const nb::class_<ir::Region> region(module, "Region");
  nb::class_<Extent>(module, "Extent")
      .def(nb::init<int64_t>())
      .def(nb::self + nb::self)
      .def(nb::self * nb::self)
      .def("__truediv__", [](const Extent& a, const Extent& b) { return a / b; })
      .def("divide_up", [](const Extent& a, const Extent& b) { return divide_up(a, b); })
      .def("known",
           [](const Extent& size) {
             return size.is_static() ? std::optional(size.most()) : std::nullopt;
           })
      .def("register", [](const Extent& size) { return I32(size).ir(); });
  nb::class_<Argument>(module, "Argument")
      .def(nb::init<>())
      .def_static("shared", shared_array)
      .def_ro("name", &Argument::name)
      .def_rw("is_written", &Argument::is_written)
      .def("dtype", [](const Argument& tensor) { return name_of(tensor.dtype); })
      .def("rank", [](const Argument& tensor) { return tensor.shape.size(); })
      .def("size", &Argument::size)
      .def("at", [](const Argument& tensor, Value index) { return tensor.at(I32(index)); })
      .def("load",
           [](const Argument& tensor, Value guard) {
             if (tensor.dtype != DType::kI32) return load_float(tensor.input(), Bool(guard)).ir();
             return load_values(tensor.input(), I32::kType, 1, Bool(guard))[0];
           })
      .def("store", [](const Argument& tensor, Value value, Value guard) {
        tensor.dtype == DType::kI32 ? store_int(tensor.output(), I32(value), Bool(guard))
                                    : store_floats(tensor.output(), {F32(value)}, Bool(guard));
      });
}

void bind_builder(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def_static("ascribe_to",
                  [](const std::string& file, uint32_t line) {
                    builder().ascribe_to({per_process<FileNames>().lasting(file), line});
                  })
      .def_static("target", [] { return target().name(); })
      .def_static("constant",
                  [](ir::Type type, double value) {
                    return detail::constant(type, value, Location::current());
                  })
      .def_static(
          "apply",
          [](std::string_view name, const Values& operands, ir::Type result, int64_t attribute) {
            return emit(op_named(name), operands, {result}, {attribute})[0];
          })
      .def_static("rounded",
                  [](Value x, std::string_view dtype) {
                    const DType narrow = type_named(dtype);
                    return unpack(pack(std::vector(4 / size_of(narrow), F32(x)), narrow))[0].ir();
                  })
      .def_static("open_region",
                  [](const std::vector<ir::Type>& types) { return builder().open_region(types); })
      .def_static("close_region",
                  [](const Values& yields) { return builder().close_region(yields); })
      .def_static("control",
                  [](std::string_view name, const Values& operands,
                     const std::vector<ir::Type>& results, const std::vector<ir::Region>& regions) {
                    return builder().emit(op_named(name), operands, results, {}, regions);
                  })
      .def_static("rehearse", [](const nb::callable& body) { ops::rehearse([&] { body(); }); })
      .def_static("set_grid",
                  [](const Extent& across, int down, int deep, int threads) {
                    set_geometry(across, {.blocks = {1, down, deep}, .threads = threads});
                  })
      .def_static("warp_index", [] { return warp_index().ir(); })
      .def_static("sync_block", [] { sync_block(); })
      .def_static("commit_copies", [] { commit_copies(); })
      .def_static("wait_for_copies", [](int unfinished) { wait_for_copies(unfinished); })
      .def_static("print", [](const std::string& format, const Values& values) {
        detail::print(format.c_str(), values);
      });
}

void bind_tiles(nb::module_& module) {
  nb::class_<TileCoord>(module, "TileCoord")
      .def("__init__",
           [](TileCoord* self, Value row, Value column, int rows, int columns) {
             new (self) TileCoord{I32(row), I32(column), rows, columns};
           })
      .def_ro("rows", &TileCoord::rows)
      .def_ro("columns", &TileCoord::columns)
      .def("lane_row",
           [](const TileCoord& coord, int fragment) { return coord.lane_row(fragment).ir(); })
      .def("lane_column",
           [](const TileCoord& coord, int fragment) { return coord.lane_column(fragment).ir(); })
      .def("load", [](const TileCoord& coord,
                      const Argument& from) { return values_of(load(from, coord).registers()); })
      .def("store", [](const TileCoord& coord, const Argument& to, const Values& values) {
        store(to, tile_of(coord, values));
      });
  const auto add_product = [](const TileCoord& coord, const Values& sums, const auto& a,
                              const SharedTile& b, bool is_transposed) {
    Tile sum = tile_of(coord, sums);
    multiply_add(sum, a, b, is_transposed ? Right::kTransposed : Right::kAsItIs);
    return values_of(sum.registers());
  };
  nb::class_<SharedTile>(module, "SharedTile")
      .def_static("allocate",
                  [](std::string_view dtype, int rows, int columns, int stages) {
                    return SharedTile::allocate(type_named(dtype), rows, columns, stages);
                  })
      .def_ro("rows", &SharedTile::rows)
      .def_ro("columns", &SharedTile::columns)
      .def("stage", [](const SharedTile& tile, Value index) { return tile.stage(I32(index)); })
      .def("row_range", [](const SharedTile& tile, Value first,
                           int count) { return tile.row_range(I32(first), count); })
      .def("start_copy", [](const SharedTile& to, const Argument& from, Value row,
                            Value column) { start_copy(to, from, I32(row), I32(column)); })
      .def("multiply_shared",
           [=](const SharedTile& b, bool is_transposed, const SharedTile& a, const TileCoord& coord,
               const Values& sums) { return add_product(coord, sums, a, b, is_transposed); })
      .def("multiply_tile", [=](const SharedTile& b, bool is_transposed, const TileCoord& of_a,
                                const Values& a, const TileCoord& coord, const Values& sums) {
        return add_product(coord, sums, tile_of(of_a, a), b, is_transposed);
      });
}

template <class T>
nb::object lent(const T& object) {
  return nb::cast(&object, nb::rv_policy::reference);
}

/// An argument that is only a part of a tensor is a table's row.
void bind_rows(nb::module_& module) {
  const auto in_row = [](const Pointer& start) {
    return [=](I32 column) { return start + column; };
  };
  nb::class_<RowPart>(module, "RowPart")
      .def("load",
           [=](const RowPart& part, const Argument& from) {
             return values_of(from.start ? part.load(in_row(from.input())) : part.load(from));
           })
      .def("store",
           [=](const RowPart& part, const Argument& to, const Values& values) {
             to.start ? part.store(in_row(to.output()), floats(values))
                      : part.store(to, floats(values));
           })
      .def("size", &RowPart::size)
      .def("insides",
           [](const RowPart& part) {
             Values insides;
             for (int i = 0; i < part.size(); ++i) insides.push_back(part.exists(i).ir());
             return insides;
           })
      .def("columns", [](const RowPart& part) {
        Values columns;
        for (int i = 0; i < part.size(); ++i) columns.push_back(part.column_of(i).ir());
        return columns;
      });
  const auto terms_of = [](const nb::callable& terms) {
    return [&terms](const RowPart& part) { return floats(nb::cast<Values>(terms(lent(part)))); };
  };
  nb::class_<Row>(module, "Row")
      .def_static("for_each",
                  [](const std::array<std::vector<Argument>, 4>& uses, const nb::callable& body) {
                    for_each_row({uses[0], uses[1], uses[2], uses[3]},
                                 [&](const Row& row) { body(lent(row)); });
                  })
      .def("index", [](const Row& row) { return row.index().ir(); })
      .def("sum",
           [=](const Row& row, const nb::callable& terms) { return row.sum(terms_of(terms)).ir(); })
      .def("max",
           [=](const Row& row, const nb::callable& terms) { return row.max(terms_of(terms)).ir(); })
      .def("finish",
           [](const Row& row, const nb::callable& body) {
             row.finish([&](const RowPart& part) { body(lent(part)); });
           })
      .def("is_leader", [](const Row& row) { return row.is_leader().ir(); });
}

Values registers_of(const ScorePlace& place) {
  return values_of(std::vector{place.sequence, place.head, place.query, place.key, place.position});
}

void attend(const std::array<Argument, 6>& tensors, bool causal, int window,
            std::optional<float> scale, const std::optional<nb::callable>& score,
            const std::optional<nb::callable>& mask) {
  const auto& [queries, keys, values, out, lengths, table] = tensors;
  AttentionOptions options{causal, window, scale, lengths, table};
  if (score)
    options.score = [&](F32 x, const ScorePlace& place) {
      return F32(nb::cast<Value>((*score)(x.ir(), registers_of(place))));
    };
  if (mask)
    options.mask = [&](const ScorePlace& place) {
      return Bool(nb::cast<Value>((*mask)(registers_of(place))));
    };
  attention(queries, keys, values, out, options);
}

}  // namespace

void bind_language(nb::module_& module) {
  bind_types(module);
  bind_builder(module);
  bind_tiles(module);
  bind_rows(module);
  nb::class_<GemmTile>(module, "GemmTile")
      .def_static("for_each",
                  [](const Argument& a, const Argument& weight, const nb::callable& epilogue,
                     int columns, bool fast_accum) {
                    gemm(a, weight, [&](const GemmTile& tile) { epilogue(lent(tile)); },
                         {columns, fast_accum});
                  })
      .def("coord", [](const GemmTile& tile) { return tile.sums.coord(); })
      .def("sums", [](const GemmTile& tile) { return values_of(tile.sums.registers()); })
      .def("load", [](const GemmTile& tile,
                      const Argument& from) { return values_of(tile.load(from).registers()); })
      .def("store", [](const GemmTile& tile, const Argument& to, const Values& values) {
        tile.store(to, tile_of(tile.sums.coord(), values));
      });
  module.def("attend", attend, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace quark::python
