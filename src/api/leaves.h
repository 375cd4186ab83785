// A call's tensors and numbers, as generated code takes them.
#pragma once

#include <array>
#include <memory_resource>
#include <span>
#include <vector>

#include "nybble/value.h"
#include "runtime/abi.h"

namespace nybble {

/// Memory on the stack for one call's lists. Only a call with dozens of tensors spills to the heap.
class Arena : public std::pmr::monotonic_buffer_resource {
 public:
  Arena() : monotonic_buffer_resource(bytes_, sizeof bytes_) {}

 private:
  alignas(std::max_align_t) std::byte bytes_[16 << 10];
};

/// A complex tensor is a real one with a last axis of 2.
void describe_tensor(const Tensor& tensor, runtime::View& view);
/// The reverse, for an unpacked result.
Tensor tensor_of(DType dtype, const runtime::View& view, std::shared_ptr<void> owner, Device device = {});

/// The leaves are in the order of `check::Instance`. All of it points into the arguments.
struct Leaves {
  Leaves(std::span<const Argument> arguments, Arena& arena);

  std::pmr::vector<const Value*> values;
  std::pmr::vector<runtime::View> views;
  /// Equal for two calls when their structure, keywords, dtypes, ranks, unit axes and strings are.
  std::pmr::vector<uint64_t> key;
  /// What the key leaves out, since it takes more than words to compare.
  std::pmr::vector<const Value*> constants;

 private:
  void add(const Value& value);
  void add_type(const Value& data, const Type& given);
  void add_text(std::string_view text);
  void add_number(const Value& value, const void* data, bool is_complex = false);
};

}  // namespace nybble
