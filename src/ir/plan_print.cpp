#include <fmt/format.h>

#include "formats/scalar.h"
#include "ir/plan.h"

namespace nybble::plan {
namespace {

std::string list_text(const Shape& sizes) {
  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  for (const Size& size : sizes) texts.push_back(size.to_string());
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string axes_text(const std::vector<Axis>& axes) {
  std::vector<std::string> texts;
  texts.reserve(axes.size());
  for (const Axis& axis : axes) {
    texts.push_back(fmt::format("{} < {}", axis.variable.to_string(), axis.extent.to_string()));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan) {}

  std::string print() && {
    line("plan " + plan_.name);
    ++depth_;
    for (const auto& [variable, value] : plan_.derived_sizes) {
      line(fmt::format("let {} = {}", variable.to_string(), value.to_string()));
    }
    std::vector<std::string> guards;
    guards.reserve(plan_.guards.size());
    for (const SizeFact& guard : plan_.guards) guards.push_back(guard.to_string());
    line(fmt::format("for calls where {}", fmt::join(guards, ", ")));
    --depth_;
    indented(plan_.body);
    return std::move(text_);
  }

  void operator()(const Kernel& kernel) {
    if (!kernel.tiling) {
      for (const Stage& stage : kernel.stages) print_body(stage);
      return;
    }
    if (count_of(kernel.rows) == 0) return;
    line(kernel.rows.empty() ? "kernel"
                             : fmt::format("kernel, parallel over {}, in tiles of {}", axes_text(kernel.rows),
                                           kernel.tiling->tile.to_string()));
    ++depth_;
    if (kernel.product) print_product(*kernel.product);
    for (const Stage& stage : kernel.stages) {
      for (BufferId id : uses_of(stage).writes) {
        if (plan_[id].storage == Storage::Scratch) line("scratch " + declaration(id));
      }
      line(stage.axes.empty() ? "once" : "for " + axes_text(stage.axes));
      ++depth_;
      print_body(stage);
      --depth_;
    }
    --depth_;
  }
  void operator()(const Check& step) { line("check " + step.fact.to_string()); }
  void operator()(const Assert& step) { line("assert " + name(step.condition)); }
  void operator()(const BindSize& step) {
    line(fmt::format("let {} = {}", step.variable.to_string(), name(step.source)));
  }
  void operator()(const Allocate& step) {
    const bool is_result = plan_[step.buffer].storage == Storage::Result;
    line((is_result ? "allocate " : "allocate temporary ") + declaration(step.buffer));
  }
  void operator()(const Release& step) { line("release " + name(step.buffer)); }
  void operator()(const Assign& step) { line(fmt::format("{} = {}", name(step.to), name(step.from))); }
  void operator()(const Unshare& step) { line("copy if shared " + name(step.buffer)); }
  void operator()(const If& step) {
    line("if " + name(step.condition));
    indented(step.then_block);
    line("else");
    indented(step.else_block);
  }
  void operator()(const While& step) {
    line("while " + name(step.condition));
    indented(step.body);
  }
  void operator()(const Adopt& step) {
    line(fmt::format("{} = consume {}", name(step.buffer), name(step.argument)));
  }
  void operator()(const Construct& step) {
    line(fmt::format("{} = {}{}({})", name(step.object), step.is_closure ? "closure" : "construct", step.tag,
                     names(step.fields)));
  }
  void operator()(const Overwrite& step) {
    line(fmt::format("overwrite {} with {}", name(step.object), names(step.fields)));
  }
  void operator()(const ReadTag& step) {
    line(fmt::format("{} = tag of {}", name(step.tag), name(step.object)));
  }
  void operator()(const Open& step) {
    line(fmt::format("{} = open {}", names(step.fields), name(step.object)));
  }
  void operator()(const Invoke& step) {
    line(fmt::format("({}) = {}({})", names(step.results),
                     step.routine ? fmt::format("routine{}", *step.routine) : "apply",
                     names(step.arguments)));
  }
  void operator()(const Routine& step) {
    line(fmt::format("routine{}({}) -> ({}), for {}", step.number, names(step.parameters),
                     names(step.results), step.name));
    indented(step.body);
  }

 private:
  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + '\n'; }

  void indented(const Block& block) {
    ++depth_;
    for (const Step& step : block) std::visit(*this, step.action);
    --depth_;
  }

  const std::string& name(BufferId id) const { return plan_[id].name; }

  std::string names(const std::vector<BufferId>& ids) const {
    std::string text;
    for (BufferId id : ids) text += (text.empty() ? "" : ", ") + name(id);
    return text;
  }

  std::string declaration(BufferId id) const {
    return fmt::format("{}: {}{}", name(id), plan_[id].dtype.name(), list_text(plan_[id].shape));
  }

  std::string access_text(const Access& access) const {
    return name(access.buffer) + (access.index.empty() ? "" : list_text(access.index));
  }

  std::string operand_text(const Stage& stage, ExprId id) const {
    const Expr& expr = stage[id];
    if (expr.kind == Expr::Kind::Constant) return code_to_string(expr.code, expr.dtype);
    if (expr.kind == Expr::Kind::Index)
      return fmt::format("{}({})", expr.dtype.name(), expr.size.to_string());
    if (expr.kind == Expr::Kind::Load) return access_text(expr.access);
    if (expr.variable != 0) return expr.variable.to_string();
    return fmt::format("%{}", static_cast<uint32_t>(id));
  }

  void print_expr(const Stage& stage, ExprId id) {
    const Expr& expr = stage[id];
    std::vector<std::string> arguments;
    arguments.reserve(expr.operands.size());
    for (ExprId operand : expr.operands) arguments.push_back(operand_text(stage, operand));
    std::string function(expr.kind == Expr::Kind::Map ? row_of(expr.primitive).name : expr.dtype.name());
    if (expr.kind == Expr::Kind::Bitcast) function = "bitcast to " + function;
    if (expr.kind == Expr::Kind::Position) function = "position below " + expr.size.to_string() + " ";
    if (expr.kind == Expr::Kind::Field) function += " from bit " + expr.size.to_string() + " of ";
    if (expr.kind == Expr::Kind::Lookup) function = "look up " + function;
    if (expr.mode.rounding != Rounding::NearestEven) arguments.emplace_back(name_of(expr.mode.rounding));
    if (expr.mode.saturate) arguments.emplace_back("saturate");
    line(fmt::format("{} = {}({})", operand_text(stage, id), function, fmt::join(arguments, ", ")));
  }

  void print_product(const Product& product) {
    line(fmt::format("product by {}, {} to a word, into scratch {}",
                     std::array{"panels", "dots", "strips"}[static_cast<size_t>(product.method)],
                     product.group, declaration(product.sums)));
    for (const Factor& factor : product.factors) {
      line((&factor == product.factors.data() ? "streamed, for " : "held, for ") +
           axes_text(factor.stage.axes));
      ++depth_;
      print_body(factor.stage);
      if (factor.scales) print_body(*factor.scales);
      --depth_;
    }
  }

  void print_body(const Stage& stage) {
    for (size_t i = 0; i < stage.body.size(); ++i) {
      if (!stage.body[i].operands.empty()) print_expr(stage, static_cast<ExprId>(i));
    }
    for (const Store& store : stage.stores) {
      std::string how;
      if (store.kind == Store::Kind::Packed) {
        how = "packed ";
      } else if (store.kind == Store::Kind::Transposed) {
        how = "transposed ";
      } else if (store.kind == Store::Kind::Factor) {
        how = "factor ";
      } else if (store.kind != Store::Kind::Each) {
        how = fmt::format("{} by {} over {} of ", store.kind == Store::Kind::Scan ? "scan" : "reduce",
                          row_of(store.combine).name, stage.find_axis(*stage.swept)->variable.to_string());
      }
      line(fmt::format("{} = {}{}", access_text(store.access), how, operand_text(stage, store.value)));
    }
  }

  const Plan& plan_;
  size_t depth_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Plan& plan) { return Printer(plan).print(); }

}  // namespace nybble::plan
