#include "ir/type.h"

#include <array>

namespace quark::ir {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
};

constexpr std::array<TypeInfo, kTypeCount> kTypes = {{
    {"bool", 0},
    {"u8", 1},
    {"i8", 1},
    {"i32", 4},
    {"u32", 4},
    {"e4m3", 1},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f16x2", 4},
    {"bf16x2", 4},
    {"e4m3x4", 4},
    {"i8x4", 4},
    {"e5m2x4", 4},
    {"global", 0},
    {"shared", 0},
    {"tensor_map", 0},
}};

}  // namespace

std::string_view name_of(Type type) { return kTypes[static_cast<size_t>(type)].name; }

int size_of(Type type) { return kTypes[static_cast<size_t>(type)].bytes; }

}  // namespace quark::ir
