// The inputs of an expression, and the type that rocRoller gives each node.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "nybble/error.h"
#include "rocroller/ops.h"
#include "rocroller/types.h"

namespace nybble::rocroller {
namespace {

using Register = RegisterType;

constexpr std::string_view reserved_words[] = {
    "False",    "None",   "True",   "and",  "as",     "assert",   "async",   "await", "break", "class",
    "continue", "def",    "del",    "elif", "else",   "except",   "finally", "for",   "from",  "global",
    "if",       "import", "in",     "is",   "lambda", "nonlocal", "not",     "ny",    "or",    "out",
    "pass",     "raise",  "return", "try",  "while",  "with",     "yield"};

/// The lowering's own names start with an underscore.
std::string identifier_of(std::string name) {
  for (char& letter : name) {
    if (static_cast<unsigned char>(letter) >= 0x80 || std::isalnum(letter) == 0) letter = '_';
  }
  const bool is_usable =
      !name.empty() && std::isalpha(name[0]) != 0 && std::ranges::count(reserved_words, name) == 0;
  return is_usable ? name : "arg_" + name;
}

void collect_inputs(const Expression& node, std::unordered_set<Expression>& leaves,
                    std::unordered_set<const void*>& seen, std::multimap<int64_t, Expression>& inputs) {
  if (!node || !seen.insert(node.identity()).second) return;
  if (!is_input(node)) {
    for (const Expression& operand : node.operands()) collect_inputs(operand, leaves, seen, inputs);
  } else if (leaves.insert(node).second) {
    const auto* argument = node.as<CommandArgument>();
    inputs.emplace(argument != nullptr ? argument->offset : INT64_MAX, node);
  }
}

ResultType promote(ResultType left, ResultType right) {
  return {promote(left.register_type, right.register_type), promote(left.type, right.type)};
}

/// A GPU compares only like with like, and a literal can become anything.
void require_alike(ResultType left, ResultType right) {
  if (left.register_type == Register::Literal || right.register_type == Register::Literal) return;
  if (left.type == right.type) return;
  throw CompileError(fmt::format("rocRoller needs registers of one type here, not {} and {}",
                                 left.type.to_string(), right.type.to_string()));
}

ResultType type_of_comparison(ResultType left, ResultType right, int wavefront_size) {
  require_alike(left, right);
  const Register place = promote(left.register_type, right.register_type);
  if ((left.type != right.type || !left.type.is_pointer()) &&
      promote(left.type, right.type) == DataType::None) {
    return {place, DataType::None};
  }
  if (place == Register::Literal || place == Register::SGPR) return {place, DataType::Bool};
  if (place != Register::VGPR)
    throw CompileError(fmt::format("rocRoller cannot compare in {}", name_of(place)));
  if (wavefront_size == 0) return {Register::SGPR, DataType::None};
  return {Register::SGPR, wavefront_size == 32 ? DataType::Bool32 : DataType::Bool64};
}

ResultType require_truth(ResultType type) {
  if ((type.register_type == Register::Literal && type.type == DataType::Bool) ||
      (type.register_type == Register::SGPR && (type.type == DataType::Bool || is_mask(type.type)))) {
    return type;
  }
  throw CompileError(fmt::format("logic takes a Bool or a mask, as a literal or in an SGPR, not {} {}",
                                 name_of(type.register_type), type.type.to_string()));
}

ResultType type_of_logic(ResultType left, ResultType right) {
  const bool is_mask_with_bool = (is_mask(left.type) && right.type == DataType::Bool) ||
                                 (is_mask(right.type) && left.type == DataType::Bool);
  if (!is_mask_with_bool) require_alike(left, right);
  return require_truth(promote(left, right));
}

ResultType type_of_conditional(std::span<const ResultType> operands) {
  if (operands[1].type != operands[2].type) {
    throw CompileError(fmt::format("the branches have the types {} and {}, which must be the same",
                                   operands[1].type.to_string(), operands[2].type.to_string()));
  }
  const bool is_per_lane = is_mask(operands[0].type) ||
                           std::ranges::count(operands, Register::VGPR, &ResultType::register_type) > 0;
  return {is_per_lane ? Register::VGPR : Register::SGPR, operands[1].type};
}

ResultType type_of_concatenation(VariableType target, std::span<const ResultType> operands) {
  const auto words_of = [](VariableType type) { return (type.bytes() + 3) / 4; };
  Register place = Register::Literal;
  int64_t words = 0;
  for (const ResultType& operand : operands) {
    if (operand.register_type > Register::VGPR) {
      throw CompileError(fmt::format("rocRoller cannot concatenate in {}", name_of(operand.register_type)));
    }
    place = promote(place, operand.register_type);
    words += words_of(operand.type);
  }
  if (words != words_of(target)) {
    throw CompileError(fmt::format("the operands have {} words, but {} has {}", words, target.to_string(),
                                   words_of(target)));
  }
  return {place, target};
}

ResultType apply_rules(const Expression& node, std::span<const ResultType> in, int wavefront_size) {
  const auto place = [&] { return promote(in[0].register_type, in[1].register_type); };
  switch (node.op()) {
    case Op::Subtract:
      if (in[0].type.is_pointer() && in[0].type == in[1].type) return {place(), DataType::Int64};
      [[fallthrough]];
    case Op::Add:
    case Op::Multiply:
    case Op::MultiplyHigh:
    case Op::Divide:
    case Op::Modulo:
    case Op::BitwiseAnd:
    case Op::BitwiseOr:
    case Op::BitwiseXor:
    case Op::AddShiftL: return promote(in[0], in[1]);
    case Op::ShiftLAdd: return promote(in[0], in[2]);
    case Op::MultiplyAdd:
    case Op::MatrixMultiply:
    case Op::ScaledMatrixMultiply: return promote(promote(in[0], in[1]), in[2]);
    case Op::ShiftL:
    case Op::LogicalShiftR:
    case Op::ArithmeticShiftR: return {place(), in[0].type};
    case Op::BitfieldCombine: return {place(), in[1].type};
    case Op::GreaterThan:
    case Op::GreaterThanEqual:
    case Op::LessThan:
    case Op::LessThanEqual:
    case Op::Equal:
    case Op::NotEqual: return type_of_comparison(in[0], in[1], wavefront_size);
    case Op::LogicalAnd:
    case Op::LogicalOr: return type_of_logic(in[0], in[1]);
    case Op::LogicalNot:
      return in[0] == ResultType{Register::SGPR, DataType::Raw32} ? in[0] : require_truth(in[0]);
    case Op::Negate:
    case Op::BitwiseNegate:
    case Op::Exponential:
    case Op::Exponential2:
    case Op::RandomNumber:
    case Op::MagicMultiple: return in[0];
    case Op::MagicShifts: return {in[0].register_type, DataType::Int32};
    case Op::MagicShiftAndSign: return {in[0].register_type, DataType::UInt32};
    case Op::SRConvertFP8: return {in[0].register_type, DataType::FP8};
    case Op::SRConvertBF8: return {in[0].register_type, DataType::BF8};
    case Op::Convert:
    case Op::Reinterpret: return {in[0].register_type, node.as<Target>()->type};
    case Op::BitFieldExtract: return {in[0].register_type, node.as<BitFieldExtract>()->type};
    case Op::ToScalar: return {Register::SGPR, in[0].type};
    case Op::Conditional: return type_of_conditional(in);
    case Op::Concatenate: return type_of_concatenation(node.as<Target>()->type, in);
    case Op::Literal:
    case Op::RegisterValue: return {Register::Literal, node.as<Literal>()->type};
    case Op::KernelArgument: return {Register::SGPR, node.as<KernelArgument>()->type};
    case Op::CommandArgument:
    case Op::DataFlowTag:
    case Op::PositionalArgument:
    case Op::WaveTile: break;
  }
  throw InternalError("an input has no rule");
}

class Typer {
 public:
  Typer(const Expression& root, const Settings& settings) : wavefront_size_(settings.wavefront_size) {
    for (const Input& input : inputs_of(root, settings)) inputs_.emplace(input.leaf, input.type);
  }

