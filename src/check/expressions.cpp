#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/evaluator.h"

namespace nybble::check {
namespace {

/// Finds `Reporter::integer_operand`.
class IntegerOperand {
 public:
  IntegerOperand(const Context& context, const Scope& scope) : context_(context), scope_(scope) {}

  void add(const syntax::Expr& expr, const Value& value) {
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr || tensor->is_weak || !context_.dtype(*tensor).is_integer()) return;
    text_ = scope_.tree->text(expr.range);
    count_ += expr.as<syntax::Starred>() != nullptr ? 2 : 1;
  }

  /// The library keeps that of the user's call.
  std::string_view text() const {
    constexpr size_t longest_shown = 60;
    if (scope_.is_library) return context_.reporter.integer_operand;
    const bool is_short =
        text_.size() <= longest_shown && text_.find_first_of("\r\n") == std::string_view::npos;
    return count_ == 1 && is_short ? text_ : "";
  }

 private:
  const Context& context_;
  const Scope& scope_;
  std::string_view text_;
  int count_ = 0;
};

}  // namespace

Evaluator::Step::Step(Evaluator& evaluator) : evaluator_(evaluator) {
  if (++evaluator.steps_ > max_steps) {
    evaluator.context.fail(ErrorCode::Limit, fmt::format("checking this takes more than {} steps", max_steps),
                           "do less at compile time");
  }
  if (evaluator.depth_ == max_evaluation_depth) {
    evaluator.context.fail(
        ErrorCode::Limit,
        fmt::format("expressions, blocks and calls nest more than {} deep", max_evaluation_depth),
        "split this into several statements");
  }
  ++evaluator.depth_;
}

Value Evaluator::evaluate(const syntax::Expr& expr) {
  const Step step(*this);
  Value value = evaluate_node(expr);
  if (context.is_definition && value.is<Boxed>()) return refreshed(context, value);
  if (value.is<TuplePtr>() && expr.as<syntax::Name>() == nullptr)
    count_copies(value.as_tuple()->items.size());
  if (const auto* text = value.as<std::string>()) count_copies(text->size() / 8);
  return value;
}

Value Evaluator::evaluate_node(const syntax::Expr& expr) {
  // Each case evaluates its operands first, and then points back at itself.
  const auto here = [&] { point_at(expr.range); };
  here();
  return std::visit(
      Overloaded{
          [&](const syntax::Name& name) { return read(name); },
          [](syntax::Singleton singleton) -> Value {
            if (singleton == syntax::Singleton::None) return None{};
            if (singleton == syntax::Singleton::Ellipsis) return Ellipsis{};
            return singleton == syntax::Singleton::True;
          },
          [](const syntax::IntegerLiteral& number) -> Value { return number.value; },
          [](const syntax::FloatLiteral& number) -> Value {
            return number.is_imaginary ? Value(std::complex<double>(0, number.value)) : Value(number.value);
          },
          [](const syntax::StringLiteral& text) -> Value { return std::string(text.value); },
          [&](const syntax::FormatString& format) {
            Value text = std::string();
            for (const syntax::Expr* part : format.parts) {
              const Value value = evaluate(*part);
              text =
                  binary(syntax::Operator::Add, text, value.is<std::string>() ? value : context.show(value));
            }
            return text;
          },
          [&](const syntax::Sequence& sequence) -> Value {
            std::vector<Value> items;
            for (const syntax::Expr* item : sequence.items) append_item(*item, items);
            return sequence.is_list ? tuple_of(std::move(items)) : written_tuple(std::move(items));
          },
          [&](const syntax::Starred&) -> Value {
            context.fail(ErrorCode::Syntax, "`*` cannot unpack here", "use it inside a tuple or a call");
          },
          [&](const syntax::Unary& node) {
            const Value operand =
                node.op == syntax::Operator::Not ? evaluate_truth(*node.operand) : evaluate(*node.operand);
            here();
            return unary(node.op, operand);
          },
          [&](const syntax::Binary& node) {
            const Value left = evaluate(*node.left);
            const Value right = evaluate(*node.right);
            here();
            return binary_as_written(node, left, right);
          },
          [&](const syntax::Logical& node) { return evaluate_logical(node, expr.range, false); },
          [&](const syntax::Conditional& node) {
            return branch(
                evaluate_truth(*node.condition), expr.range, [&] { return evaluate(*node.if_true); },
                [&] { return evaluate(*node.if_false); });
          },
          [&](const syntax::Lambda& lambda) { return make_closure(*lambda.function); },
          [&](const syntax::Call&) { return evaluate_call(expr); },
          [&](const syntax::Attribute& node) {
            const Value object = evaluate(*node.object);
            here();
            return attribute(object, node.name);
          },
          [&](const syntax::Subscript& node) {
            const Value object = evaluate(*node.object);
            const Value index = evaluate_index(object, *node.index);
            here();
            // In `List[tuple[A, B]]` the tuple is one argument, which only the syntax tells.
            const bool is_one_tuple = index.is<TuplePtr>() && !node.index->as<syntax::Sequence>();
            std::optional<Value> type = is_one_tuple ? index_type(object, {&index, 1}) : std::nullopt;
            return type ? std::move(*type) : element(object, index);
          },
          [&](const syntax::Slice& slice) -> Value {
            const auto bound = [&](const syntax::Expr* given) {
              return given != nullptr ? evaluate(*given) : None{};
            };
            return Stride{false, tuple_of({bound(slice.start), bound(slice.stop), bound(slice.step)})};
          },
          [&](const syntax::Comprehension& node) -> Value {
            std::vector<Value> items;
            comprehend(node, 0, items);
            return tuple_of(std::move(items));
          }},
      expr.node);
}

