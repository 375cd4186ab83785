// One tile function in the making, and what the plan's sizes and buffers are inside it.
#pragma once

#include <map>

#include "ir/plan.h"
#include "ir/tile_builder.h"

namespace nybble::emit {

using tile::Value;

class Frame {
 public:
  Frame(const plan::Plan& plan, const Target& target, std::string name, std::vector<DType> parameters);
  virtual ~Frame() = default;

  const plan::Plan& plan;
  const Target& target;
  tile::Builder builder;
  /// Not zero once the data has caused a fault.
  const tile::Variable status;

  void bind(const Size& variable, Value value) { sizes_[variable.id()] = value; }
  /// A new variable that has this value, so that it can stand in a `Size`.
  Size name(Value value);
  Value size(const Size& size);
  Value holds(const SizeFact& fact);
  /// `offset` counts elements.
  Value address(plan::BufferId buffer, const Size& offset);

  virtual Value pointer(plan::BufferId buffer) = 0;
  /// Whether the buffer is a scalar that nothing changes while this function runs.
  virtual bool is_fixed(plan::BufferId /*buffer*/) const { return false; }
  /// A bool that says whether stores to the buffer should pass the cache; unset if they never should.
  virtual Value streams(plan::BufferId /*buffer*/) { return {}; }

 protected:
  /// A variable that this function has not bound.
  virtual Value outer_size(const Size& variable);

 private:
  Value atom(const AtomPtr& atom);
  std::vector<Value> terms(const Size& size);

  std::map<VariableId, Value> sizes_;
};

}  // namespace nybble::emit
