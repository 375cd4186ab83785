// A `match` is a chain of branches. Each tests a pattern, and then takes the subject apart again to bind it.
#include <fmt/format.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/data.h"
#include "check/evaluator.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using syntax::Expr;
using RecordPtr = std::shared_ptr<const RecordClass>;

bool is_irrefutable(const Expr* pattern) {
  return pattern == nullptr || pattern->as<syntax::Name>() != nullptr;
}

const syntax::Binary* as_binary(const Expr& pattern, syntax::Operator op) {
  const auto* binary = pattern.as<syntax::Binary>();
  return binary != nullptr && binary->op == op ? binary : nullptr;
}

}  // namespace

/// One for each field of the class, and null where the pattern leaves it out.
std::vector<const Expr*> Evaluator::field_patterns(const syntax::Call& pattern, const Value& of_class) {
  const Former* former = of_class.as_former(Former::Kind::Constructor);
  if (former == nullptr && !of_class.is<RecordPtr>()) {
    context.fail(ErrorCode::Pattern, fmt::format("{} cannot be a pattern", context.show(of_class)),
                 "match on a constructor, such as List.Cons(head, tail), or on a record's class");
  }
  const std::vector<std::string>& fields =
      former != nullptr ? former->constructor().fields : (*of_class.as<RecordPtr>())->fields;
  std::vector<const Expr*> parts(fields.size());
  const std::string way_out = fmt::format("its fields are ({})", fmt::join(fields, ", "));
  for (size_t i = 0; i < pattern.arguments.size(); ++i) {
    const auto& [keyword, part] = pattern.arguments[i];
    const size_t field =
        keyword.empty() ? i : static_cast<size_t>(std::ranges::find(fields, keyword) - fields.begin());
    if (field >= fields.size() || parts[field] != nullptr) {
      context.fail(ErrorCode::Pattern,
                   keyword.empty()
                       ? fmt::format("{} has {} field{}, but the pattern has {}", context.show(of_class),
                                     fields.size(), fields.size() == 1 ? "" : "s", pattern.arguments.size())
                       : fmt::format("{} has no field `{}` left to match", context.show(of_class), keyword),
                   way_out);
    }
    parts[field] = part;
  }
  return parts;
}

Pattern Evaluator::read_pattern(const Expr* pattern) {
  using Kind = Pattern::Kind;
  if (is_irrefutable(pattern)) return {};
  if (const auto* named = as_binary(*pattern, syntax::Operator::As)) return read_pattern(named->left);
  if (const auto* either = as_binary(*pattern, syntax::Operator::Or))
    return {Kind::Or, {read_pattern(either->left), read_pattern(either->right)}};
  Pattern result{.kind = Kind::Other, .name = std::string(frame_->closure.scope->tree->text(pattern->range))};
  std::vector<const Expr*> parts;
  if (const auto* sequence = pattern->as<syntax::Sequence>()) {
    if (std::ranges::any_of(sequence->items, &Expr::as<syntax::Starred>)) return result;
    result = {Kind::Product};
    parts.assign(sequence->items.begin(), sequence->items.end());
  } else if (const auto* call = pattern->as<syntax::Call>()) {
    const Value of_class = evaluate(*call->callee);
    point_at(pattern->range);
    parts = field_patterns(*call, of_class);
    const Former* former = of_class.as_former(Former::Kind::Constructor);
    result = former != nullptr ? Pattern{Kind::Constructor, {}, &former->data(), former->tag}
                               : Pattern{.kind = Kind::Product, .name = (*of_class.as<RecordPtr>())->name};
  } else if (const Value value = evaluate(*pattern); value.is<bool>()) {
    result = {.kind = Kind::Truth, .tag = *value.as<bool>() ? 1U : 0U};
  } else if (value.as_former(Former::Kind::Constructor) != nullptr) {
    context.fail(ErrorCode::Pattern, "a constructor in a pattern needs brackets",
                 fmt::format("write {}()", result.name));
  }
  for (const Expr* part : parts) result.parts.push_back(read_pattern(part));
  return result;
}

