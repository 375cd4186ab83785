// A kernel only ever moves later, to join the first step that needs it, so it passes no check that guards it.
#include <algorithm>

#include "passes/passes.h"
#include "passes/plan/limits.h"
#include "passes/plan/loop_order.h"

namespace nybble {
namespace {

using plan::Access;
using plan::Axis;
using plan::Kernel;
using plan::Stage;

/// Each store of the producer, with each access of the consumer to the same buffer.
std::vector<std::pair<Access, Access>> links_between(const Kernel& producer, Kernel& consumer) {
  std::vector<std::pair<Access, Access>> links;
  for (const Stage& writer : producer.stages) {
    for (const plan::Store& store : writer.stores) {
      Access written = store.access;
      if (store.kind == plan::Store::Kind::Packed) written.index.pop_back();
      for (Stage& reader : consumer.stages) {
        reader.for_each_access([&](const Access& access) {
          if (access.buffer == written.buffer) links.emplace_back(written, access);
        });
      }
    }
  }
  return links;
}

/// The producer and the consumer as one kernel, with the rows on which they agree.
Kernel joined(Kernel producer, Kernel consumer) {
  const auto links = links_between(producer, consumer);
  const auto always_meet = [&](const Axis& written, const Axis& read) {
    return written.extent == read.extent && std::ranges::all_of(links, [&](const auto& link) {
             const auto place = std::ranges::find(link.first.index, written.variable);
             return place != link.first.index.end() &&
                    link.second.index[place - link.first.index.begin()] == read.variable;
           });
  };
  Kernel kernel;
  Substitution renamed;
  for (const Axis& row : consumer.rows) {
    const auto match =
        std::ranges::find_if(producer.rows, [&](const Axis& own) { return always_meet(own, row); });
    if (match == producer.rows.end() || links.empty()) continue;
    if (ends_in_packing(consumer, row) || ends_in_packing(producer, *match)) continue;
    renamed[match->variable.id()] = row.variable;
    kernel.rows.push_back(row);
  }
  for (Stage& stage : producer.stages) rename_rows(stage, renamed);
  kernel.product = std::move(producer.product);
  kernel.stages = std::move(producer.stages);
  std::ranges::move(consumer.stages, std::back_inserter(kernel.stages));
  return kernel;
}

bool sweeps(const Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [](const Stage& stage) { return stage.swept.has_value(); });
}

/// Whether every stage can run on any rectangle of a product.
bool is_epilogue(const Kernel& kernel) {
  return std::ranges::all_of(kernel.stages,
                             [&](const Stage& stage) { return stage.axes.size() == kernel.rows.size(); });
}

class Fuser {
 public:
  Fuser(SizeClasses& classes, plan::Block& block) : classes_(classes), block_(block) {
    for (const plan::Step& step : block) uses_.push_back(uses_of(step));
  }

  /// Work on one value for each column could draw a kernel away from its rows, so it waits for a second
  /// round.
  void run(bool allow_columns) {
    allow_columns_ = allow_columns;
    for (size_t first = block_.size(); first-- > 0;) {
      std::optional<size_t> place = first;
      while (place) place = sink(*place);
    }
  }

 private:
  /// Joins the kernel at `place` with the first step that needs it, and gives the place of the two.
  std::optional<size_t> sink(size_t place) {
    const auto* producer = std::get_if<Kernel>(&block_[place].action);
    if (producer == nullptr) return std::nullopt;
    size_t next = place + 1;
    while (next < block_.size() && !uses_[next].must_follow(uses_[place])) ++next;
    auto* consumer = next < block_.size() ? std::get_if<Kernel>(&block_[next].action) : nullptr;
    if (consumer == nullptr || !may_join(*producer, *consumer)) return std::nullopt;
    Kernel kernel = joined(*producer, *consumer);
    if (kernel.product ? !is_epilogue(kernel) : !is_profitable(kernel, *producer)) return std::nullopt;

    *consumer = std::move(kernel);
    uses_[next] = uses_of(block_[next]);
    block_.erase(block_.begin() + static_cast<ptrdiff_t>(place));
    uses_.erase(uses_.begin() + static_cast<ptrdiff_t>(place));
    return next - 1;
  }

  static bool may_join(const Kernel& producer, const Kernel& consumer) {
    const bool is_host_work = producer.stages[0].axes.empty() && !sweeps(producer) && !producer.product;
    return !is_host_work && !producer.stays_apart && !consumer.stays_apart && !consumer.product &&
           producer.stages.size() + consumer.stages.size() <= most_stages;
  }

  bool is_profitable(const Kernel& kernel, const Kernel& producer) {
    const Size rows = count_of(kernel.rows);
    return std::ranges::all_of(kernel.stages, [&](const Stage& stage) {
      if (stage.axes.size() == kernel.rows.size()) return true;
      if (kernel.rows.empty() && stage.axes.size() > 1) return false;
      const Size row = stage.points(kernel.rows);
      const bool walks_columns =
          std::ranges::find(kernel.rows, stage.axes.back().variable, &Axis::variable) != kernel.rows.end();
      if (!walks_columns) return fits_in_cache(classes_, row, rows);
      return (allow_columns_ || sweeps(producer)) && !classes_.exceeds(row, cached_column);
    });
  }

  SizeClasses& classes_;
  plan::Block& block_;
  std::vector<plan::Uses> uses_;
  bool allow_columns_ = false;
};

}  // namespace

void fuse_kernels(Planning& planning) {
  plan::for_each_block(planning.plan.body, [&](plan::Block& block) {
    Fuser fuser(planning.classes, block);
    fuser.run(false);
    fuser.run(true);
  });
}

}  // namespace nybble
