// Statements and branches. The graph has no jumps, so `return`, `break` and `continue` set the frame's exit
// truths, and what follows them runs under a branch on those.
#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/closures.h"
#include "check/data.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/merge.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

bool is_true(const Value& truth) { return truth.is<bool>() && *truth.as<bool>(); }

bool has_axes(const Context& context, const Value& value) {
  if (const TupleData* tuple = value.as_tuple())
    return std::ranges::any_of(tuple->items, [&](const Value& item) { return has_axes(context, item); });
  return value.is<Tensor>() && !context.shape(*value.as<Tensor>()).empty();
}

/// Null if the parameter has its default, or a `*` hides which argument it gets.
const syntax::Expr* argument_for(const syntax::Call& call, const syntax::Function& function,
                                 const syntax::Name& parameter) {
  const auto named = std::ranges::find(call.arguments, parameter.text, &syntax::Argument::keyword);
  if (named != call.arguments.end()) return named->value;
  const auto position = static_cast<size_t>(parameter.slot);
  const auto is_plain = [](const syntax::Argument& argument) {
    return argument.keyword.empty() && argument.value->as<syntax::Starred>() == nullptr;
  };
  const bool is_by_position = function.parameters[position].kind <= syntax::Parameter::Kind::PositionalOnly &&
                              position < call.arguments.size() &&
                              std::ranges::all_of(call.arguments.first(position + 1), is_plain);
  return is_by_position ? call.arguments[position].value : nullptr;
}

Value poison() { return Unbound{std::make_shared<const Conflict>(Conflict{.is_poison = true})}; }

void poison_target(Frame& frame, const syntax::Expr& target) {
  if (const auto* name = target.as<syntax::Name>()) frame.slots[static_cast<size_t>(name->slot)] = poison();
  if (const auto* starred = target.as<syntax::Starred>()) poison_target(frame, *starred->value);
  if (const auto* sequence = target.as<syntax::Sequence>()) {
    for (const syntax::Expr* item : sequence->items) poison_target(frame, *item);
  }
}

}  // namespace

bool always_exits(syntax::Block block) {
  if (block.empty()) return false;
  const syntax::Stmt& last = *block.back();
  if (const auto* node = last.as<syntax::If>())
    return always_exits(node->then_block) && always_exits(node->else_block);
  if (const auto* node = last.as<syntax::Match>())
    return std::ranges::all_of(node->cases, always_exits, &syntax::Case::body);
  if (const auto* node = last.as<syntax::Assert>()) {
    const auto* constant = node->condition->as<syntax::Singleton>();
    return constant != nullptr && *constant == syntax::Singleton::False;
  }
  return last.as<syntax::Return>() != nullptr || last.as<syntax::Jump>() != nullptr;
}

void Evaluator::execute(syntax::Block block) {
  const Step step(*this);
  while (!block.empty()) {
    const Value& skips = (*frame_)[Frame::SkipsRest];
    if (is_true(skips)) return;
    if (!skips.is<bool>()) return unless_skipping([&] { execute(block); });
    const syntax::Stmt& statement = *block.front();
    block = block.subspan(1);
    // A loop needs its faults, to choose whether to unroll. A branch on a flag may never be taken.
    const bool recovers = context.faults != nullptr && call_depth_ == 1 && frame_->loop == nullptr &&
                          (!context.builder.is_conditional() || context.assumptions.flag_leaves.empty());
    recovers ? execute_or_recover(statement, block) : execute_one(statement, block);
  }
}

void Evaluator::execute_one(const syntax::Stmt& statement, syntax::Block& rest) {
  if (const auto* node = statement.as<syntax::If>()) return execute_if(*node, statement.range, rest);
  if (const auto* loop = statement.as<syntax::Loop>()) return execute_loop(*loop, statement.range);
  if (statement.as<syntax::Match>() != nullptr) return execute_match(statement, rest);
  execute_simple(statement);
}

/// Whatever a faulty statement might have set is poisoned, so that its uses report nothing more.
void Evaluator::execute_or_recover(const syntax::Stmt& statement, syntax::Block& rest) {
  Frame& frame = *frame_;
  const Builder::Checkpoint checkpoint = context.builder.checkpoint();
  const std::vector<Value> before = frame.slots;
  try {
    return context.reporter.locating([&] { execute_one(statement, rest); });
  } catch (const Diagnostic& fault) {
    if (fault.code() == ErrorCode::Limit || context.faults->size() >= syntax::max_faults) throw;
    context.faults->push_back(fault);
  } catch (const Poisoned&) {  // NOLINT(bugprone-empty-catch): its cause is reported.
  }
  context.builder.roll_back(checkpoint);
  frame.slots = before;
  if (const auto* assignment = statement.as<syntax::Assign>()) {
    for (const syntax::Expr* target : assignment->targets) poison_target(frame, *target);
  } else if (statement.as<syntax::Evaluate>() == nullptr && statement.as<syntax::Assert>() == nullptr) {
    throw Unreachable{};
  }
}

