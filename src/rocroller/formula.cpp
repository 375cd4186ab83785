// An expression as a formula in the manner of C.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <unordered_map>

#include "formats/scalar.h"
#include "formats/text.h"
#include "nybble/error.h"
#include "rocroller/ops.h"
#include "rocroller/types.h"
#include "serial/document.h"

namespace nybble::rocroller {
namespace {

constexpr int atom = 12;
constexpr int conditional = 1;

struct Term {
  std::string text;
  int precedence = atom;
};

std::string shown_name(const std::string& name) {
  const std::string escaped = serial::quote(name);
  return !name.empty() && escaped.size() == name.size() + 2 ? name : escaped;
}

Term literal_term(const Literal& literal, F8Mode mode) {
  const VariableType type = literal.type;
  if (type.is_pointer() || type == DataType::Raw32) {
    return {fmt::format("{}({:#x})", type.to_string(),
                        fmt::join(std::span(literal.words).first(type.element_count()), ", "))};
  }
  if (type == DataType::Bool) return {literal.bits() != 0 ? "true" : "false"};
  const DType dtype = type.dtype(mode);
  std::string text = code_to_string(literal.bits(), dtype);
  if (dtype.is_integer()) {
    text += fmt::format("{}{}", dtype.is_signed_integer() ? "" : "u", dtype.bits() == 64 ? "ll" : "");
  } else if (dtype.bits() >= 32 && std::isfinite(to_double(literal.bits(), dtype))) {
    text = text::as_float(text) + (dtype == f32 ? "f" : "");
  } else {
    text = fmt::format("{}({})", type.to_string(), text);
  }
  return {text, text.starts_with('-') ? row_of(Op::Negate).precedence : atom};
}

/// Few remember how C ranks its shifts and bit operators, so they keep their brackets.
std::string beside(Op op, const Term& operand, bool is_left) {
  const int precedence = row_of(op).precedence;
  const bool is_arithmetic = op <= Op::Modulo;
  const bool is_bitwise = op >= Op::ShiftL && op <= Op::BitwiseXor;
  bool is_bare = operand.precedence > precedence;
  if (is_bitwise) is_bare = operand.precedence >= row_of(Op::Negate).precedence;
  if (operand.precedence == precedence)
    is_bare = is_left && (is_arithmetic || (precedence < 7 && !is_comparison(op)));
  return is_bare ? operand.text : "(" + operand.text + ")";
}

Term infix(Op op, const Term& left, const Term& right) {
  return {fmt::format("{} {} {}", beside(op, left, true), row_of(op).symbol, beside(op, right, false)),
          row_of(op).precedence};
}

class Printer {
 public:
  Printer(const Expression& root, F8Mode mode) : root_(root), mode_(mode) {
    for (const Input& input : inputs_of(root)) names_.emplace(input.leaf, input.name);
    for (const Expression& node : root.walk()) {
      for (const Expression& operand : node.operands()) uses_[operand.identity()]++;
    }
  }

  std::string print() {
    const std::string text = term(root_).text;
    return definitions_.empty() ? text : fmt::format("{} where {}", text, fmt::join(definitions_, "; "));
  }

 private:
  /// What is shared, and a kernel argument that computes something, is named and written once.
  Term term(const Expression& node) {
    if (!node) return {"null"};
    if (const auto* argument = node.as<CommandArgument>()) return {shown_name(argument->name)};
    if (const auto found = names_.find(node); found != names_.end()) return {found->second};
    if (const auto* literal = node.as<Literal>()) return literal_term(*literal, mode_);

    std::vector<Term> operands;
    for (const Expression& operand : node.operands()) operands.push_back(term(operand));
    const auto* argument = node.as<KernelArgument>();
    Term whole = compose(node, operands);
    const bool is_named = argument != nullptr ? node.identity() != root_.identity() &&
                                                    whole.text.find_first_of(" (") != std::string::npos
                                              : uses_[node.identity()] > 1;
    if (!is_named) return whole;
    const std::string name =
        argument != nullptr ? shown_name(argument->name) : fmt::format("${}", ++shared_count_);
    definitions_.push_back(name + " = " + whole.text);
    return {names_[node] = name};
  }

  static Term call(std::string_view name, const std::vector<Term>& operands, std::string_view more = {}) {
    std::string text;
    for (const Term& operand : operands) text += (text.empty() ? "" : ", ") + operand.text;
    return {fmt::format("{}({}{})", name, text, more)};
  }

  static Term compose(const Expression& node, const std::vector<Term>& in) {
    const Op op = node.op();
    const OpRow& row = row_of(op);
    if (!row.symbol.empty()) {
      if (in.size() == 2) return infix(op, in[0], in[1]);
      return {std::string(row.symbol) + beside(op, in[0], false), row.precedence};
    }
    if (const auto* field = node.as<BitFieldExtract>()) {
      return call(fmt::format("{}<{}>", row.tag, name_of(field->type)), in,
                  fmt::format(", offset={}, width={}", field->offset, field->width));
    }
    if (const auto* field = node.as<BitfieldCombine>()) {
      return call(row.tag, in,
                  fmt::format(", srcOffset={}, dstOffset={}, width={}{}{}", field->source_offset,
                              field->destination_offset, field->width,
                              field->source_is_zero == true ? ", srcIsZero" : "",
                              field->destination_is_zero == true ? ", dstIsZero" : ""));
    }
    if (const auto* target = node.as<Target>()) {
      const std::string type = target->type.to_string();
      return call(op == Op::Convert ? type : fmt::format("{}<{}>", row.tag, type), in);
    }
    const auto branch = [&](size_t i) {
      return in[i].precedence > conditional ? in[i].text : "(" + in[i].text + ")";
    };
    switch (op) {
      case Op::KernelArgument: return in[0];
      case Op::AddShiftL: return infix(Op::ShiftL, infix(Op::Add, in[0], in[1]), in[2]);
      case Op::ShiftLAdd: return infix(Op::Add, infix(Op::ShiftL, in[0], in[1]), in[2]);
      case Op::MultiplyAdd: return infix(Op::Add, infix(Op::Multiply, in[0], in[1]), in[2]);
      case Op::Conditional:
        return {fmt::format("{} ? {} : {}", branch(0), branch(1), branch(2)), conditional};
      default: return call(row.tag, in);
    }
  }

  const Expression& root_;
  F8Mode mode_;
  std::unordered_map<Expression, std::string> names_;
  std::unordered_map<const void*, int> uses_;
  std::vector<std::string> definitions_;
  int shared_count_ = 0;
};

}  // namespace

std::string to_formula(const Expression& expression, F8Mode mode) {
  return Printer(expression, mode).print();
}

void refuse(const Expression& node, std::string_view cause) {
  constexpr size_t longest = 160;
  const std::string formula = to_formula(node);
  throw CompileError(fmt::format("{}: {}, in {}{}", name_of(node.op()), cause, formula.substr(0, longest),
                                 formula.size() > longest ? "..." : ""));
}

}  // namespace nybble::rocroller