Value Evaluator::evaluate_call(const syntax::Expr& expr) {
  const syntax::Call& node = *expr.as<syntax::Call>();
  const Value callee = evaluate(*node.callee);
  Arguments arguments;
  IntegerOperand integer(context, *frame_->closure.scope);
  std::vector<Value> items;
  for (const auto& [keyword, value] : node.arguments) {
    append_item(*value, items);
    for (Value& item : items) {
      integer.add(*value, item);
      arguments.push_back({keyword, std::move(item)});
    }
    items.clear();
    check_tuple_size(arguments.size());
  }
  point_at(expr.range);
  const Override on_path(context.typing.path, context.typing.site(reinterpret_cast<uintptr_t>(&expr)));
  const Override shown(context.reporter.integer_operand, integer.text());
  return call(callee, std::move(arguments));
}

/// A list is a tuple here, so `x[[0, 2]]` would be one element where NumPy takes two rows.
Value Evaluator::evaluate_index(const Value& object, const syntax::Expr& index) {
  Value value = evaluate(index);
  const Scope& scope = *frame_->closure.scope;
  if (!object.is<Tensor>() || !value.is<TuplePtr>() || scope.is_library || scope.is_saved) return value;
  const TupleData& items = *value.as_tuple();
  const auto is_position = [&](const Value& item) {
    return item.is<TuplePtr>() || (item.is_numeric() && shape_of(context, item).empty());
  };
  if (items.may_be_list && items.record == nullptr && std::ranges::all_of(items.items, is_position)) {
    point_at(index.range);
    context.fail(ErrorCode::Unsupported, "a whole subscript that may be a list is ambiguous",
                 fmt::format("write `[{0}, ...]` for several items of the first axis, or `[tuple({0})]` for "
                             "a position on each axis",
                             scope.tree->text(index.range)));
  }
  return value;
}

Value Evaluator::binary_as_written(const syntax::Binary& node, const Value& left, const Value& right) {
  IntegerOperand integer(context, *frame_->closure.scope);
  integer.add(*node.left, left);
  integer.add(*node.right, right);
  const Override shown(context.reporter.integer_operand, integer.text());
  return binary(node.op, left, right);
}

Value Evaluator::evaluate_truth(const syntax::Expr& expr) {
  const Step step(*this);
  if (const auto* logical = expr.as<syntax::Logical>()) return evaluate_logical(*logical, expr.range, true);
  const Value value = evaluate(expr);
  point_at(expr.range);
  return context.truth(value);
}

Value Evaluator::evaluate_logical(const syntax::Logical& node, syntax::Range range, bool wants_truth) {
  const auto operand = [&](const syntax::Expr& expr) {
    return wants_truth ? evaluate_truth(expr) : evaluate(expr);
  };
  const Value left = operand(*node.left);
  point_at(node.left->range);
  const Value truth = context.truth(left);
  const std::function<Value()> stop = [&] { return same(left, truth) ? Value(!node.is_and) : left; };
  const std::function<Value()> go_on = [&] { return operand(*node.right); };
  return node.is_and ? branch(truth, range, go_on, stop) : branch(truth, range, stop, go_on);
}

void Evaluator::append_item(const syntax::Expr& item, std::vector<Value>& items) {
  const auto* starred = item.as<syntax::Starred>();
  if (starred == nullptr) return items.push_back(evaluate(item));
  for (Value& each : items_of(evaluate(*starred->value))) items.push_back(std::move(each));
  check_tuple_size(items.size());
}

void Evaluator::comprehend(const syntax::Comprehension& node, size_t clause, std::vector<Value>& items) {
  const Step step(*this);
  check_tuple_size(items.size());
  if (clause == node.clauses.size()) return items.push_back(evaluate(*node.element));
  const auto& [target, source] = node.clauses[clause];
  if (target == nullptr) {
    if (*context.constant(evaluate_truth(*source), "a comprehension's filter").as<bool>()) {
      comprehend(node, clause + 1, items);
    }
    return;
  }
  const Value iterable = evaluate(*source);
  point_at(source->range);
  for (Value& item : items_of(iterable)) {
    assign(*target, std::move(item));
    comprehend(node, clause + 1, items);
  }
}

Value Evaluator::make_closure(const syntax::Function& function) {
  if (!function.decorators.empty()) {
    point_at(function.decorators[0]->range);
    context.fail(ErrorCode::Unsupported,
                 "a decorator on a local function is outside nybble's subset of Python", "remove it");
  }
  std::vector<Value> defaults;
  for (const syntax::Parameter& parameter : function.parameters) {
    defaults.push_back(parameter.default_value != nullptr ? evaluate(*parameter.default_value) : Unbound{});
  }
  frame_->is_captured = true;
  return Closure{frame_->closure.scope, &function, frame_, tuple_of(std::move(defaults))};
}

}  // namespace nybble::check
