#include "check/typing.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/promote.h"

namespace nybble::check {
namespace {

using namespace types;

constexpr int max_lessons = 256;

bool contains(const Type& whole, const Type& part) {
  bool is_found = whole.is(part);
  for_each_part(whole, [&](const Type& each) { is_found = is_found || contains(each, part); });
  return is_found;
}

bool reaches_function_or_reference(const Type& type, std::set<const Node*>& seen) {
  if (type.as<Function>() != nullptr || type.as<Ref>() != nullptr) return true;
  if (type.as<GlobalVar>() != nullptr) {
    const Type* definition = definition_of(type);
    return definition != nullptr && seen.insert(&type.node()).second &&
           reaches_function_or_reference(*definition, seen);
  }
  bool is_found = false;
  for_each_part(type,
                [&](const Type& part) { is_found = is_found || reaches_function_or_reference(part, seen); });
  return is_found;
}

}  // namespace

bool holds_function_or_reference(const Type& type) {
  std::set<const Node*> seen;
  return reaches_function_or_reference(type, seen);
}

std::optional<DType> scalar_dtype(const Type& type) {
  const auto* tensor = type.as<types::Tensor>();
  const auto* prim = (tensor != nullptr && tensor->axes.empty() ? tensor->element : type).as<Prim>();
  return prim != nullptr ? std::optional(prim->dtype) : std::nullopt;
}

Type Typing::as_written(const Type& type) const {
  return map_parts(
      head(type), [&](const Type& part) { return as_written(part); },
      [&](const Size& size) -> Axis {
        return sizes_.show(size) == "?" ? Axis(AnySize{}) : assumptions_.as_written(size);
      });
}

std::optional<Type> Typing::fill(const Type& hole, const Type& type) {
  const Type whole = solver.resolve(type);
  if (contains(whole, hole)) {
    // A template may be called with a function that takes both a value and a tuple of it.
    assumptions_.is_surely_infinite = whole.as<types::Tuple>() == nullptr;
    reporter_.fail(ErrorCode::InfiniteType,
                   "this needs an infinite type: A = " + show(substitute(whole, {{hole, variable("A")}})),
                   "a type can contain itself only through a `ny.Data` class");
  }
  solver.unify(hole, type);
  return type;
}

std::optional<Type> Typing::relate_numbers(const Type& a, const Type& b) {
  const std::optional<DType> first = scalar_dtype(a);
  const std::optional<DType> second = scalar_dtype(b);
  if (!first || !second) return std::nullopt;
  const Element ours{*first, a.as<Prim>() != nullptr};
  const Element theirs{*second, b.as<Prim>() != nullptr};
  if (ours == theirs) return b;
  const std::optional<Element> common = common_element(ours, theirs);
  if (ours.is_weak && common == theirs) widen(a, b);
  if (theirs.is_weak && common == ours) widen(b, a);
  return std::nullopt;
}

std::optional<Type> Typing::relate_tensors(const Type& a, const Type& b, Way way) {
  const types::Tensor& first = *a.as<types::Tensor>();
  types::Tensor both = *b.as<types::Tensor>();
  if (first.element != both.element || first.axes.size() != both.axes.size()) return std::nullopt;
  bool forgets = false;
  for (size_t axis = 0; axis < both.axes.size(); ++axis) {
    const auto* ours = std::get_if<Size>(&first.axes[axis]);
    const auto* theirs = std::get_if<Size>(&both.axes[axis]);
    if (theirs == nullptr) {
      if (ours != nullptr && way == Way::Exact) return std::nullopt;
    } else if (ours == nullptr || (way == Way::Join && !sizes_.proves_equal(*ours, *theirs))) {
      both.axes[axis] = AnySize{};
      forgets = true;
    } else if (!sizes_.proves_equal(*ours, *theirs)) {
      if (!assumptions_.mentions(*ours - *theirs, SizeKind::Inferred)) return std::nullopt;
      sizes_.require_equal(*ours, *theirs, [&] {
        return Complaint{ErrorCode::ShapeMismatch,
                         fmt::format("{} does not match {}", show(a), show(b)),
                         {"the sizes {} and {} must match", {*ours, *theirs}}};
      });
    }
  }
  if (!forgets) return b;
  if (way == Way::Join || way == Way::Meet) return both;
  if (way == Way::Fit && !b.span().file) widen(b, both);
  return std::nullopt;
}

bool Typing::relate_all(std::vector<Type>& first, const std::vector<Type>& second, Way way) {
  if (first.size() != second.size()) return false;
  for (size_t i = 0; i < first.size(); ++i) {
    std::optional<Type> both = relate(first[i], second[i], way);
    if (!both) return false;
    first[i] = std::move(*both);
  }
  return true;
}

std::optional<Type> Typing::relate(const Type& first, const Type& second, Way way) {
  Type a = head(first);
  const Type b = head(second);
  if (a.is(b)) return a;
  if (a.as<Hole>() != nullptr) return fill(a, b);
  if (b.as<Hole>() != nullptr) return fill(b, a);
  if (a.as<Prim>() != nullptr || b.as<Prim>() != nullptr) return relate_numbers(a, b);
  if (a.node().form.index() != b.node().form.index()) return std::nullopt;
  if (a.as<types::Tensor>() != nullptr) return relate_tensors(a, b, way);
  if (const auto* tuple = a.as<types::Tuple>()) {
    types::Tuple both = *tuple;
    return relate_all(both.items, b.as<types::Tuple>()->items, way) ? std::optional<Type>(both)
                                                                    : std::nullopt;
  }
  if (const auto* record = a.as<Record>()) {
    Record both = *record;
    const Record& other = *b.as<Record>();
    const bool is_alike = both.name == other.name && both.fields == other.fields;
    return is_alike && relate_all(both.items, other.items, way) ? std::optional<Type>(both) : std::nullopt;
  }
  if (const auto* call = a.as<Call>()) {
    Call both = *call;
    if (!both.callee.is(b.as<Call>()->callee)) return std::nullopt;
    if (holds_function_or_reference(both.callee)) way = Way::Exact;
    return relate_all(both.arguments, b.as<Call>()->arguments, way) ? std::optional<Type>(both)
                                                                    : std::nullopt;
  }
  if (const auto* ref = a.as<Ref>())
    return relate(ref->content, b.as<Ref>()->content, Way::Exact) ? std::optional(b) : std::nullopt;
  const auto* function = a.as<Function>();
  if (function == nullptr) return std::nullopt;  // Two variables.
  const Function& other = *b.as<Function>();
  if (!function->type_parameters.empty()) {
    const size_t paired = std::min(function->type_parameters.size(), other.type_parameters.size());
    const Type instance = solver.instantiate(a, std::span(other.type_parameters).first(paired)).function;
    return relate(instance, Function{other.parameters, other.result}, way) ? std::optional(b) : std::nullopt;
  }
  std::vector<Type> parameters = function->parameters;
  return relate_all(parameters, other.parameters, Way::Exact) &&
                 relate(function->result, other.result, Way::Exact)
             ? std::optional(b)
             : std::nullopt;
}

std::optional<Type> Typing::lesson(uint64_t site) {
  const auto found = assumptions_.types.find(site);
  if (found == assumptions_.types.end()) return std::nullopt;
  // Each use gets parts of its own, so that it can be filled or widened alone.
  const std::function<Type(const Type&)> renew = [&](const Type& type) -> Type {
    if (type.as<Hole>() != nullptr) return hole();
    if (const auto* prim = type.as<Prim>()) return *prim;
    return map_parts(type, renew, [&](const Size& size) { return assumptions_.resolve(size); });
  };
  return renew(found->second);
}

Type Typing::record(uint64_t site, Type type) { return sites_.emplace_back(site, std::move(type)).second; }

void Typing::learn(uint64_t site, const Type& type) {
  assumptions_.restart_if_stale();
  if (++assumptions_.type_lessons > max_lessons) {
    reporter_.fail(ErrorCode::Instantiation,
                   fmt::format("the type {} keeps changing", show(type).substr(0, 80)),
                   "annotate the variable that first holds it");
  }
  assumptions_.types.insert_or_assign(site, type);
}

void Typing::widen(const Type& part, const Type& wider) {
  bool is_found = false;
  const std::function<Type(const Type&)> replace = [&](const Type& type) {
    const Type current = head(type);
    if (!current.is(part)) return map_parts(current, replace);
    is_found = true;
    return solver.resolve(wider);
  };
  std::map<uint64_t, Type> lessons;
  for (const auto& [site, type] : sites_) {
    const Type widened = replace(type);
    if (std::exchange(is_found, false)) lessons.insert_or_assign(site, widened);
  }
  if (lessons.empty()) return;
  learn(lessons.begin()->first, lessons.begin()->second);
  for (const auto& [site, type] : lessons) assumptions_.types.insert_or_assign(site, type);
  throw Restart{};
}

void Typing::assume_empty(const Type& hole) {
  std::vector<size_t> owners;
  for (size_t i = 0; i < sites_.size(); ++i) {
    if (contains(solver.resolve(sites_[i].second), hole)) owners.push_back(i);
  }
  empty_holes_.emplace_back(hole, std::move(owners));
}

void Typing::confirm_empty() {
  bool has_learned = false;
  for (const auto& [hole, owners] : empty_holes_) {
    if (is_hole(hole)) continue;
    has_learned = true;
    learn(0, solver.resolve(hole));  // It counts the attempt, even if no site can learn.
    for (const size_t i : owners)
      assumptions_.types.insert_or_assign(sites_[i].first, solver.resolve(sites_[i].second));
  }
  if (has_learned) throw Restart{};
}

}  // namespace nybble::check
