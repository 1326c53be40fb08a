// Runs the integer part of PTX from its text, so that lowering is checked without a GPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace quark::test {

class IntegerPtx {
 public:
  /// By the parameter's name.
  using Memory = std::map<std::string, std::vector<int32_t>*>;

  explicit IntegerPtx(const std::string& module) {
    std::string body = module.substr(module.find("{\n") + 2);
    std::erase_if(body, [](char c) { return c == ',' || c == ';' || c == '[' || c == ']'; });
    std::istringstream lines(body);
    for (std::string line; std::getline(lines, line);) parse(line);
  }

  void run_thread(int block, int thread, const Memory& memory) {
    value("%ctaid.x") = block;
    value("%tid.x") = thread;
    for (size_t next = 0; code_.at(next).name != "ret";) {
      const Instruction& instruction = code_[next++];
      if (instruction.guard != nullptr && (*instruction.guard != 0) == instruction.negated)
        continue;
      if (instruction.name == "bra") {
        next = instruction.read(0);
      } else if (instruction.name == "ld.param") {
        const auto found = memory.find(instruction.symbol.substr(0, instruction.symbol.rfind('_')));
        *instruction.operands[0] = std::distance(memory.begin(), found) * kSpacing + kSpacing;
      } else if (instruction.name == "ld.global") {
        *instruction.operands[0] = word(memory, instruction.read(1) + instruction.displacement);
      } else if (instruction.name == "st.global") {
        word(memory, instruction.read(0) + instruction.displacement) =
            static_cast<int32_t>(instruction.read(1));
      } else {
        const int64_t result = compute(instruction);
        const bool is_wide = instruction.type.ends_with("64") || instruction.name == "mul.wide" ||
                             instruction.name == "cvt.s64";
        *instruction.operands[0] = is_wide ? result : static_cast<int32_t>(result);
      }
    }
  }

 private:
  static constexpr int64_t kSpacing = int64_t{1} << 40;

  struct Instruction {
    std::string name;  // As "mul.hi".
    std::string type;  // As "u32".
    std::string symbol;
    std::vector<int64_t*> operands;
    int64_t displacement = 0;
    const int64_t* guard = nullptr;
    bool negated = false;

    int64_t read(size_t i) const {
      const int64_t bits = i < operands.size() ? *operands[i] : 0;
      return type == "u32" ? static_cast<uint32_t>(bits) : bits;
    }
  };

  /// Registers, labels and immediates alike.
  int64_t& value(const std::string& name) {
    const bool is_number = name.find_first_not_of("-0123456789") == std::string::npos;
    return values_.try_emplace(name, is_number ? std::stoll(name) : 0).first->second;
  }

  void parse(const std::string& line) {
    std::istringstream words(line);
    std::string word;
    if (!(words >> word) || word[0] == '.' || word[0] == '}') return;
    if (word.ends_with(':')) {
      value(word.substr(0, word.size() - 1)) = std::ssize(code_);
      return;
    }
    Instruction& instruction = code_.emplace_back();
    if (word[0] == '@') {
      instruction.negated = word[1] == '!';
      instruction.guard = &value(word.substr(word.find('%')));
      words >> word;
    }
    instruction.name = word.substr(0, word.rfind('.'));
    instruction.type = word.substr(word.rfind('.') + 1);
    while (words >> word) {
      const size_t plus = word.find('+');
      if (plus != std::string::npos) instruction.displacement = std::stoll(word.substr(plus + 1));
      instruction.operands.push_back(&value(word.substr(0, plus)));
      instruction.symbol = word;
    }
  }

  static int32_t& word(const Memory& memory, int64_t address) {
    const int64_t index = address / kSpacing - 1;
    if (index < 0 || index >= std::ssize(memory)) throw std::out_of_range("a wild address");
    return std::next(memory.begin(), index)->second->at(address % kSpacing / 4);
  }

  static int64_t compute(const Instruction& instruction) {
    const std::string_view name = instruction.name;
    const int64_t a = instruction.read(1);
    const int64_t b = instruction.read(2);
    const auto product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    if (name == "mov" || name == "cvt.s64") return a;
    if (name == "add") return a + b;
    if (name == "sub") return a - b;
    if (name == "mul.lo" || name == "mul.wide") return static_cast<int64_t>(product);
    if (name == "mul.hi") return static_cast<int64_t>(product >> 32);
    if (name == "mad.lo") return static_cast<int64_t>(product) + instruction.read(3);
    if (name == "div") return a / b;
    if (name == "rem") return a % b;
    if (name == "min") return std::min(a, b);
    if (name == "max") return std::max(a, b);
    if (name == "and") return a & b;
    if (name == "or") return a | b;
    if (name == "xor") return a ^ b;
    if (name == "shl") return a << b;
    if (name == "shr") return a >> b;
    if (name == "selp") return instruction.read(3) != 0 ? a : b;
    if (name == "setp.eq") return a == b ? 1 : 0;
    if (name == "setp.ne") return a != b ? 1 : 0;
    if (name == "setp.lt") return a < b ? 1 : 0;
    if (name == "setp.le") return a <= b ? 1 : 0;
    throw std::invalid_argument("not an integer instruction: " + instruction.name);
  }

  std::map<std::string, int64_t> values_;
  std::vector<Instruction> code_;
};

}  // namespace quark::test
