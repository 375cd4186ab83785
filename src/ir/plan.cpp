#include "ir/plan.h"

#include <algorithm>
#include <numeric>

namespace nybble::plan {
namespace {

struct UseCollector {
  Uses& uses;

  void operator()(const Stage& stage) const {
    for (const Expr& expr : stage.body) {
      if (expr.kind == Expr::Kind::Load) uses.reads.insert(expr.access.buffer);
    }
    for (const Store& store : stage.stores) uses.writes.insert(store.access.buffer);
  }
  void operator()(const Kernel& kernel) const {
    std::ranges::for_each(kernel.stages, *this);
    if (!kernel.product) return;
    for (const Factor& factor : kernel.product->factors) {
      (*this)(factor.stage);
      if (factor.scales) (*this)(*factor.scales);
    }
  }
  void operator()(const Block& block) const {
    for (const Step& step : block) std::visit(*this, step.action);
  }
  void operator()(const Check& /*step*/) const {}
  void operator()(const Assert& step) const { uses.reads.insert(step.condition); }
  void operator()(const BindSize& step) const { uses.reads.insert(step.source); }
  void operator()(const Allocate& step) const { uses.writes.insert(step.buffer); }
  void operator()(const Release& step) const { uses.writes.insert(step.buffer); }
  void operator()(const Unshare& step) const { uses.writes.insert(step.buffer); }
  void operator()(const Assign& step) const {
    uses.reads.insert(step.from);
    uses.writes.insert(step.to);
  }
  void operator()(const If& step) const {
    uses.reads.insert(step.condition);
    (*this)(step.then_block);
    (*this)(step.else_block);
  }
  void operator()(const While& step) const {
    uses.reads.insert(step.condition);
    (*this)(step.body);
  }
  void operator()(const Adopt& step) const { (*this)(Assign{step.buffer, step.argument}); }
  void operator()(const ReadTag& step) const { (*this)(Assign{step.tag, step.object}); }
  void operator()(const Construct& step) const {
    uses.reads.insert(step.fields.begin(), step.fields.end());
    uses.writes.insert(step.object);
  }
  void operator()(const Overwrite& step) const {
    uses.reads.insert(step.fields.begin(), step.fields.end());
    uses.reads.insert(step.object);
  }
  void operator()(const Open& step) const {
    uses.reads.insert(step.object);
    uses.writes.insert(step.fields.begin(), step.fields.end());
  }
  void operator()(const Invoke& step) const {
    uses.reads.insert(step.arguments.begin(), step.arguments.end());
    uses.writes.insert(step.results.begin(), step.results.end());
  }
  void operator()(const Routine& step) const { (*this)(step.body); }
};

}  // namespace

ExprId Stage::add(Expr expr) {
  // An equal expression comes after its operands, so the search can stop there.
  const size_t first = expr.operands.empty() ? 0 : static_cast<size_t>(std::ranges::max(expr.operands));
  for (size_t i = first; i < body.size(); ++i) {
    if (body[i] == expr) return static_cast<ExprId>(i);
  }
  body.push_back(std::move(expr));
  return static_cast<ExprId>(body.size() - 1);
}

void Stage::drop_unused() {
  std::vector<bool> used(body.size());
  for (const Store& store : stores) used[static_cast<size_t>(store.value)] = true;
  for (size_t i = body.size(); i-- > 0;) {
    // A position is checked even where the index that it defines has simplified away.
    if (body[i].variable != 0) used[i] = true;
    if (!used[i]) continue;
    for (ExprId operand : body[i].operands) used[static_cast<size_t>(operand)] = true;
  }
  std::vector<ExprId> renamed(body.size());
  std::vector<Expr> kept;
  for (size_t i = 0; i < body.size(); ++i) {
    if (!used[i]) continue;
    for (ExprId& operand : body[i].operands) operand = renamed[static_cast<size_t>(operand)];
    renamed[i] = static_cast<ExprId>(kept.size());
    kept.push_back(std::move(body[i]));
  }
  body = std::move(kept);
  for (Store& store : stores) store.value = renamed[static_cast<size_t>(store.value)];
}

void Stage::substitute(const Substitution& values) {
  for_each_access([&](Access& access) { access.index = nybble::substitute(access.index, values); });
  for (Expr& expr : body) {
    expr.size = expr.size.substitute(values);
  }
  for (Axis& axis : axes) axis.extent = axis.extent.substitute(values);
}

const Axis* Stage::find_axis(VariableId variable) const {
  const auto found = std::ranges::find(axes, variable, [](const Axis& axis) { return axis.variable.id(); });
  return found == axes.end() ? nullptr : &*found;
}

void Stage::for_each_access(const std::function<void(Access&)>& visit) {
  for (Expr& expr : body) {
    if (expr.kind == Expr::Kind::Load) visit(expr.access);
  }
  for (Store& store : stores) visit(store.access);
}

Size Stage::points(std::span<const Axis> rows) const {
  Size count = 1;
  Substitution at_start;
  for (const Axis& axis : axes) {
    if (std::ranges::find(rows, axis.variable, &Axis::variable) == rows.end()) {
      count = count * axis.extent.substitute(at_start);
    }
    at_start[axis.variable.id()] = 0;
  }
  return count;
}

Size count_of(std::span<const Axis> axes) {
  Size count = 1;
  for (const Axis& axis : axes) count = count * axis.extent;
  return count;
}

Kernel kernel_of(Stage stage) {
  Kernel kernel;
  std::ranges::copy_if(stage.axes, std::back_inserter(kernel.rows),
                       [&](const Axis& axis) { return axis.variable.id() != stage.swept; });
  kernel.stages.push_back(std::move(stage));
  return kernel;
}

int Stage::cost(const Expr& expr) const {
  switch (expr.kind) {
    case Expr::Kind::Constant:
    case Expr::Kind::Bitcast: return 0;
    case Expr::Kind::Index:
    case Expr::Kind::Load: return 1;
    case Expr::Kind::Map: return row_of(expr.primitive).cost;
    case Expr::Kind::Cast: return cast_cost((*this)[expr.operands[0]].dtype, expr.dtype);
    case Expr::Kind::Position:
    case Expr::Kind::Field:
    case Expr::Kind::Lookup: break;
  }
  return 3;
}

int Stage::cost() const {
  int total = static_cast<int>(stores.size());
  for (const Expr& expr : body) total += cost(expr);
  return total;
}

bool Uses::must_follow(const Uses& earlier) const {
  return std::ranges::any_of(earlier.writes, [&](BufferId buffer) { return touches(buffer); }) ||
         std::ranges::any_of(earlier.reads, [&](BufferId buffer) { return writes.contains(buffer); });
}

Uses uses_of(const Stage& stage) {
  Uses uses;
  UseCollector{uses}(stage);
  return uses;
}

Uses uses_of(const Step& step) {
  Uses uses;
  std::visit(UseCollector{uses}, step.action);
  return uses;
}

BufferId Plan::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

int64_t Plan::add_failure(graph::Message message, Span span) {
  failures.push_back({std::move(message), std::move(span)});
  return static_cast<int64_t>(failures.size());
}

Size Plan::offset_of(const Access& access) const {
  const Shape& strides = (*this)[access.buffer].strides.value();
  return std::inner_product(access.index.begin(), access.index.end(), strides.begin(), Size(0));
}

Size Plan::offset_of(const Stage& stage, const Store& store) const {
  if (store.kind != Store::Kind::Packed) return offset_of(store.access);
  Access row = store.access;
  row.index.back() = 0;
  return 8 * offset_of(row) + stage[store.value].dtype.bits() * store.access.index.back();
}

bool Plan::walk_as_one(const Stage& stage, const Axis& outer, const Axis& inner) const {
  std::vector<Size> positions;
  const auto is_placed = [&](const Access& access) { return (*this)[access.buffer].strides.has_value(); };
  for (const Expr& expr : stage.body) {
    if (expr.size != 0) positions.push_back(expr.size);
    if (expr.kind == Expr::Kind::Load && is_placed(expr.access)) positions.push_back(offset_of(expr.access));
  }
  for (const Store& store : stage.stores) {
    if (is_placed(store.access)) positions.push_back(offset_of(stage, store));
  }
  for (const Axis& axis : stage.axes) positions.push_back(axis.extent);

  const Substitution joined{{inner.variable.id(), Size::variable("joined") - outer.variable * inner.extent}};
  return std::ranges::none_of(positions, [&](const Size& position) {
    return position.substitute(joined).mentions(outer.variable.id());
  });
}

int cast_cost(DType from, DType to) {
  const auto side = [](DType dtype, int emulated) { return dtype.is_native() ? 0 : emulated; };
  return 1 + side(from, from.bits() == 16 ? 0 : 4) + side(to, to.bits() == 16 ? 5 : 10);
}

void Buffer::lay_out(std::vector<size_t> slowest_first) {
  order = std::move(slowest_first);
  strides.emplace(shape.size());
  Size stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    (*strides)[order[i]] = stride;
    stride = stride * shape[order[i]];
  }
}

