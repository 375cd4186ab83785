#include "embedded/entry.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <utility>

#include "embedded/formula.h"
#include "runtime/block.h"
#include "runtime/call.h"

namespace nybble::embedded {
namespace {

using runtime::View;

Code report(Context& context, const nybble_entry& entry, const nybble_variant& variant,
            const runtime::Outcome& outcome) {
  if (outcome.status == runtime::out_of_memory)
    return context.fail(out_of_memory, "%s: out of memory", entry.name);
  if (outcome.status == runtime::too_deep)
    return context.fail(program_error, "%s: the recursion is too deep", entry.name);
  if (outcome.status < 0)
    return context.fail(program_error, "%s: no code was built for this call", entry.name);
  const char* pattern = variant.failures[outcome.status - 1];
  constexpr size_t longest_number = 20;
  const Scoped<char> text(std::strlen(pattern) + std::size(outcome.failure_sizes) * longest_number);
  if (!text) return context.no_memory();
  char* end = text.data();
  for (const int64_t* size = outcome.failure_sizes; *pattern != '\0'; pattern++) {
    if (*pattern == '\1') {
      end += std::snprintf(end, longest_number + 1, "%" PRId64, *size++);
    } else {
      *end++ = *pattern;
    }
  }
  return context.fail(program_error, "%s", text.data());
}

/// Whether writing to a consumed input could change anything but its own handle.
bool is_aliased(const Call& call, const Cell& input) {
  // The handle has one count, and the call another.
  if (input.hold == Cell::Hold::Buffer && runtime::Block::of(input.data)->references > 2) return true;
  return std::ranges::count(call.inputs.all(), input.data, &Cell::data) > 1;
}

bool is_plain(const View& view) { return !view.packed && is_row_major(view); }

}  // namespace

int leaf_count(const nybble_side& side) {
  int count = 0;
  for (const nybble_type* type : std::span(side.types, side.count)) count += type->leaf_count;
  return count;
}

void describe(View& view, void* data, int rank, const int64_t* shape) {
  view.data = data;
  view.rank = rank;
  view.packed = false;
  int64_t step = 1;
  for (int axis = rank; axis-- > 0; step *= shape[axis]) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = step;
  }
}

Call::Call(Context& context, const nybble_entry& entry)
    : context(context),
      entry(entry),
      inputs(leaf_count(entry.inputs)),
      outputs(leaf_count(entry.outputs)),
      arguments(entry.inputs.slots),
      results(entry.outputs.slots),
      owners_(entry.outputs.slots),
      pool_before_(runtime::use_host_pool(context.threads)) {}

void Call::describe_inputs() {
  for_each_leaf(entry.inputs, [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
    Cell& input = inputs[position];
    View* sizes = &arguments[operand.slot];
    sizes->is_object = leaf.data != nullptr;
    for (const int64_t* rank = operand.formulas; rank != nullptr && *rank > 0; rank += 1 + *rank)
      describe(*++sizes, nullptr, static_cast<int>(*rank), rank + 1);
    if (View& view = arguments[operand.slot]; view.data == nullptr)
      describe(view, input.data != nullptr ? input.data : &input.scalar, leaf.rank, input.shape);
    return success;
  });
}

Code Call::copy_input(int position, const nybble_leaf& leaf) {
  const nybble_operand& operand = entry.inputs.operands[position];
  View& view = arguments[operand.slot];
  Cell copy{};
  std::copy_n(view.shape, leaf.rank, copy.shape);
  if (const Code code = fill(context, leaf, copy, nullptr)) return code;
  const View original = view;
  describe(view, copy.data, leaf.rank, copy.shape);
  copy_elements(original, view, leaf.bytes, operand.dlpack_bits);
  std::exchange(inputs[position], copy).release();
  return success;
}

bool Call::predict_shapes() {
  bool all = true;
  const auto extent = [&](int64_t slot, int64_t axis) { return arguments[slot].shape[axis]; };
  for_each_leaf(entry.outputs, [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
    const int64_t* formula = operand.formulas;
    all &= formula != nullptr || leaf.rank == 0;
    for (int axis = 0; formula != nullptr && axis < leaf.rank; axis++)
      outputs[position].shape[axis] = size_of(formula, extent);
    return success;
  });
  return all;
}

Code Call::offer_outputs(const View* places) {
  return for_each_leaf(entry.outputs, [&](int position, const nybble_leaf& leaf,
                                          const nybble_operand& operand) {
    Cell& output = outputs[position];
    if (operand.formulas == nullptr) return success;
    if (leaf.rank > 0 && output.data == nullptr && fill(context, leaf, output, nullptr) != success)
      return out_of_memory;
    describe(results[operand.slot], leaf.rank > 0 ? output.data : &output.scalar, leaf.rank, output.shape);
    if (places != nullptr && output.data == places[position].data && !is_row_major(places[position])) {
      std::copy_n(places[position].strides, leaf.rank, results[operand.slot].strides);
      has_plain_outputs_ = false;
    }
    return success;
  });
}