void Evaluator::execute_assign(const syntax::Assign& node, syntax::Range range) {
  if (node.value == nullptr || assign_selected(node)) return;
  Declared type =
      node.annotation != nullptr ? declared(context, evaluate_annotation(*node.annotation)) : Declared{};
  // A reference's type cannot change once it is made, so it is made with the declared one.
  const auto* making = type.kind == Declared::Kind::Ref ? node.value->as<syntax::Call>() : nullptr;
  const bool makes_reference = making != nullptr && making->arguments.size() == 1 &&
                               evaluate(*making->callee).as_former(Former::Kind::Ref) != nullptr;
  Value value = evaluate(makes_reference ? *making->arguments[0].value : *node.value);
  if (node.annotation != nullptr) {
    point_at(range);
    if (makes_reference) value = make_reference(context, value, instantiate(context, type, frame_->types));
    const Annotated annotated{&value, std::move(type),
                              fmt::format("`{}`", frame_->closure.scope->tree->text(node.targets[0]->range))};
    conform(context, {&annotated, 1}, frame_->types);
  }
  for (const syntax::Expr* target : node.targets) assign(*target, value);
}

void Evaluator::execute_simple(const syntax::Stmt& statement) {
  if (const auto* node = statement.as<syntax::Assign>()) {
    const Scope& scope = *frame_->closure.scope;
    const auto lost = scope.lost_writes.find(&statement);
    const bool is_lost =
        lost != scope.lost_writes.end() && !shape_of(context, evaluate(*node->targets[0])).empty();
    execute_assign(*node, statement.range);
    if (is_lost) throw lost->second.fault(*scope.tree);
  } else if (const auto* exit = statement.as<syntax::Return>()) {
    Value result = exit->value != nullptr ? evaluate(*exit->value) : None{};
    (*frame_)[Frame::Result] = std::move(result);
    exit_by(Frame::Returns);
  } else if (const auto* jump = statement.as<syntax::Jump>()) {
    exit_by(*jump == syntax::Jump::Break ? Frame::LeavesLoop : Frame::SkipsRest);
  } else if (const auto* check = statement.as<syntax::Assert>()) {
    execute_assert(*check, statement.range);
  } else if (const auto* definition = statement.as<syntax::Define>()) {
    assign(*definition->target, make_closure(*definition->function));
  } else if (const syntax::Expr& expr = *statement.as<syntax::Evaluate>()->value;
             const syntax::Expr* list = appended_list(expr)) {
    Value items = evaluate(*list);
    if (!items.is<TuplePtr>() || is_quantized(items.as_tuple()))
      context.expected("a list", items, "join tensors with ny.concatenate");
    Value item = evaluate(*expr.as<syntax::Call>()->arguments[0].value);
    assign(*list, None{});  // So that `items` may be the list's only holder.
    assign(*list, appended(std::get<TuplePtr>(std::move(items.variant)), std::move(item)));
  } else {
    execute_for_effect(expr);
  }
}

/// A function that changes its argument and returns it loses the write as surely if the result is dropped.
void Evaluator::execute_for_effect(const syntax::Expr& expr) {
  const Value result = evaluate(expr);
  const auto* call = expr.as<syntax::Call>();
  const Scope& scope = *frame_->closure.scope;
  if (call == nullptr || call->callee->as<syntax::Name>() == nullptr || scope.is_saved ||
      !has_axes(context, result))
    return;
  const Value callee = evaluate(*call->callee);
  const Closure* closure = closure_in(callee);
  if (closure == nullptr || closure->scope->is_library) return;
  for (const LostWrite& write : writes_to_parameters(*closure->function)) {
    if (write.needs_tensor) {
      const syntax::Expr* argument = argument_for(*call, *closure->function, *write.variable);
      const Builder::Checkpoint checkpoint = context.builder.checkpoint();
      const bool is_tensor = argument != nullptr && has_axes(context, evaluate(*argument));
      context.builder.roll_back(checkpoint);
      if (!is_tensor) continue;
    }
    point_at(expr.range);
    context.fail(ErrorCode::LostWrite,
                 fmt::format("`{}` changes only `{}`, its own variable, and its result is dropped",
                             closure->function->name, write.variable->text),
                 fmt::format("keep the result, as in `x = {}(x)`", closure->function->name));
  }
}

