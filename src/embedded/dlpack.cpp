// Entry points that take DLPack tensors, and write into the caller's.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "embedded/entry.h"

namespace nybble::embedded {
namespace {

using runtime::View;

/// Reads a tensor that has the operand's dtype, or else the unsigned integers that store it.
Code view_of(const Call& call, const nybble_leaf& leaf, const nybble_operand& operand, const void* pointer,
             View& view) {
  const auto refuse = [&](const char* fault) {
    return call.context.fail(
        program_error, "%s: `%s` must be a DLTensor of %s with %d axes on the CPU, but %s", call.entry.name,
        operand.name, operand.dtype, leaf.rank - (operand.dlpack_code == kDLComplex ? 1 : 0), fault);
  };
  if (pointer == nullptr) return refuse("it is a null pointer");
  const DLTensor& tensor = *static_cast<const DLTensor*>(pointer);
  const DLDeviceType device = tensor.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost)
    return refuse("it is on another device");

  const auto [code, bits, lanes] = tensor.dtype;
  const bool is_pairs = bits == 4 && lanes == 2;
  const bool is_complex = operand.dlpack_code == kDLComplex;
  const bool is_true = code == operand.dlpack_code && bits == operand.dlpack_bits && (lanes == 1 || is_pairs);
  const bool is_storage = leaf.primitive[std::strspn(leaf.primitive, " ")] == 'u' && code == kDLUInt &&
                          bits == 8 * leaf.bytes && lanes == 1;
  if (!is_true && !is_storage) return refuse("it has another dtype");
  const int rank = leaf.rank - (is_complex ? 1 : 0);
  if (tensor.ndim != rank || (rank > 0 && tensor.shape == nullptr))
    return refuse("it has another number of axes");

  // A complex number is a last axis of two, and a pair doubles the last axis.
  int64_t shape[runtime::max_rank];
  std::fill_n(shape, leaf.rank, 2);
  std::copy_n(tensor.shape, rank, shape);
  if (bytes_of(leaf, shape) < 0) return refuse("a size is negative or too large");
  if (is_pairs) shape[rank - 1] *= 2;
  const bool is_empty = bytes_of(leaf, shape) == 0;
  if (tensor.data == nullptr && !is_empty) return refuse("it has no data");
  describe(view, is_empty ? static_cast<void*>(&view) : static_cast<char*>(tensor.data) + tensor.byte_offset,
           leaf.rank, shape);
  view.packed = bits < 8;
  if (tensor.strides == nullptr || is_empty) return success;
  if (is_pairs && tensor.shape[rank - 1] > 1 && tensor.strides[rank - 1] != 1)
    return refuse("its pairs are not adjacent");
  for (int axis = 0; axis < rank - (is_pairs ? 1 : 0); axis++) {
    if (shape[axis] != 1) view.strides[axis] = tensor.strides[axis] * (is_pairs || is_complex ? 2 : 1);
  }
  return success;
}

/// The bytes that a view can touch.
struct Range {
  Range(const View& view, int bytes) : low(static_cast<const char*>(view.data)), high(low + bytes) {
    for (size_t axis = 0; axis < view.rank; axis++)
      (view.strides[axis] < 0 ? low : high) += view.strides[axis] * (view.shape[axis] - 1) * bytes;
  }
  bool meets(const Range& other) const { return low < other.high && other.low < high; }

  const char* low;
  const char* high;
};

bool is_channels_last(View view) {
  if (view.rank != 4) return false;
  std::rotate(view.shape + 1, view.shape + 2, view.shape + 4);
  std::rotate(view.strides + 1, view.strides + 2, view.strides + 4);
  return is_row_major(view);
}

class DlpackCall {
 public:
  DlpackCall(Context& context, const nybble_entry& entry)
      : call_(context, entry), places_(leaf_count(entry.outputs)) {}

  Code run(void* const* outputs, const void* const* inputs) {
    if (!call_ || !places_) return call_.context.no_memory();
    const nybble_entry& entry = call_.entry;
    Code code = for_each_leaf(entry.inputs,
                              [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
                                return take(position, leaf, operand, inputs[position]);
                              });
    if (code != success) return code;
    call_.describe_inputs();
    code = for_each_leaf(entry.outputs,
                         [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
                           if (operand.is_shape != 0) return success;
                           if (leaf.rank > 0)
                             return view_of(call_, leaf, operand, outputs[position], places_[position]);
                           places_[position].data = outputs[position];
                           return outputs[position] != nullptr ? success : refuse_null(operand);
                         });
    if (code != success) return code;
    // A call that fails must leave the outputs alone, so the code may write there only once all are known to
    // fit.
    if (call_.predict_shapes() && check_shapes(/*reports=*/false) == success) offer_places();
    if (code = call_.run(places_.data()); code != success) return code;
    if (code = check_shapes(/*reports=*/true); code != success) return code;
    return for_each_leaf(entry.outputs,
                         [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
                           return give(call_.outputs[position], leaf, operand, places_[position]);
                         });
  }

