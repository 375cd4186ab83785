#include "passes/emit/frame.h"

#include <algorithm>
#include <numeric>
#include <tuple>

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

// Outermost parts go first, so that they leave the inner loops. The constant goes last, into the instruction.
std::vector<Value> Frame::terms(const Size& size) {
  const auto outermost_first = [&](std::vector<Value>& parts) {
    std::ranges::sort(parts, {}, [&](Value part) {
      return std::tuple(part.code().has_value(), builder.depth_of(part), part.id);
    });
  };
  std::vector<Value> terms;
  for (const Term& term : size.terms()) {
    std::vector<Value> factors;
    factors.reserve(term.factors.size());
    for (const AtomPtr& factor : term.factors) factors.push_back(atom(factor));
    outermost_first(factors);
    terms.push_back(std::accumulate(factors.begin(), factors.end(), builder.index(term.coefficient),
                                    [](Value a, Value b) { return a * b; }));
  }
  outermost_first(terms);
  return terms;
}

Value Frame::size(const Size& size) {
  Value total = builder.index(0);
  for (Value term : terms(size)) total = total + term;
  return total;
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
  Value address = pointer(buffer);
  for (Value term : terms(offset * plan[buffer].dtype.bytes())) address = tile::offset(address, term);
  return address;
}

}  // namespace nybble::emit