const Coverage& Evaluator::coverage_of(const syntax::Stmt& statement) {
  if (const auto found = coverages_.find(&statement); found != coverages_.end()) return found->second;
  const syntax::Match& node = *statement.as<syntax::Match>();
  std::vector<Arm> arms;
  for (const syntax::Case& each : node.cases)
    arms.push_back({read_pattern(each.pattern), each.guard != nullptr});
  point_at(statement.range);
  Coverage coverage = find_coverage(arms);
  if (arms.empty())
    context.fail(ErrorCode::MissingCase, "this match has no cases, so every value is missing", "add one");
  if (coverage.has_data && !coverage.missing.empty()) {
    context.fail(ErrorCode::MissingCase,
                 fmt::format("this match has no case for {}", fmt::join(coverage.missing, ", ")),
                 "add it; or end with `case _: assert False`, if it cannot happen");
  }
  return coverages_.emplace(&statement, std::move(coverage)).first->second;
}

std::vector<Diagnostic> Evaluator::check_match(const Closure& closure, const syntax::Stmt& statement) {
  const std::span<const syntax::Case> cases = statement.as<syntax::Match>()->cases;
  const Override in_frame(frame_, &new_frame(Closure{closure.scope, nullptr}));
  std::vector<Diagnostic> warnings;
  for (const size_t dead : coverage_of(statement).dead) {
    warnings.emplace_back(ErrorCode::DeadCase, closure.scope->tree->span(cases[dead].pattern->range),
                          "this case is never reached", "the cases before it take all that it would");
  }
  return warnings;
}

/// The parts of the subject that face those of a tuple's or a record's pattern. Empty if it has another form.
std::optional<Evaluator::Facing> Evaluator::face_product(const Expr& pattern, const Value& given) {
  const auto* sequence = pattern.as<syntax::Sequence>();
  const Value subject = sequence != nullptr ? as_tuple_like(*sequence, given) : given;
  if (is_opaque(context, subject)) throw NeedsCall{};
  const TupleData* tuple = subject.as_tuple();
  if (tuple == nullptr || is_quantized(tuple)) return std::nullopt;
  if (sequence == nullptr) {
    const Value of_class = evaluate(*pattern.as<syntax::Call>()->callee);
    if (!same_record(tuple->record.get(), of_class.as<RecordPtr>()->get())) return std::nullopt;
    return Facing{field_patterns(*pattern.as<syntax::Call>(), of_class), tuple->items};
  }
  Facing facing{{sequence->items.begin(), sequence->items.end()}, tuple->items};
  const auto star = std::ranges::find_if(facing.patterns, &Expr::as<syntax::Starred>);
  if (star != facing.patterns.end() && facing.values.size() + 1 >= facing.patterns.size()) {
    const auto first = facing.values.begin() + (star - facing.patterns.begin());
    const auto last = first + (std::ssize(facing.values) + 1 - std::ssize(facing.patterns));
    const Value rest = tuple_of(std::vector<Value>(first, last));
    facing.values.insert(facing.values.erase(first, last), rest);
    *star = (*star)->as<syntax::Starred>()->value;
  }
  return facing.values.size() == facing.patterns.size() ? std::optional(facing) : std::nullopt;
}

Value Evaluator::test_parts(const Facing& facing, size_t first) {
  while (first < facing.patterns.size() && is_irrefutable(facing.patterns[first])) ++first;
  if (first == facing.patterns.size()) return true;
  const Expr& pattern = *facing.patterns[first];
  return branch(
      test_pattern(pattern, facing.values[first]), pattern.range,
      [&] { return test_parts(facing, first + 1); }, [] { return false; });
}

Value Evaluator::test_pattern(const Expr& pattern, const Value& given) {
  const Step step(*this);
  const Value subject = refreshed(context, given);
  if (is_irrefutable(&pattern)) return true;
  if (const auto* named = as_binary(pattern, syntax::Operator::As))
    return test_pattern(*named->left, subject);
  if (const auto* either = as_binary(pattern, syntax::Operator::Or)) {
    return branch(
        test_pattern(*either->left, subject), pattern.range, [] { return true; },
        [&] { return test_pattern(*either->right, subject); });
  }
  const auto* call = pattern.as<syntax::Call>();
  if (call == nullptr && pattern.as<syntax::Sequence>() == nullptr) {
    const Value value = evaluate(pattern);
    return context.truth(
        binary(value.is<None>() ? syntax::Operator::Is : syntax::Operator::Equal, subject, value));
  }
  const Value of_class = call != nullptr ? evaluate(*call->callee) : None{};
  point_at(pattern.range);
  const Former* constructor = of_class.as_former(Former::Kind::Constructor);
  if (constructor == nullptr) {
    const std::optional<Facing> facing = face_product(pattern, subject);
    return facing ? test_parts(*facing, 0) : false;
  }
  if (subject.is<None>()) return false;
  Value has_tag = is_made_by(context, subject, *constructor);
  const std::vector<const Expr*> parts = field_patterns(*call, of_class);
  if (std::ranges::all_of(parts, is_irrefutable)) return has_tag;
  return branch(
      has_tag, pattern.range,
      [&] { return test_parts({parts, open_data(context, subject, *constructor)}, 0); },
      [] { return false; });
}

