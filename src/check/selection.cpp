// `x[mask] = f(y[mask], ...)`. No tensor of the selected elements is ever made: where `f` works one element
// at a time, it runs on all of them, and the mask then chooses.
#include <algorithm>

#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/promote.h"
#include "types/overloaded.h"

namespace nybble::check {
namespace {

using syntax::Expr;
using syntax::Operator;

/// Functions of the library's that take each element alone, and that no element can make fail.
constexpr std::string_view elementwise_functions[] = {
    "_python_abs", "abs",        "absolute",   "astype", "ceil",   "clip",  "copysign",  "cos",
    "erf",         "exp",        "exp2",       "expm1",  "floor",  "gelu",  "hypot",     "isfinite",
    "isinf",       "isnan",      "log",        "log10",  "log1p",  "log2",  "logaddexp", "maximum",
    "minimum",     "nan_to_num", "reciprocal", "relu",   "rint",   "round", "rsqrt",     "sigmoid",
    "sign",        "silu",       "sin",        "sqrt",   "square", "tanh",  "trunc",     "where"};

bool is_elementwise(const Value& callee) {
  if (const auto* method = callee.as<Method>())
    return is_elementwise(method->function_and_receiver->items[0]);
  const auto* closure = callee.as<Closure>();
  return callee.is<DType>() || (closure != nullptr && closure->scope->is_library &&
                                std::ranges::count(elementwise_functions, closure->function->name) > 0);
}

bool is_elementwise(Operator op) { return op <= Operator::GreaterEqual && op != Operator::MatMul; }

/// Whether they differ only in spaces, parentheses and the spelling of numbers. Either may be null.
bool are_alike(const syntax::Tree& tree, const Expr* first, const Expr* second) {
  if (first == nullptr || second == nullptr) return first == second;
  const auto alike = [&](const Expr* a, const Expr* b) { return are_alike(tree, a, b); };
  const auto arguments_alike = [&](const syntax::Argument& a, const syntax::Argument& b) {
    return a.keyword == b.keyword && alike(a.value, b.value);
  };
  const Overloaded compare{
      [](const syntax::Name& a, const syntax::Name& b) { return a.text == b.text; },
      [](const syntax::IntegerLiteral& a, const syntax::IntegerLiteral& b) { return a.value == b.value; },
      [](const syntax::FloatLiteral& a, const syntax::FloatLiteral& b) {
        return a.value == b.value && a.is_imaginary == b.is_imaginary;
      },
      [&](const syntax::Sequence& a, const syntax::Sequence& b) {
        return a.is_list == b.is_list && std::ranges::equal(a.items, b.items, alike);
      },
      [&](const syntax::Unary& a, const syntax::Unary& b) {
        return a.op == b.op && alike(a.operand, b.operand);
      },
      [&](const syntax::Binary& a, const syntax::Binary& b) {
        return a.op == b.op && alike(a.left, b.left) && alike(a.right, b.right);
      },
      [&](const syntax::Call& a, const syntax::Call& b) {
        return alike(a.callee, b.callee) && std::ranges::equal(a.arguments, b.arguments, arguments_alike);
      },
      [&](const syntax::Attribute& a, const syntax::Attribute& b) {
        return a.name == b.name && alike(a.object, b.object);
      },
      [&](const syntax::Subscript& a, const syntax::Subscript& b) {
        return alike(a.object, b.object) && alike(a.index, b.index);
      },
      [&](const syntax::Slice& a, const syntax::Slice& b) {
        return alike(a.start, b.start) && alike(a.stop, b.stop) && alike(a.step, b.step);
      },
      [&](const auto&, const auto&) { return tree.text(first->range) == tree.text(second->range); }};
  return std::visit(
      [&]<class Node>(const Node& node) {
        return second->as<Node>() != nullptr && compare(node, *second->as<Node>());
      },
      first->node);
}

/// Whether, through operators and calls, it has a subscript that is written as `index` is.
bool selects(const syntax::Tree& tree, const Expr& expr, const Expr& index) {
  const auto has = [&](const Expr* part) { return selects(tree, *part, index); };
  if (const auto* part = expr.as<syntax::Subscript>()) return are_alike(tree, part->index, &index);
  if (const auto* node = expr.as<syntax::Unary>()) return node->op != Operator::Not && has(node->operand);
  if (const auto* node = expr.as<syntax::Binary>())
    return is_elementwise(node->op) && (has(node->left) || has(node->right));
  const auto* call = expr.as<syntax::Call>();
  if (call == nullptr) return false;
  const auto* method = call->callee->as<syntax::Attribute>();
  return (method != nullptr && has(method->object)) ||
         std::ranges::any_of(call->arguments, has, &syntax::Argument::value);
}

}  // namespace

struct Evaluator::Selection {
  const Expr& index;
  MaskedPart part;
  size_t rank;  // Of the tensor that is assigned to.
};

bool Evaluator::assign_selected(const syntax::Assign& node) {
  const auto* target = node.targets.size() == 1 ? node.targets[0]->as<syntax::Subscript>() : nullptr;
  if (target == nullptr || !selects(*frame_->closure.scope->tree, *node.value, *target->index)) return false;
  const Builder::Checkpoint checkpoint = context.builder.checkpoint();
  const Value whole = evaluate(*target->object);
  const auto* tensor = whole.as<Tensor>();
  const Value index = tensor != nullptr ? evaluate_index(whole, *target->index) : None{};
  point_at(node.targets[0]->range);
  const auto part = tensor != nullptr ? masked_part(context, *tensor, index) : std::nullopt;
  if (!part) {
    context.builder.roll_back(checkpoint);
    return false;
  }
  const Value value = evaluate_selected(*node.value, {*target->index, *part, context.shape(*tensor).size()});
  point_at(node.targets[0]->range);
  assign(*target->object, update_masked(context, *tensor, *part, value), true);
  return true;
}

/// What cannot be followed is evaluated as usual, which refuses its masks.
Value Evaluator::evaluate_selected(const Expr& expr, const Selection& selection) {
  const syntax::Tree& tree = *frame_->closure.scope->tree;
  const auto as_usual = [&] { return spread(context, selection.part, evaluate(expr)); };
  if (!selects(tree, expr, selection.index)) return as_usual();
  const Step step(*this);
  const auto operand = [&](const Expr* part) { return evaluate_selected(*part, selection); };

  if (const auto* node = expr.as<syntax::Subscript>()) {
    const Value object = evaluate(*node->object);
    if (!object.is<Tensor>() || shape_of(context, object).size() != selection.rank) return as_usual();
    point_at(expr.range);
    return element(object, selection.part.index);
  }
  if (const auto* node = expr.as<syntax::Unary>()) {
    const Value value = operand(node->operand);
    point_at(expr.range);
    return unary(node->op, value);
  }
  if (const auto* node = expr.as<syntax::Binary>()) {
    const Value left = operand(node->left);
    Value right = operand(node->right);
    point_at(expr.range);
    // A zero divisor or a negative exponent is no fault where the mask leaves it out.
    const bool may_fault =
        node->op == Operator::FloorDiv || node->op == Operator::Mod || node->op == Operator::Pow;
    if (may_fault && !shape_of(context, right).empty() && element_of(context, right).dtype.is_integer()) {
      const Value choices[] = {selection.part.mask, right, Integer{1}};
      right = select(context, choices);
    }
    return binary_as_written(*node, left, right);
  }

  const syntax::Call& node = *expr.as<syntax::Call>();
  const auto* method = node.callee->as<syntax::Attribute>();
  const Value callee = method != nullptr && selects(tree, *method->object, selection.index)
                           ? attribute(operand(method->object), method->name)
                           : evaluate(*node.callee);
  if (!is_elementwise(callee)) return as_usual();
  Arguments arguments;
  for (const auto& [keyword, value] : node.arguments) arguments.push_back({keyword, operand(value)});
  point_at(expr.range);
  return call(callee, std::move(arguments));
}

}  // namespace nybble::check
