// Structural equality and hashing. Bound variables count by position, and aliases as what they stand for.
#include <algorithm>
#include <ranges>

#include "nybble/type.h"
#include "types/overloaded.h"

namespace nybble {
namespace types {
namespace {

class Comparison {
 public:
  explicit Comparison(bool maps_free) : maps_free_(maps_free) {}

  bool equal(const Type& first, const Type& second) {
    if (first.is(second) && pairs_.empty() && !maps_free_) return true;
    const Type a = expand(first);
    const Type b = expand(second);
    if (a.node().form.index() != b.node().form.index()) return false;
    if (a.as<Var>() != nullptr || a.as<Hole>() != nullptr) return same_variable(a, b);
    if (const auto* name = a.as<GlobalVar>())
      return maps_free_ ? name->name == b.as<GlobalVar>()->name : a.is(b);
    return std::visit([&]<class Form>(const Form& form) { return same(form, *b.as<Form>()); }, a.node().form);
  }

 private:
  bool equal(const std::vector<Type>& a, const std::vector<Type>& b) {
    return std::ranges::equal(a, b, [&](const Type& x, const Type& y) { return equal(x, y); });
  }

  bool equal(const Size& a, const Size& b) {
    Substitution renamed = sizes_;
    for (const Size& theirs : maps_free_ ? b.variables() : Shape{}) {
      for (const Size& ours : a.variables()) {
        if (ours.to_string() == theirs.to_string()) renamed.try_emplace(theirs.id(), ours);
      }
    }
    return a == (renamed.empty() ? b : b.substitute(renamed));
  }

  bool same_variable(const Type& a, const Type& b) {
    for (auto& pair : std::views::reverse(pairs_)) {
      if (pair.first.is(a) || pair.second.is(b)) return pair.first.is(a) && pair.second.is(b);
    }
    if (!maps_free_) return a.is(b);
    pairs_.emplace_back(a, b);
    return kind_of(a) == kind_of(b);
  }

  bool bind(const std::vector<Type>& a, const std::vector<Type>& b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      const auto* ours = a[i].as<Var>();
      const auto* theirs = b[i].as<Var>();
      if (ours == nullptr || theirs == nullptr || ours->kind != theirs->kind) return false;
      pairs_.emplace_back(a[i], b[i]);
      if (const auto id = theirs->size.as_variable()) sizes_[*id] = ours->size;
    }
    return true;
  }

  bool same(const Prim& a, const Prim& b) { return a.dtype == b.dtype; }
  bool same(const Pointer& a, const Pointer& b) { return a.scope == b.scope && equal(a.element, b.element); }
  bool same(const Tensor& a, const Tensor& b) {
    return equal(a.element, b.element) &&
           std::ranges::equal(a.axes, b.axes, [&](const Axis& x, const Axis& y) {
             if (x.index() != y.index()) return false;
             if (const auto* size = std::get_if<Size>(&x)) return equal(*size, std::get<Size>(y));
             return std::holds_alternative<AnySize>(x) || equal(std::get<Type>(x), std::get<Type>(y));
           });
  }
  bool same(const Tuple& a, const Tuple& b) { return equal(a.items, b.items); }
  bool same(const Record& a, const Record& b) {
    return a.name == b.name && a.fields == b.fields && equal(a.items, b.items);
  }
  bool same(const Function& a, const Function& b) {
    return bind(a.type_parameters, b.type_parameters) && equal(a.parameters, b.parameters) &&
           equal(a.result, b.result) && equal(a.constraints, b.constraints);
  }
  bool same(const Ref& a, const Ref& b) { return equal(a.content, b.content); }
  bool same(const Call& a, const Call& b) {
    return equal(a.callee, b.callee) && equal(a.arguments, b.arguments);
  }
  bool same(const Relation& a, const Relation& b) {
    return a.name == b.name && a.inputs == b.inputs && a.attributes == b.attributes &&
           equal(a.arguments, b.arguments);
  }
  bool same(const Fact& a, const Fact& b) {
    const bool has_sign = a.fact.relation == SizeFact::Relation::NotNegative;
    return a.fact.relation == b.fact.relation &&
           (equal(a.fact.size, b.fact.size) || (!has_sign && equal(a.fact.size, -b.fact.size)));
  }
  bool same(const Alias& a, const Alias& b) {
    return bind(a.parameters, b.parameters) && equal(a.body, b.body);
  }
  bool same(const Data& a, const Data& b) {
    return equal(a.name, b.name) && bind(a.parameters, b.parameters) &&
           std::ranges::equal(a.constructors, b.constructors,
                              [&](const Constructor& x, const Constructor& y) {
                                return x.name == y.name && x.fields == y.fields && equal(x.items, y.items);
                              });
  }
  template <class Variable>
  bool same(const Variable&, const Variable&) {
    return false;
  }

  bool maps_free_;
  Replacements pairs_;
  Substitution sizes_;  // From the second type's bound sizes to the first's.
};

}  // namespace

bool equivalent(const Type& a, const Type& b) { return Comparison(true).equal(a, b); }

}  // namespace types

bool Type::operator==(const Type& other) const { return types::Comparison(false).equal(*this, other); }

size_t Type::hash() const {
  using namespace types;
  const Type type = expand(*this);
  size_t hash = type.node().form.index();
  const auto mix = [&](size_t part) { hash = (hash ^ part) * 0x100000001b3 + (hash >> 29); };
  const auto mix_name = [&](std::string_view name) { mix(std::hash<std::string_view>()(name)); };
  std::visit(Overloaded{[&](const Prim& prim) { mix_name(prim.dtype.name()); },
                        [&](const Tensor& tensor) {
                          for (const Axis& axis : tensor.axes) {
                            const auto* size = std::get_if<Size>(&axis);
                            mix(size != nullptr ? size->constant().value_or(-1) + 3 : axis.index());
                          }
                        },
                        [&](const Record& record) { mix_name(record.name); },
                        [&](const GlobalVar& name) { mix_name(name.name); },
                        [&](const Relation& relation) { mix_name(relation.name); },
                        [&](const Data& data) { mix(data.name.hash()); }, [](const auto&) {}},
             type.node().form);
  for_each_part(type, [&](const Type& part) { mix(part.hash()); });
  return hash;
}

}  // namespace nybble