void Evaluator::bind_pattern(const Expr& pattern, const Value& given) {
  const Value subject = refreshed(context, given);
  if (const auto* name = pattern.as<syntax::Name>())
    return name->text == "_" ? void() : assign(pattern, subject);
  if (const auto* named = as_binary(pattern, syntax::Operator::As)) {
    bind_pattern(*named->left, subject);
    return assign(*named->right, subject);
  }
  if (const auto* either = as_binary(pattern, syntax::Operator::Or)) {
    const auto side = [&](const Expr* choice) {
      return [this, choice, &subject]() -> Value {
        bind_pattern(*choice, subject);
        return None{};
      };
    };
    branch(test_pattern(*either->left, subject), pattern.range, side(either->left), side(either->right));
    return;
  }
  const auto* call = pattern.as<syntax::Call>();
  if (call == nullptr && pattern.as<syntax::Sequence>() == nullptr) return;
  const Value of_class = call != nullptr ? evaluate(*call->callee) : None{};
  point_at(pattern.range);
  const Former* constructor = of_class.as_former(Former::Kind::Constructor);
  const std::optional<Facing> facing =
      constructor != nullptr
          ? Facing{field_patterns(*call, of_class), open_data(context, subject, *constructor)}
          : face_product(pattern, subject);
  if (!facing)
    context.fail(ErrorCode::Pattern, fmt::format("this pattern cannot match {}", context.show(subject)));
  for (size_t i = 0; i < facing->patterns.size(); ++i) {
    if (facing->patterns[i] != nullptr) bind_pattern(*facing->patterns[i], facing->values[i]);
  }
}

void Evaluator::execute_match(const syntax::Stmt& statement, syntax::Block& rest) {
  const syntax::Match& node = *statement.as<syntax::Match>();
  const Value subject = evaluate(*node.subject);
  const Coverage& coverage = coverage_of(statement);
  std::vector<const syntax::Case*> cases;
  for (size_t i = 0; i < node.cases.size(); ++i) {
    if (std::ranges::count(coverage.dead, i) == 0) cases.push_back(&node.cases[i]);
  }
  // If at most one case goes on, the rest of the block belongs to it, and no flag is needed.
  const auto goes_on = [](const syntax::Case* each) { return !always_exits(each->body); };
  const syntax::Block tail =
      std::ranges::count_if(cases, goes_on) <= 1 ? std::exchange(rest, {}) : syntax::Block{};

  const std::function<Value(size_t)> try_from = [&](size_t position) -> Value {
    const Step step(*this);
    if (position == cases.size()) {
      point_at(statement.range);
      context.fail(ErrorCode::MissingCase, fmt::format("no case may take {}", context.show(subject)),
                   "end with `case _:`");
    }
    const syntax::Case& each = *cases[position];
    const bool is_certain = coverage.has_data && position + 1 == cases.size();
    Value truth = is_certain ? Value(true) : test_pattern(*each.pattern, subject);
    if (each.guard != nullptr) {
      const auto guard = [&] {
        bind_pattern(*each.pattern, subject);
        return evaluate_truth(*each.guard);
      };
      truth = branch(truth, each.pattern->range, guard, [] { return false; });
    }
    const auto take = [&]() -> Value {
      bind_pattern(*each.pattern, subject);
      execute(each.body);
      execute(tail);
      return None{};
    };
    // `True` and `False` together leave nothing, but only the coverage knows that.
    const bool is_last = position + 1 == cases.size() && coverage.missing.empty() && !truth.is<bool>();
    return is_last ? take()
                   : branch(truth, each.pattern->range, take, [&] { return try_from(position + 1); });
  };
  try_from(0);
}

}  // namespace nybble::check
