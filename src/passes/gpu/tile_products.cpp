// Each block fills a tile of the sums in shared memory, and then runs the epilogue on it.
#include <algorithm>
#include <bit>

#include "passes/gpu/passes.h"
#include "passes/lane_pattern.h"
#include "passes/plan/expressions.h"
#include "passes/plan/tiles.h"

namespace nybble::gpu {
namespace {

using plan::Expr;
using plan::Factor;
using plan::Product;

/// Up to this many lines, reading the other factor again for each four beats padding them to a square tile.
constexpr int64_t few_lines = 16;
constexpr int64_t most_held_lines = 4;
/// The held elements that a thread keeps in registers.
constexpr int64_t held_elements = 32;
constexpr int register_lines = 4;
/// A thread has a square of `register_lines` on a side.
constexpr int64_t panel_lines = 64;
static_assert(panel_lines * panel_lines == block_threads * register_lines * register_lines);

class ProductTiler {
 public:
  ProductTiler(Scheduling& scheduling, plan::Kernel& kernel)
      : classes_(scheduling.classes),
        plan_(scheduling.plan),
        kernel_(kernel),
        product_(kernel.product.value()),
        streamed_(product_.factors[0]),
        held_(product_.factors[1]),
        total_(plan_[product_.sums].dtype) {}

  void run() {
    product_.register_lines = register_lines;
    const int64_t tile = choose_dots() ? tile_for_dots() : tile_for_panels();
    for (Factor& factor : product_.factors) {
      plan::ExprId& element = factor.stage.stores[0].value;
      element = cast(factor.stage, element, total_);
    }
    kernel_.tiling = plan::Tiling{.tile = tile,
                                  .begin = tile * Size::variable("begin"),
                                  .length = Size::variable("length"),
                                  .granule = tile};
    enter_product_tile(plan_, kernel_);
    plan_[product_.sums].lay_out_row_major();
  }

 private:
  bool choose_dots() {
    if (streamed_.lines().extent != 1 && classes_.at_most(held_.lines().extent, few_lines)) return true;
    if (!classes_.at_most(streamed_.lines().extent, few_lines)) return false;
    std::swap(streamed_, held_);
    return true;
  }

  /// Whether this many steps of the depth stay together in memory, as a word of repacked weights does.
  bool lies_together(const Factor& factor, int lanes) const {
    const auto load = std::ranges::find(factor.stage.body, Expr::Kind::Load, &Expr::kind);
    const auto pattern = lane_pattern(plan_.offset_of(load->access), factor.depth().variable.id(),
                                      lanes * Size::variable("vector"), lanes);
    return pattern && pattern->back() < lanes;
  }

  int64_t tile_for_dots() {
    product_.method = Product::Method::Dots;
    while (product_.held_tile < most_held_lines &&
           !classes_.at_most(held_.lines().extent, product_.held_tile))
      product_.held_tile *= 2;
    const uint64_t fit =
        std::min<int64_t>(8 * widest_access / streamed_.bits, held_elements / product_.held_tile);
    plan::Lanes& lanes = streamed_.stage.lanes;
    lanes.main = static_cast<int>(std::bit_floor(fit));
    const bool lines_are_neighbours = is_across(plan_, classes_, streamed_);
    while (lines_are_neighbours && lanes.main > 1 && !lies_together(streamed_, lanes.main)) lanes.main /= 2;
    held_.stage.lanes.main = lanes.main;
    if (lines_are_neighbours) {
      product_.register_lines = 1;
      lanes.rows_together = Product::band_lines;
      lanes.threads = block_threads / lanes.rows_together;
      return lanes.rows_together;
    }
    // More threads to a line keep more of a small matrix in flight.
    const int many = block_threads / 2;
    lanes.threads = classes_.exceeds(streamed_.depth().extent, many * lanes.main - 1) ? many : warp_threads;
    return register_lines * block_threads / lanes.threads;
  }

  int64_t tile_for_panels() {
    product_.method = Product::Method::Panels;
    product_.held_tile = panel_lines;
    product_.step = 128 / total_.bytes();
    for (Factor& factor : product_.factors) {
      factor.stage.lanes.main = static_cast<int>(panel_lines * product_.step / block_threads);
      // Vectors run along the swept axis.
      factor.stage.swept =
          (is_across(plan_, classes_, factor) ? factor.lines() : factor.depth()).variable.id();
    }
    return panel_lines;
  }

  SizeClasses& classes_;
  plan::Plan& plan_;
  plan::Kernel& kernel_;
  Product& product_;
  Factor& streamed_;
  Factor& held_;
  const DType total_;
};

}  // namespace

void tile_products(Scheduling& scheduling) {
  plan::for_each_kernel(scheduling.plan.body, [&](plan::Kernel& kernel) {
    if (kernel.product) ProductTiler(scheduling, kernel).run();
  });
}

}  // namespace nybble::gpu
