// The solver's half that fills holes.
#include <fmt/core.h>

#include <algorithm>

#include "nybble/solver.h"
#include "types/compare.h"

namespace nybble::types {

using Code = TypeError::Code;

class Solver::Unifier {
 public:
  Unifier(Solver& solver, const Type& a, const Type& b, const Span& span)
      : solver_(solver), a_(a), b_(b), span_(span) {}

  Type unify(const Type& first, const Type& second) {
    Type a = solver_.head(first);
    const Type b = solver_.head(second);
    if (a.is(b)) return a;
    if (b.as<Hole>() != nullptr) return fill(b, a);
    if (a.as<Hole>() != nullptr) return fill(a, b);
    if (a.node().form.index() != b.node().form.index()) clash(Code::Mismatch);
    return std::visit([&]<class Form>(const Form& form) { return merge(form, *b.as<Form>(), a); },
                      a.node().form);
  }

 private:
  [[noreturn]] void clash(Code code, std::string_view why = {}) const {
    throw TypeError(code,
                    fmt::format("{} does not match {}{}{}", solver_.resolve(a_).to_string(),
                                solver_.resolve(b_).to_string(), why.empty() ? "" : ": ", why),
                    span_);
  }

  static bool occurs(const Type& hole, const Type& type) {
    bool is_found = hole.is(type);
    if (type.node().has_holes) for_each_part(type, [&](const Type& part) { is_found |= occurs(hole, part); });
    return is_found;
  }

  Type fill(const Type& hole, const Type& type) {
    const Kind kind = hole.as<Hole>()->kind;
    const bool is_leaf = type.as<Hole>() != nullptr || type.as<Var>() != nullptr;
    const bool fits = is_leaf                  ? kind_of(type) == kind
                      : kind == Kind::BaseType ? type.as<Prim>() != nullptr
                                               : kind == Kind::Type || type.as<Tensor>() != nullptr;
    if (!fits) clash(Code::WrongKind, fmt::format("a hole has the kind {}", name_of(kind)));
    if (const Type whole = solver_.resolve(type); occurs(hole, whole)) {
      const Type name = variable("A", kind);
      throw TypeError(Code::Infinite,
                      "this needs an infinite type: A = " + substitute(whole, {{hole, name}}).to_string(),
                      span_);
    }
    solver_.bind(hole, type);
    return type;
  }

  std::vector<Type> unify(const std::vector<Type>& a, const std::vector<Type>& b,
                          Code code = Code::Mismatch) {
    if (a.size() != b.size())
      clash(code, fmt::format("one has {} parts, and the other {}", a.size(), b.size()));
    std::vector<Type> both;
    both.reserve(a.size());
    for (size_t i = 0; i < a.size(); ++i) both.push_back(unify(a[i], b[i]));
    return both;
  }

  /// Where a value flows both ways, forgetting a size would be unsound.
  Type unify_exactly(const Type& a, const Type& b) {
    Type both = unify(a, b);
    if (solver_.resolve(a) != solver_.resolve(b))
      clash(Code::ShapeMismatch, "under a reference, sizes must be the same");
    return both;
  }

  Axis unify(const Axis& a, const Axis& b, size_t axis) {
    if (std::holds_alternative<Type>(a) || std::holds_alternative<Type>(b)) {
      if (a.index() != b.index()) clash(Code::ShapeMismatch, "a run of axes is not one axis");
      return unify(std::get<Type>(a), std::get<Type>(b));
    }
    if (std::holds_alternative<AnySize>(a) || std::holds_alternative<AnySize>(b)) return AnySize{};
    Size ours = solver_.resolve(std::get<Size>(a));
    const Size theirs = solver_.resolve(std::get<Size>(b));
    const SizeFact fact = SizeFact::equal(ours, theirs);
    const Shape variables = fact.size.variables();
    const bool has_holes = std::ranges::any_of(
        variables, [&](const Size& variable) { return solver_.size_holes_.contains(variable.id()); });
    const Verdict verdict = decide(fact);
    if (verdict == Verdict::Refuted || (verdict == Verdict::Open && !has_holes)) {
      clash(Code::ShapeMismatch, fmt::format("on axis {}, the sizes {} and {} differ", axis, ours.to_string(),
                                             theirs.to_string()));
    }
    if (!solver_.settle(fact, span_)) solver_.add({Fact{fact}, span_});
    return ours;
  }

  /// Fills a run that is a hole with the axes that face it.
  void fill_run(const Tensor& pattern, const Tensor& other) {
    for (size_t i = 0; i < pattern.axes.size() && pattern.axes.size() <= other.axes.size() + 1; ++i) {
      const auto* run = std::get_if<Type>(&pattern.axes[i]);
      if (run == nullptr || run->as<Hole>() == nullptr) continue;
      const auto first = other.axes.begin() + static_cast<ptrdiff_t>(i);
      std::vector<Axis> axes(first, first + (std::ssize(other.axes) + 1 - std::ssize(pattern.axes)));
      const auto* lone = axes.size() == 1 ? std::get_if<Type>(axes.data()) : nullptr;
      unify(*run, lone != nullptr ? *lone : tensor(boolean, axes));
      return;
    }
  }