  ResultType type_of(const Expression& node) {
    if (!node) return {Register::Count, DataType::Invalid};
    if (is_input(node)) return type_of_input(node, inputs_.at(node));
    if (const auto found = types_.find(node.identity()); found != types_.end()) return found->second;
    std::vector<ResultType> operands;
    if (node.op() != Op::KernelArgument) {
      for (const Expression& operand : node.operands()) operands.push_back(type_of(operand));
    }
    return types_.emplace(node.identity(), type_of_node(node, operands, wavefront_size_)).first->second;
  }

 private:
  int wavefront_size_;
  std::unordered_map<Expression, VariableType> inputs_;
  std::unordered_map<const void*, ResultType> types_;
};

}  // namespace

bool is_input(const Expression& node) {
  return node.op() == Op::CommandArgument || node.op() >= Op::DataFlowTag;
}

std::vector<Input> inputs_of(const Expression& expression, const Settings& settings) {
  std::unordered_set<Expression> leaves;
  std::unordered_set<const void*> seen;
  std::multimap<int64_t, Expression> by_offset;
  collect_inputs(expression, leaves, seen, by_offset);
  std::vector<Input> inputs;
  for (auto& [offset, leaf] : by_offset) inputs.push_back({.leaf = std::move(leaf)});

  std::unordered_map<std::string, int> uses;
  int tiles = 0;
  for (Input& input : inputs) {
    std::string name;
    if (const auto* argument = input.leaf.as<CommandArgument>()) {
      name = argument->name;
      input.type = argument->type;
    } else if (const auto* tag = input.leaf.as<DataFlowTag>()) {
      name = fmt::format("tag_{}", tag->tag);
      input.type = tag->type;
    } else if (const auto* positional = input.leaf.as<PositionalArgument>()) {
      name = fmt::format("slot_{}", positional->slot);
    } else {
      name = fmt::format("tile_{}", tiles++);
      if (const auto& vgpr = input.leaf.as<WaveTile>()->vgpr) input.type = vgpr->type;
    }
    input.name = name = identifier_of(std::move(name));
    while (!uses.emplace(input.name, 1).second) input.name = fmt::format("{}_{}", name, ++uses[name]);
    if (const auto given = settings.types.find(input.name);
        given != settings.types.end() && is_unknown(input.type)) {
      input.type = given->second;
    }
  }
  return inputs;
}

ResultType type_of_input(const Expression& leaf, VariableType type) {
  if (const auto* tag = leaf.as<DataFlowTag>()) return {tag->register_type, type};
  const auto* tile = leaf.as<WaveTile>();
  if (tile != nullptr && !tile->vgpr) {
    return is_unknown(type) ? ResultType{Register::Count, DataType::Invalid}
                            : ResultType{Register::VGPR, type};
  }
  if (leaf.op() == Op::PositionalArgument && is_unknown(type))
    refuse(leaf, "a positional argument has no type of its own");
  return {Register::Literal, type};
}

ResultType type_of_node(const Expression& node, std::span<const ResultType> operands, int wavefront_size) {
  try {
    return apply_rules(node, operands, wavefront_size);
  } catch (const CompileError& error) {
    refuse(node, error.what());
  }
}

ResultType result_type(const Expression& expression, const Settings& settings) {
  return Typer(expression, settings).type_of(expression);
}

}  // namespace nybble::rocroller