 private:
  Code refuse_null(const nybble_operand& operand) const {
    return call_.context.fail(program_error, "%s: `%s` is a null pointer", call_.entry.name, operand.name);
  }

  Code take(int position, const nybble_leaf& leaf, const nybble_operand& operand, const void* input) {
    Cell& cell = call_.inputs[position];
    if (input == nullptr) return refuse_null(operand);
    if (leaf.data != nullptr) return take_input(call_.context, *leaf.data, input, &cell);
    if (operand.is_shape != 0) {
      std::copy_n(static_cast<const int64_t*>(input), leaf.rank - 1, cell.shape);
      return check_shape(call_.context, leaf, cell.shape);
    }
    if (leaf.rank == 0) {
      std::memcpy(&cell.scalar, input, leaf.bytes);
      return success;
    }
    View& view = call_.arguments[operand.slot];
    if (const Code code = view_of(call_, leaf, operand, input, view)) return code;
    cell.data = view.data;
    // Code that overwrites an argument is only for row-major ones, whose elements share no memory.
    return operand.is_consumed == 0 || is_row_major(view) ? success : call_.copy_input(position, leaf);
  }

  Code check_shapes(bool reports) const {
    return for_each_leaf(
        call_.entry.outputs, [&](int position, const nybble_leaf& leaf, const nybble_operand& operand) {
          const int64_t* given = places_[position].shape;
          const int64_t* wanted = call_.outputs[position].shape;
          for (int axis = 0; operand.is_shape == 0 && axis < leaf.rank; axis++) {
            if (given[axis] == wanted[axis]) continue;
            if (!reports) return program_error;
            return call_.context.fail(program_error,
                                      "%s: `%s` has size %" PRId64 " on axis %d, but it must be %" PRId64,
                                      call_.entry.name, operand.name, given[axis], axis, wanted[axis]);
          }
          return success;
        });
  }

  bool meets_another(const View& place, int bytes) const {
    const Range range(place, bytes);
    const auto meets = [&](const View& view, const nybble_leaf& leaf) {
      return &view != &place && view.data != nullptr && range.meets(Range(view, leaf.bytes)) ? program_error
                                                                                             : success;
    };
    const auto of_input = [&](int, const nybble_leaf& leaf, const nybble_operand& operand) {
      return meets(call_.arguments[operand.slot], leaf);
    };
    const auto of_output = [&](int position, const nybble_leaf& leaf, const nybble_operand&) {
      return meets(places_[position], leaf);
    };
    return for_each_leaf(call_.entry.inputs, of_input) != success ||
           for_each_leaf(call_.entry.outputs, of_output) != success;
  }

  bool may_be_written(const View& place) const {
    return !place.packed && (is_row_major(place) || (offers_images_ && is_channels_last(place)));
  }

  void offer_places() {
    // No code writes such an image from row-major arguments.
    offers_images_ = !std::ranges::all_of(call_.arguments.all(), runtime::is_row_major);
    for_each_leaf(call_.entry.outputs, [&](int position, const nybble_leaf& leaf, const nybble_operand&) {
      const View& place = places_[position];
      if (place.rank > 0 && may_be_written(place) && !meets_another(place, leaf.bytes))
        call_.outputs[position].data = place.data;
      return success;
    });
  }

  Code give(Cell& output, const nybble_leaf& leaf, const nybble_operand& operand, const View& place) const {
    if (leaf.data != nullptr) return give_outputs(call_.context, {&leaf.data, 1}, &output, &place.data);
    if (operand.is_shape != 0 || (output.data == place.data && may_be_written(place))) return success;
    View result{};
    describe(result, leaf.rank > 0 ? output.data : &output.scalar, leaf.rank, output.shape);
    copy_elements(result, place, leaf.bytes, operand.dlpack_bits);
    return success;
  }

  Call call_;
  const Scoped<View> places_;
  bool offers_images_ = false;
};

}  // namespace

int call_dlpack(void* context, const nybble_entry* entry, void* const* outputs, const void* const* inputs) {
  return DlpackCall(Context::of(context), *entry).run(outputs, inputs);
}

}  // namespace nybble::embedded
