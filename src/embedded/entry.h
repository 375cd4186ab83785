// One call of an entry point, whichever way its arguments came.
#pragma once

#include "embedded/context.h"
#include "runtime/buffer.h"
#include "runtime/copy.h"

namespace nybble::embedded {

/// Calls `visit(position, leaf, operand)` for each leaf of the side, until one fails.
template <class Visit>
Code for_each_leaf(const nybble_side& side, const Visit& visit) {
  int position = 0;
  for (const nybble_type* type : std::span(side.types, side.count)) {
    for (const nybble_leaf& leaf : std::span(type->leaves, type->leaf_count)) {
      if (const Code code = visit(position, leaf, side.operands[position])) return code;
      position++;
    }
  }
  return success;
}

int leaf_count(const nybble_side& side);

/// The strides are plain products of the extents, which is what the code's guards compare them with.
void describe(runtime::View& view, void* data, int rank, const int64_t* shape);

class Call {
 public:
  Call(Context& context, const nybble_entry& entry);
  ~Call() { runtime::use_host_pool(pool_before_); }
  /// False if memory ran out.
  explicit operator bool() const { return inputs && outputs && arguments && results && owners_; }

  /// Makes each of `inputs` that has no argument yet one.
  void describe_inputs();
  /// Replaces an argument with a row-major, unpacked copy.
  Code copy_input(int position, const nybble_leaf& leaf);
  /// Gives each output that has formulas its shape. True if all have.
  bool predict_shapes();
  /// Leaves each result in its output, row-major. One whose `data` is set is written there if it can be, and
  /// then with the strides of its place, if `places` has those of the outputs.
  Code run(const runtime::View* places = nullptr);

  Context& context;
  const nybble_entry& entry;
  const Scoped<Cell> inputs;
  const Scoped<Cell> outputs;
  const Scoped<runtime::View> arguments;
  const Scoped<runtime::View> results;

 private:
  Code offer_outputs(const runtime::View* places);
  Code run_variants();
  /// Replaces each output that is not row-major, since few variants take such.
  Code make_outputs_plain();
  /// Replaces each argument that is packed or not row-major, since the last variant takes none such.
  Code make_inputs_plain();
  Code collect(Cell& output, const nybble_leaf& leaf, const nybble_operand& operand);

  const Scoped<runtime::Buffer> owners_;
  const runtime::HostPool pool_before_;
  bool has_plain_outputs_ = true;
};

}  // namespace nybble::embedded
