#include "aot/variants.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "aot/formulas.h"
#include "codegen/codegen.h"
#include "embedded/formula.h"
#include "nybble/process.h"
#include "passes/pipeline.h"

namespace nybble::aot {
namespace {

using Sizes = std::map<std::string, int64_t>;

/// No more likely calls are added to a tier once it has this much code, or this many variants.
constexpr size_t tier_bytes = size_t{160} << 10;
constexpr size_t most_likely_calls = 10;
/// One of each class of a batch, and of a row: see docs/architecture.md.
constexpr int64_t likely_sizes[] = {1, 16, 64, 2, 3, 4, 8, int64_t{1} << 21};

/// `embedded/processor.cpp` tests for the same features.
std::optional<Target> target_of(std::string_view architecture, int tier) {
  if (architecture == "aarch64")
    return tier == NYBBLE_BASELINE ? std::optional(codegen::find_target("aarch64")) : std::nullopt;
  if (tier != NYBBLE_AVX512) return codegen::find_target(tier == NYBBLE_AVX2 ? "x86-64-v3" : "x86-64");
  return codegen::find_target("x86-64-v4", "+avx512vnni,+avx512vbmi");
}

std::string failure_text(const tile::Failure& failure) {
  std::string text = graph::describe_failure(failure.message, failure.span, {});
  std::ranges::replace_if(text, [](char byte) { return byte == '\0' || byte == '\1'; }, ' ');
  size_t hole = text.size() - failure.message.text.size();
  for (size_t i = 0; i < failure.message.sizes.size() && (hole = text.find("{}", hole)) != std::string::npos;
       ++i)
    text.replace(hole, 2, "\1");
  return text;
}

enum class Order : uint8_t {
  RowMajor,
  Sliced,        // With a gap after each row, each plane and so on.
  ChannelsLast,  // If it has the four axes of an image; otherwise row-major.
};

constexpr size_t image_rank = 4;

Layout laid_out(const std::vector<int64_t>& shape, Order order) {
  std::vector<size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (order == Order::ChannelsLast && shape.size() == image_rank) fastest_first = {1, 3, 2, 0};
  const int64_t padding = order == Order::Sliced ? 8 : 0;
  Layout layout{shape, shape};
  int64_t step = 1;
  for (const size_t axis : fastest_first) {
    layout.strides[axis] = step;
    if (__builtin_mul_overflow(step, shape[axis] + padding, &step))
      throw CallError("the example is too large");
  }
  return layout;
}

std::vector<int64_t> result_shape(const std::vector<int64_t>& formulas, const ExampleCall& call) {
  std::vector<int64_t> shape;
  const auto extent = [&](int64_t slot, int64_t axis) { return call.arguments[slot].shape[axis]; };
  for (const int64_t* next = formulas.data(); next != formulas.data() + formulas.size();)
    shape.push_back(embedded::size_of(next, extent));
  return shape;
}

struct Example {
  Sizes sizes{};
  int64_t others;  // The value of every other size.
  Guarding guarding = Guarding::EveryAnswer;
  bool is_packed = false;
  Order inputs = Order::RowMajor;
  Order outputs = Order::RowMajor;
};

class TierCompiler {
 public:
  TierCompiler(const Signature& signature, const EntryCode& code, Target target, std::string stem,
               codegen::Directives& directives)
      : signature_(signature),
        code_(code),
        target_(std::move(target)),
        stem_(std::move(stem)),
        directives_(directives) {}

  std::vector<Variant> compile(const std::vector<Sizes>& wanted, bool is_specialised) {
    const Example general{.others = large(), .guarding = Guarding::LayoutAlone};
    const Variant last = add(*signature_.general, call_for(*signature_.general, general)).value();
    std::vector<Variant> variants;
    if (is_specialised) variants = specialise(wanted);
    variants.push_back(last);
    return variants;
  }

 private:
  /// Past every boundary but that of the longest rows, yet small enough for the strides to fit.
  int64_t large() const {
    size_t rank = 0;
    for (const graph::TensorType& type : signature_.general->types) rank = std::max(rank, type.rank());
    return rank <= 5 ? 4096 : rank <= 7 ? 256 : 8;
  }

  /// Beside a product, four axes are those of attention; and its code is large, and its time not in a copy.
  bool may_take_images() const {
    const auto is_image = [](const Slot& slot) {
      return slot.type.axes.size() == image_rank && !slot.is_quantized;
    };
    return std::ranges::any_of(signature_.slots, is_image) &&
           std::ranges::none_of(signature_.general->body.nodes, &graph::Node::is<graph::Contract>);
  }