void Evaluator::exit_by(Frame::Exit exit) {
  for (int implied = Frame::SkipsRest; implied <= exit; ++implied)
    (*frame_)[static_cast<Frame::Exit>(implied)] = true;
}

Value Evaluator::as_tuple_like(const syntax::Sequence& targets, const Value& value) {
  const auto* boxed = value.as<Boxed>();
  if (boxed != nullptr && context.typing.is_hole(boxed->type) &&
      std::ranges::none_of(targets.items, &syntax::Expr::as<syntax::Starred>)) {
    types::Tuple tuple;
    while (tuple.items.size() < targets.items.size()) tuple.items.push_back(types::hole());
    context.typing.relate(boxed->type, tuple, Way::Exact);
  }
  return refreshed(context, value);
}

Value Evaluator::with_part(const Tensor& whole, const Value& index, const Value& value, bool is_inner) {
  if (const std::optional<MaskedPart> part = masked_part(context, whole, index))
    return update_masked(context, whole, *part, spread(context, *part, value));
  const std::optional<Scatter> writes = scatter(context, whole, index, value);
  if (!writes) return update(context, whole, index, value);
  if (is_inner) {
    context.fail(ErrorCode::Unsupported,
                 "only the last subscript of a target may have a tensor or a list of indices",
                 "in NumPy this writes to a copy; use one subscript, as in `x[i, 0] = v` or `x[i[2]] = v`");
  }
  return call_library("_assign_in_turn",
                      {whole, writes->index, writes->varies, writes->count, writes->values});
}

void Evaluator::assign(const syntax::Expr& target, Value value, bool is_inner) {
  if (const auto* name = target.as<syntax::Name>()) {
    const bool is_global = name->slot == syntax::Name::global;
    (is_global ? globals_[{frame_->global_statement, name->text}]
               : frame_->slots[static_cast<size_t>(name->slot)]) = std::move(value);
    return;
  }
  if (const auto* attribute = target.as<syntax::Attribute>()) {
    const Value reference = evaluate(*attribute->object);
    point_at(target.range);
    return write_reference(context, reference, value);
  }
  if (const auto* part = target.as<syntax::Subscript>()) {
    const Value whole = evaluate(*part->object);
    const Value index = evaluate_index(whole, *part->index);
    point_at(target.range);
    if (const auto* tensor = whole.as<Tensor>())
      return assign(*part->object, with_part(*tensor, index, value, is_inner), true);
    if (!whole.is<TuplePtr>() || index.is<Stride>())
      context.expected("a tensor, or one item of a list", whole);
    element(whole, index);  // Checks the index.
    std::vector<Value> items = whole.as_tuple()->items;
    count_copies(items.size());
    items[context.axis(index, items.size())] = std::move(value);
    return assign(*part->object, tuple_of(std::move(items), whole.as_tuple()->record), true);
  }

  point_at(target.range);
  const auto* sequence = target.as<syntax::Sequence>();
  if (sequence == nullptr)
    context.fail(ErrorCode::Syntax, "`*` cannot collect here", "use it once, inside a tuple");
  const syntax::Exprs targets = sequence->items;
  std::vector<Value> items = items_of(as_tuple_like(*sequence, value));
  const auto starred = std::ranges::find_if(targets, &syntax::Expr::as<syntax::Starred>);
  if (starred != targets.end() ? items.size() + 1 < targets.size() : items.size() != targets.size()) {
    context.fail(ErrorCode::ShapeMismatch,
                 fmt::format("cannot unpack {} into {} variables", context.show(value), targets.size()),
                 fmt::format("its length is {}", items.size()));
  }
  auto next = items.begin();
  for (auto each = targets.begin(); each != targets.end(); ++each) {
    if (each != starred) {
      assign(**each, std::move(*next++));
      continue;
    }
    const auto first = std::exchange(next, next + (std::ssize(items) + 1 - std::ssize(targets)));
    assign(*(*each)->as<syntax::Starred>()->value, tuple_of(std::vector<Value>(first, next)));
  }
}