  Type merge(const Tensor& first, const Tensor& second, const Type& like) {
    const auto resolved = [&](const Tensor& form) { return *solver_.resolve(Type(form)).as<Tensor>(); };
    Tensor both{unify(first.element, second.element)};
    fill_run(resolved(first), resolved(second));
    fill_run(resolved(second), resolved(first));
    const std::vector<Axis> a = resolved(first).axes;
    const std::vector<Axis> b = resolved(second).axes;
    if (a.size() != b.size())
      clash(Code::ShapeMismatch, fmt::format("the ranks {} and {} differ", a.size(), b.size()));
    for (size_t axis = 0; axis < a.size(); ++axis) both.axes.push_back(unify(a[axis], b[axis], axis));
    return {std::move(both), like.span()};
  }

  Type merge(const Prim& a, const Prim& b, const Type& like) const {
    if (a.dtype != b.dtype) clash(Code::DTypeMismatch, "the dtypes differ");
    return like;
  }

  Type merge(const Pointer& a, const Pointer& b, const Type& like) {
    if (a.scope != b.scope) clash(Code::Mismatch);
    return {Pointer{unify_exactly(a.element, b.element), a.scope}, like.span()};
  }

  Type merge(const Tuple& a, const Tuple& b, const Type& like) {
    return {Tuple{unify(a.items, b.items)}, like.span()};
  }

  Type merge(const Record& a, const Record& b, const Type& like) {
    if (a.name != b.name || a.fields != b.fields) clash(Code::Mismatch);
    return {Record{a.name, a.fields, unify(a.items, b.items), a.origin}, like.span()};
  }

  Type merge(const Ref& a, const Ref& b, const Type& like) {
    return {Ref{unify_exactly(a.content, b.content)}, like.span()};
  }

  Type merge(const Call& a, const Call& b, const Type& like) {
    return {Call{unify(a.callee, b.callee), unify(a.arguments, b.arguments, Code::Arity)}, like.span()};
  }

  Type merge(const GlobalVar& /*a*/, const GlobalVar& /*b*/, const Type& /*like*/) const {
    clash(Code::Mismatch, "data types are the same only if they have one definition");
  }

  /// Type parameters pair by position, and those left over become holes.
  Type merge(const Function& a, const Function& b, const Type& like) {
    if (a.parameters.size() != b.parameters.size()) {
      clash(Code::Arity, fmt::format("one takes {} arguments, and the other {}", a.parameters.size(),
                                     b.parameters.size()));
    }
    const Function& fewer = b.type_parameters.size() < a.type_parameters.size() ? b : a;
    const Function& more = &fewer == &a ? b : a;
    const Type generic(more);
    const Instance instance = solver_.instantiate(generic, fewer.type_parameters, span_);
    const Function& other = *instance.function.as<Function>();
    return {Function{unify(fewer.parameters, other.parameters), unify(fewer.result, other.result),
                     fewer.type_parameters, fewer.constraints},
            like.span()};
  }

  Type merge(const Var& a, const Var& b, const Type& /*like*/) const {
    clash(Code::Mismatch, fmt::format("{} and {} may be different types", a.name, b.name));
  }

  template <class Form>
  Type merge(const Form& /*a*/, const Form& b, const Type& like) const {
    if (like != Type(b)) clash(Code::Mismatch);
    return like;
  }

  Solver& solver_;
  const Type& a_;
  const Type& b_;
  const Span& span_;
};

Type Solver::unify(const Type& a, const Type& b, const Span& span) {
  return Unifier(*this, a, b, span).unify(a, b);
}

Type Solver::head(const Type& type) const {
  Type current = expand(type);
  for (auto found = bindings_.find(&current.node()); found != bindings_.end();
       found = bindings_.find(&current.node())) {
    current = expand(found->second);
  }
  return current;
}

Type Solver::resolve(const Type& type) const {
  if (!type.node().has_holes && sizes_.empty()) return type;
  if (type.as<Hole>() != nullptr) {
    const Type filled = head(type);
    return filled.as<Hole>() != nullptr ? filled : resolve(filled);
  }
  return map_parts(
      type, [&](const Type& part) { return resolve(part); }, [&](const Size& size) { return resolve(size); });
}

void Solver::bind(const Type& hole, const Type& type) {
  bindings_.emplace(&hole.node(), type);
  trail_.push_back(hole);
  const auto [first, last] = watchers_.equal_range(&hole.node());
  for (auto watcher = first; watcher != last; ++watcher) {
    if (!std::exchange(constraints_[watcher->second].is_queued, true)) queue_.push_back(watcher->second);
  }
}

void Solver::undo(size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    bindings_.erase(&trail_.back().node());
    if (const auto size = trail_.back().as<Hole>()->size.as_variable()) sizes_.erase(*size);
  }
}

}  // namespace nybble::types