Code Call::run(const View* places) {
  if (const Code code = offer_outputs(places)) return code;
  if (const Code outcome = run_variants()) return outcome;
  // Every result gets an owner, even after one has failed.
  Code worst = success;
  for_each_leaf(entry.outputs, [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
    worst = std::max(worst, collect(outputs[position], leaf, operand));
    return success;
  });
  return worst;
}

Code Call::run_variants() {
  for (const nybble_variant* variant = entry.variants[tier()];; variant++) {
    if (variant->is_for_strides != 0 && std::ranges::all_of(arguments.all(), runtime::is_row_major)) continue;
    const runtime::Outcome outcome = runtime::call(reinterpret_cast<runtime::Entry>(variant->code),
                                                   arguments.data(), results.all(), owners_.all());
    if (outcome.status == 0) return success;
    const bool is_misfit = outcome.status == runtime::wrong_size_class;
    if (variant[1].code != nullptr && (is_misfit || (outcome.status > 0 && entry.last_broadcasts != 0)))
      continue;
    if (!is_misfit || (has_plain_outputs_ && std::ranges::all_of(arguments.all(), is_plain)))
      return report(context, entry, *variant, outcome);
    const Code code = has_plain_outputs_ ? make_inputs_plain() : make_outputs_plain();
    return code != success ? code : run_variants();
  }
}

Code Call::make_outputs_plain() {
  for_each_leaf(entry.outputs, [&](int position, const nybble_leaf&, const nybble_operand& operand) {
    if (operand.formulas != nullptr && !is_row_major(results[operand.slot])) outputs[position].data = nullptr;
    return success;
  });
  has_plain_outputs_ = true;
  return offer_outputs(nullptr);
}

Code Call::make_inputs_plain() {
  return for_each_leaf(entry.inputs,
                       [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
                         return is_plain(arguments[operand.slot]) ? success : copy_input(position, leaf);
                       });
}

Code Call::collect(Cell& output, const nybble_leaf& leaf, const nybble_operand& operand) {
  if (operand.slot < 0) {
    output.scalar = operand.constant;
    return success;
  }
  const View& result = results[operand.slot];
  if (leaf.data != nullptr) {
    output = {.data = result.data, .hold = Cell::Hold::Object};
    return success;
  }
  if (leaf.rank == 0) {
    std::memmove(&output.scalar, result.data, leaf.bytes);
    return success;
  }
  if (result.data == output.data) return success;

  // The code chose other memory: its own, or that of a consumed input.
  output.release();
  std::copy_n(result.shape, leaf.rank, output.shape);
  if (runtime::Buffer& owner = owners_[operand.slot]; owner && is_row_major(result)) {
    output.data = owner.release();
    output.hold = Cell::Hold::Buffer;
    return success;
  }
  const auto input = std::ranges::find(inputs.all(), result.data, &Cell::data);
  if (input != inputs.all().end() && is_row_major(result)) {
    output.data = input->shared().data;
    output.hold = input->hold;
    return success;
  }
  if (const Code code = fill(context, leaf, output, nullptr)) return code;
  View dense{};
  describe(dense, output.data, leaf.rank, output.shape);
  copy_elements(result, dense, leaf.bytes, operand.dlpack_bits);
  return success;
}

int call(void* context, const nybble_entry* entry, void* const* outputs, const void* const* inputs) {
  Context& self = Context::of(context);
  Call call(self, *entry);
  if (!call) return self.no_memory();
  const nybble_side& side = entry->inputs;
  for (int i = 0, first = 0; i < side.count; first += side.types[i++]->leaf_count) {
    if (const Code code = take_input(self, *side.types[i], inputs[i], &call.inputs[first])) return code;
  }
  call.describe_inputs();
  const Code code =
      for_each_leaf(side, [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
        const bool must_copy =
            operand.is_consumed != 0 && leaf.rank > 0 && is_aliased(call, call.inputs[position]);
        return must_copy ? call.copy_input(position, leaf) : success;
      });
  if (code != success) return code;
  for (int i = 0, first = 0; i < side.count; first += side.types[i++]->leaf_count) {
    const auto operands = std::span(side.operands + first, side.types[i]->leaf_count);
    if (side.types[i]->kind != NYBBLE_SCALAR && std::ranges::any_of(operands, &nybble_operand::is_consumed))
      self.open(*side.types[i], inputs[i], /*may_be_consumed=*/true)->is_consumed = true;
  }
  call.predict_shapes();
  if (const Code outcome = call.run()) return outcome;
  return give_outputs(self, std::span(entry->outputs.types, entry->outputs.count), call.outputs.data(),
                      outputs);
}

}  // namespace nybble::embedded
