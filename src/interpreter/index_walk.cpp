#include "interpreter/index_walk.h"

#include <algorithm>

#include "nybble/error.h"

namespace nybble::interpreter {

IndexWalk::IndexWalk(std::span<const Size> axes, Extents shape, std::span<const Size> sizes,
                     const SizeValues& known)
    : shape_(std::move(shape)), index_(axes.size()) {
  for (const Size& size : sizes) sums_.push_back(resolve(size, axes, known));
}

int64_t IndexWalk::position_in(const Array& array) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < sums_.size(); ++axis) {
    const int64_t index = value(axis);
    if (index < 0 || index >= array.shape()[axis]) throw InternalError("an index map leaves its tensor");
    position = position * array.shape()[axis] + index;
  }
  return position;
}

IndexWalk::Sum IndexWalk::resolve(const Size& size, std::span<const Size> axes,
                                  const SizeValues& known) const {
  const auto address_of = [&](const Atom& atom) -> const int64_t* {
    if (atom.kind != Atom::Kind::Variable) return nullptr;
    const auto axis = std::ranges::find(axes, atom.id, &Size::id);
    if (axis != axes.end()) return &index_[axis - axes.begin()];
    const auto found = known.find(atom.id);
    if (found == known.end()) throw InternalError("the size " + atom.name + " has no value");
    return &found->second;
  };
  Sum sum;
  for (const Term& term : size.terms()) {
    sum.push_back({term.coefficient, {}});
    for (const AtomPtr& atom : term.factors) {
      sum.back().factors.push_back({atom->kind, address_of(*atom), resolve(atom->left, axes, known),
                                    resolve(atom->right, axes, known)});
    }
  }
  return sum;
}

int64_t IndexWalk::evaluate(const Sum& sum) {
  uint64_t total = 0;
  for (const auto& [coefficient, factors] : sum) {
    auto product = static_cast<uint64_t>(coefficient);
    for (const auto& [kind, variable, left, right] : factors) {
      product *= variable != nullptr ? *variable : atom_value(kind, evaluate(left), evaluate(right));
    }
    total += product;
  }
  return static_cast<int64_t>(total);
}

}  // namespace nybble::interpreter