void Evaluator::execute_assert(const syntax::Assert& node, syntax::Range range) {
  const Value truth = evaluate_truth(*node.condition);
  if (is_true(truth)) return;
  const Scope& scope = *frame_->closure.scope;
  const Value message = node.message != nullptr
                            ? evaluate(*node.message)
                            : fmt::format("`{}` is false", scope.tree->text(node.condition->range));
  std::string text = message.is<std::string>() ? *message.as<std::string>() : context.show(message);
  point_at(range);

  // The library asserts what its arguments must be, and words a way out after a semicolon.
  const ErrorCode code = scope.is_library ? ErrorCode::InvalidValue : ErrorCode::Assertion;
  if (truth.is<bool>() && (scope.is_library || !context.builder.is_conditional())) {
    const size_t end = scope.is_library ? text.find("; ") : std::string::npos;
    context.fail(code, text.substr(0, end), end != std::string::npos ? text.substr(end + 2) : "");
  }
  const graph::Value condition = context.condition(truth);
  std::vector<SizeFact> facts;
  if (!context.builder.facts_from(condition, true, facts)) {
    context.builder.effect(graph::Assert{{context.reporter.attributed(without_placeholders(text)), {}}},
                           {condition});
  }
  if (truth.is<bool>()) throw Unreachable{};
  for (const SizeFact& fact : facts) context.sizes.require(fact, [&] { return Complaint{code, text, {}}; });
}

void Evaluator::execute_if(const syntax::If& node, syntax::Range range, syntax::Block& rest) {
  const Value truth = evaluate_truth(*node.condition);
  if (const auto* known = truth.as<bool>()) return execute(*known ? node.then_block : node.else_block);
  // If one side always leaves, the rest of the block belongs to the other, and no flag is needed.
  const bool takes_rest = always_exits(node.then_block) || always_exits(node.else_block);
  const syntax::Block tail = takes_rest ? std::exchange(rest, {}) : syntax::Block{};
  const auto side = [&](syntax::Block block) {
    return [this, block, tail]() -> Value {
      execute(block);
      execute(tail);
      return None{};
    };
  };
  branch(truth, range, side(node.then_block), side(node.else_block));
}

void Evaluator::unless_skipping(const std::function<void()>& action) {
  Frame& frame = *frame_;
  const Value skips = context.truth(frame[Frame::SkipsRest]);
  const bool can_jump = frame.loop != nullptr && (frame.loop->has_break || frame.loop->has_continue);
  const Span& span = context.reporter.span;
  branch(
      skips, {span.begin, span.end},
      [&]() -> Value {
        exit_by(can_jump ? Frame::SkipsRest : Frame::Returns);
        return None{};
      },
      [&]() -> Value {
        frame[Frame::SkipsRest] = frame[Frame::LeavesLoop] = frame[Frame::Returns] = false;
        frame[Frame::Result] = Absent{};
        action();
        return None{};
      });
}

Value Evaluator::branch(const Value& truth, syntax::Range range, const std::function<Value()>& if_true,
                        const std::function<Value()>& if_false) {
  if (const auto* known = truth.as<bool>()) return *known ? if_true() : if_false();
  Builder& builder = context.builder;
  Frame& frame = *frame_;
  const graph::Value condition = truth.as<Tensor>()->id;
  const std::vector<Value> before = frame.slots;
  count_copies(before.size());
  const TypeBindings types = frame.types;
  int dead_ends = 0;
  const auto follow = [&](bool taken, const std::function<Value()>& side) {
    Path path{builder.open_region(), {}};
    std::vector<SizeFact> facts;
    builder.facts_from(condition, taken, facts);
    for (const SizeFact& fact : facts) builder.assume(fact);
    Value value;
    try {
      value = side();
    } catch (const Unreachable&) {
      context.end_path();
      std::ranges::fill(frame.slots, value = Absent{});
      ++dead_ends;
    } catch (const Diagnostic& fault) {
      // The call may never take this side, or may end a recursion by it.
      fault.code() == ErrorCode::Limit ? context.want_constant(truth) : context.want_flag(truth);
      throw;
    }
    builder.close_region();
    const bool has_returned = is_true(frame[Frame::Returns]);
    for (size_t i = has_returned ? before.size() - Frame::ExitCount : 0; i <= before.size(); ++i) {
      const Value& held = i < before.size() ? frame.slots[i] : value;
      if (held.holds_closure()) path.packed.emplace(i, pack_closures(held));
    }
    path.values = std::exchange(frame.slots, before);
    if (has_returned) std::fill(path.values.begin(), path.values.end() - Frame::ExitCount, Absent{});
    path.values.push_back(std::move(value));
    frame.types = types;
    return path;
  };
  const Path first = follow(true, if_true);
  const Path second = follow(false, if_false);
  point_at(range);
  frame.slots = join_paths(context, condition, first, second);
  Value value = std::move(frame.slots.back());
  frame.slots.pop_back();
  if (dead_ends == 2) throw Unreachable{};
  return require_bound(std::move(value), "this");
}

}  // namespace nybble::check