void Buffer::lay_out_row_major() {
  std::vector<size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  lay_out(std::move(axes));
}

void for_each_block(Block& block, const std::function<void(Block&)>& visit) {
  visit(block);
  for (Step& step : block) {
    if (auto* loop = std::get_if<While>(&step.action)) for_each_block(loop->body, visit);
    if (auto* routine = std::get_if<Routine>(&step.action)) for_each_block(routine->body, visit);
    if (auto* branch = std::get_if<If>(&step.action)) {
      for_each_block(branch->then_block, visit);
      for_each_block(branch->else_block, visit);
    }
  }
}

void for_each_kernel(Block& block, const std::function<void(Kernel&)>& visit) {
  for_each_block(block, [&](Block& steps) {
    for (Step& step : steps) {
      if (auto* kernel = std::get_if<Kernel>(&step.action)) visit(*kernel);
    }
  });
}

std::map<BufferId, int> count_users(Block& block) {
  std::map<BufferId, int> users;
  for_each_block(block, [&](const Block& steps) {
    for (const Step& step : steps) {
      if (std::holds_alternative<If>(step.action) || std::holds_alternative<While>(step.action) ||
          std::holds_alternative<Routine>(step.action))
        continue;
      Uses uses = uses_of(step);
      uses.reads.merge(uses.writes);
      for (BufferId buffer : uses.reads) ++users[buffer];
    }
  });
  return users;
}

void for_each_stage(Kernel& kernel, const std::function<void(Stage&)>& visit) {
  std::ranges::for_each(kernel.stages, visit);
  if (!kernel.product) return;
  for (Factor& factor : kernel.product->factors) {
    visit(factor.stage);
    if (factor.scales) visit(*factor.scales);
  }
}

}  // namespace nybble::plan
