#include <fmt/format.h>

#include <array>

#include "formats/scalar.h"
#include "ir/tile.h"

namespace nybble::tile {
namespace {

constexpr std::array op_names = {
    "constant", "parameter", "table",     "task",       "map",    "cast",  "convert", "bitcast", "shuffle",
    "lookup",   "add_pairs", "add_quads", "add_halves", "narrow", "any",   "offset",  "place",   "shared",
    "permute",  "read",      "local",     "gather",     "load",   "store", "stream",  "fence",   "barrier",
    "prefetch", "call",      "exchange",  "meet",       "for",    "while", "if",      "return"};
static_assert(op_names.size() == static_cast<size_t>(Op::Return) + 1);

bool has_result(Op op) { return op <= Op::Load || op == Op::Call || op == Op::Exchange || op == Op::For; }

std::string type_text(Type type) {
  if (type.lanes == 1) return std::string(type.dtype.name());
  return fmt::format("{}x{}", type.dtype.name(), type.lanes);
}

std::string operand_text(const Function& function, Id id) {
  const Instruction& instruction = function[id];
  if (instruction.op != Op::Constant) return fmt::format("%{}", static_cast<uint32_t>(id));
  std::vector<std::string> lanes;
  lanes.reserve(instruction.numbers.size());
  for (int64_t code : instruction.numbers) {
    lanes.push_back(code_to_string(code, instruction.type.dtype == handle ? u64 : instruction.type.dtype));
  }
  return lanes.size() == 1 ? lanes[0] : fmt::format("<{}>", fmt::join(lanes, " "));
}

void print_block(const Function& function, const Block& block, size_t depth, std::string& text) {
  for (Id id : block) {
    const Instruction& instruction = function[id];
    text.append(2 * depth, ' ');
    if (has_result(instruction.op)) {
      text += fmt::format("{}: {} = ", operand_text(function, id), type_text(instruction.type));
    }
    text += instruction.op == Op::Map ? row_of(instruction.primitive).name
                                      : op_names[static_cast<size_t>(instruction.op)];
    for (Id operand : instruction.operands) text += " " + operand_text(function, operand);
    if (!instruction.numbers.empty()) text += fmt::format(" [{}]", fmt::join(instruction.numbers, " "));
    if (instruction.op == Op::Cast) text += fmt::format(" {}", name_of(instruction.mode.rounding));
    if (instruction.mode.saturate) text += " saturate";
    text += '\n';
    for (size_t i = 0; i < instruction.blocks.size(); ++i) {
      if (instruction.blocks[i].empty()) continue;
      if (i > 0) text += std::string(2 * depth, ' ') + (instruction.op == Op::If ? "else\n" : "do\n");
      print_block(function, instruction.blocks[i], depth + 1, text);
    }
  }
}

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  for (const Function& function : program.functions) {
    text += fmt::format("function {}\n", function.name);
    print_block(function, function.body, 1, text);
  }
  return text;
}

}  // namespace nybble::tile
