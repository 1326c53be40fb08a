// The text of a kernel's body, and the names of its values.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/format.h"
#include "ir/kernel.h"

namespace quark::ptx {

/// "s32", "f32" and so on: the type as arithmetic sees it.
std::string_view arithmetic_suffix(ir::Type type);
/// "b32", "pred" and so on: the type of its register.
std::string_view register_suffix(ir::Type type);

class Writer {
 public:
  explicit Writer(const ir::Kernel& kernel);

  const ir::Target& target() const { return target_; }

  template <class... Args>
  void line(fmt::format_string<Args...> instruction, Args&&... args) {
    text_.append("  ").append(fmt::format(instruction, std::forward<Args>(args)...)).append(";\n");
  }
  std::string new_label();
  void place_label(const std::string& label);

  /// Constants, and pointers at a constant distance from another, need no instruction: they become
  /// immediates of the ops that use them. Returns whether `op` was one of these.
  bool absorb(const ir::Op& op);
  std::optional<uint32_t> constant(ir::Value value) const { return constants_[value.id]; }

  /// A pointer as a register and a distance in bytes.
  struct Displaced {
    ir::Value base;
    int64_t bytes = 0;
  };
  Displaced displaced(ir::Value pointer) const;

  /// A register with a shared pointer's place in its block's memory, in chunks of 16 bytes.
  std::string chunk_of(ir::Value pointer);
  /// Computes that beside the op that makes the pointer, which shortens the path to a `wgmma`.
  void note_chunk(const ir::Op& op);

  std::string temporary(ir::Type type);
  /// The register of a value that an instruction or a copy defines.
  std::string destination(ir::Value value);
  /// A register or an immediate.
  std::string source(ir::Value value);
  std::string source_register(ir::Value value);
  /// "[%rd1+16]"
  std::string address(ir::Value pointer);
  /// "@%p1 ", or nothing if the condition is always true.
  std::string guard(ir::Value condition);
  /// "{%f1, %f2}"
  std::string destinations(std::span<const ir::Value> values);
  std::string sources(std::span<const ir::Value> values);

  /// Copies all values at once, so `from` may name registers of `to`.
  void copy(std::span<const ir::Value> to, std::span<const ir::Value> from);

  /// The register declarations, and then the instructions.
  std::string finish() const;

 private:
  ir::Target target_;
  std::vector<int> registers_;
  std::vector<std::string> names_;
  std::vector<std::optional<uint32_t>> constants_;
  std::vector<std::optional<Displaced>> displacements_;
  std::vector<std::string> chunks_;
  std::array<int, 5> register_counts_{};
  int label_count_ = 0;
  std::string text_;
};

}  // namespace quark::ptx