  std::vector<Variant> specialise(const std::vector<Sizes>& wanted) {
    std::vector<Variant> exact;
    std::vector<Variant> wide;
    const size_t bytes_before = directives_.bytes();
    const auto try_adding = [&](std::vector<Variant>& list, const Example& example) {
      const std::optional<ExampleCall> call = valid_call(example);
      const std::optional<Variant> variant = call ? add(*signature_.instance.function, *call) : std::nullopt;
      if (variant) list.push_back(*variant);
      return variant.has_value();
    };
    for (const Sizes& sizes : wanted) try_adding(exact, {sizes, large()});
    try_adding(wide, {.others = large(), .guarding = Guarding::Assumptions, .is_packed = true});
    try_adding(wide, {.others = large(), .guarding = Guarding::Assumptions});
    // It fills blocks of 32, and nothing longer.
    const int64_t uneven = large() + 32;
    const bool minds_uneven = try_adding(wide, {.others = uneven, .guarding = Guarding::Assumptions});

    const std::string usual = plan_of({.others = large()});
    std::vector<Example> likely;
    for (const std::string& name : signature_.sizes()) {
      for (const int64_t value : likely_sizes) {
        // An axis of 1 always has a plan of its own, which is worth having only where other small sizes do.
        const std::string plan = plan_of({{{name, value == 1 ? 2 : value}}, large()});
        if (plan.empty() || plan == usual) continue;
        likely.push_back({{{name, value}}, large()});
        if (likely.size() == 1 && minds_uneven) likely.push_back({{{name, value}}, uneven});
      }
      for (const Example& example : std::exchange(likely, {})) {
        if (exact.size() < wanted.size() + most_likely_calls &&
            directives_.bytes() - bytes_before < tier_bytes)
          try_adding(exact, example);
      }
      if (exact.size() >= wanted.size() + most_likely_calls ||
          directives_.bytes() - bytes_before >= tier_bytes)
        break;
    }
    const auto add_for_strides = [&](Guarding guarding, Order inputs, Order outputs) {
      const Example example{{}, large(), guarding, false, inputs, outputs};
      if (directives_.bytes() - bytes_before < tier_bytes && try_adding(wide, example))
        wide.back().is_for_strides = true;
    };
    add_for_strides(Guarding::Assumptions, Order::Sliced, Order::RowMajor);
    if (may_take_images()) {
      // Images are seldom large on every axis.
      add_for_strides(Guarding::LayoutAlone, Order::ChannelsLast, Order::ChannelsLast);
      add_for_strides(Guarding::LayoutAlone, Order::ChannelsLast, Order::RowMajor);
    }
    exact.insert(exact.end(), wide.begin(), wide.end());
    return exact;
  }

  ExampleCall call_for(const graph::Function& function, const Example& example) const {
    ExampleCall call{.guarding = example.guarding};
    for (const std::vector<int64_t>& shape : signature_.shapes_for([&](const std::string& name) {
           return example.sizes.contains(name) ? example.sizes.at(name) : example.others;
         })) {
      const DType dtype = function.type(function.body.parameters[call.arguments.size()]).dtype;
      call.arguments.push_back(laid_out(shape, example.inputs));
      call.arguments.back().packed =
          example.is_packed && dtype.bits() < 8 && !call.arguments.back().shape.empty();
    }
    for (const auto& formulas : code_.formulas) {
      std::optional<Layout>& destination = call.destinations.emplace_back();
      if (formulas) destination = laid_out(result_shape(*formulas, call), example.outputs);
    }
    return call;
  }

  /// Empty if the function refuses these sizes.
  std::optional<ExampleCall> valid_call(const Example& example) const {
    try {
      ExampleCall call = call_for(*signature_.instance.function, example);
      std::vector<std::span<const int64_t>> shapes;
      for (const Layout& layout : call.arguments) shapes.emplace_back(layout.shape);
      graph::entry_sizes(*signature_.instance.function, shapes);
      return call;
    } catch (const CallError&) {
      return std::nullopt;
    }
  }

  std::string plan_of(const Example& example) const {
    const graph::Function& function = *signature_.instance.function;
    std::optional<ExampleCall> call = valid_call(example);
    if (!call) return "";
    // Destinations bring a check of a gather's indices, whose own size classes are worth no more code.
    if (std::ranges::any_of(function.body.nodes, &graph::Node::is<graph::Take>))
      std::ranges::fill(call->destinations, std::nullopt);
    return plan_text(function, *call, target_);
  }

  /// Empty if there is such code already.
  std::optional<Variant> add(const graph::Function& function, const ExampleCall& call) {
    check_interrupt();
    if (!plans_.insert(plan_text(function, call, target_)).second) return std::nullopt;
    const tile::Program program = lower(function, call, target_);
    Variant variant{fmt::format("{}_{}", stem_, plans_.size() - 1)};
    directives_.add(codegen::object_code(program, "entry"), "entry", variant.symbol);
    for (const tile::Failure& failure : program.failures) variant.failures.push_back(failure_text(failure));
    return variant;
  }

  const Signature& signature_;
  const EntryCode& code_;
  Target target_;
  std::string stem_;
  codegen::Directives& directives_;
  std::set<std::string> plans_;
};

}  // namespace

EntryCode compile_entry(const CEntry& entry, const std::string& stem, const BuildOptions& options,
                        codegen::Directives& directives) {
  const Signature& signature = entry.signature;
  // Results go straight to their last place, except where they may stay in a consumed argument.
  const bool consumes = std::ranges::any_of(entry.inputs, [](const CPort& port) {
    return std::ranges::any_of(port.operands, &Operand::is_consumed);
  });
  EntryCode code;
  for (size_t result = 0; result < signature.general->body.results.size(); ++result)
    code.formulas.push_back(consumes ? std::nullopt : shape_formulas(*signature.general, result));

  for (int tier = 0; tier < NYBBLE_TIERS; ++tier) {
    const std::optional<Target> target = target_of(options.target, tier);
    if (!target) continue;
    // Baseline x86-64 must be right, and need not be fast.
    const bool is_specialised = tier != NYBBLE_BASELINE || target->family != Target::Family::X86;
    code.tiers[tier] = TierCompiler(signature, code, *target, fmt::format("{}_{}", stem, tier), directives)
                           .compile(options.sizes, is_specialised);
  }
  return code;
}

}  // namespace nybble::aot
