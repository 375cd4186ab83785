#include "passes/emit/frame.h"

#include <algorithm>

#include "nybble/error.h"

namespace nybble::emit {

Frame::Frame(const plan::Plan& plan, const Target& target, std::string name, std::vector<DType> parameters)
    : plan(plan),
      target(target),
      builder(std::move(name), std::move(parameters)),
      status(builder.variable(builder.index(0))) {}

Size Frame::name(Value value) {
  if (const auto code = value.code()) return static_cast<int64_t>(*code);
  Size variable = Size::variable("v");
  bind(variable, value);
  return variable;
}

Value Frame::outer_size(const Size& variable) {
  throw InternalError("the size " + variable.to_string() + " has no value");
}

Value Frame::atom(const AtomPtr& atom) {
  switch (atom->kind) {
    case Atom::Kind::Variable: break;
    case Atom::Kind::FloorDiv: return size(atom->left) / size(atom->right);
    case Atom::Kind::Min: return min(size(atom->left), size(atom->right));
    case Atom::Kind::Max: return max(size(atom->left), size(atom->right));
  }
  const auto found = sizes_.find(atom->id);
  return found != sizes_.end() ? found->second : outer_size(Size(atom));
}

Value Frame::size(const Size& size) {
  // Outermost parts first, so that they leave the inner loops. The constant goes last, into the address.
  const auto combine = [&](std::vector<Value> parts, Primitive primitive, Value total) {
    std::ranges::sort(parts, {}, [&](Value part) { return std::pair(builder.depth_of(part), part.id); });
    for (Value part : parts) total = apply(primitive, total, part);
    return total;
  };
  std::vector<Value> terms;
  int64_t constant = 0;
  for (const Term& term : size.terms()) {
    std::vector<Value> factors;
    factors.reserve(term.factors.size());
    for (const AtomPtr& factor : term.factors) factors.push_back(atom(factor));
    if (factors.empty()) {
      constant = term.coefficient;
    } else {
      terms.push_back(combine(factors, Primitive::Mul, builder.index(term.coefficient)));
    }
  }
  return combine(terms, Primitive::Add, builder.index(0)) + constant;
}

Value Frame::holds(const SizeFact& fact) {
  const Value value = size(fact.size);
  switch (fact.relation) {
    case SizeFact::Relation::Zero: return equal(value, 0);
    case SizeFact::Relation::NotZero: return differ(value, 0);
    case SizeFact::Relation::NotNegative: break;
  }
  return value >= 0;
}

Value Frame::address(plan::BufferId buffer, const Size& offset) {
  return tile::offset(pointer(buffer), size(offset * plan[buffer].dtype.bytes()));
}

}  // namespace nybble::emit
