#include "api/devices.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/nvptx.h"
#include "formats/complex.h"
#include "formats/text.h"
#include "nybble/error.h"
#include "nybble/kernel.h"

namespace nybble {
namespace {

using gpu::Residence;

bool is_on_gpu(const Tensor* tensor) { return tensor != nullptr && !tensor->device().is_cpu(); }

uintptr_t address_of(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); }

Residence residence_by_address(const Tensor& tensor) {
  return address_of(tensor) % gpu::widest_access == 0 ? Residence::Aligned : Residence::Device;
}

class CallPlacer {
 public:
  explicit CallPlacer(const graph::Function& function) : function_(function) {}

  /// In two rounds, since the tensor that chooses the device may come last.
  CallPlace run(const Leaves& arguments, const std::optional<Destinations>& destinations) {
    std::vector<const Tensor*> tensors;
    for (const Value* value : arguments.values) tensors.push_back(value->as<Tensor>());
    for (size_t i = 0; i < function_.body.results.size(); ++i)
      tensors.push_back(destinations ? destinations->tensor(i) : nullptr);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!is_on_gpu(tensors[i])) continue;
      if (place_.device.is_cpu()) chooser_ = i;
      if (place_.device.is_cpu() ||
          (place_.device.cuda == tensors[i]->device().cuda && !place_.device.library))
        place_.device = tensors[i]->device();
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      const bool is_argument = i < arguments.values.size();
      (is_argument ? place_.residences.arguments : place_.residences.destinations)
          .push_back(tensors[i] != nullptr ? residence_of(*tensors[i], i, is_argument) : Residence::Host);
    }
    return std::move(place_);
  }

 private:
  std::string name_of(size_t position) const {
    const std::vector<std::string>& names = function_.parameter_names;
    return position < names.size() ? names[position] : "out";
  }

  Residence residence_of(const Tensor& tensor, size_t position, bool is_argument) {
    const Device device = tensor.device();
    if (tensor.element_count() == 0) return Residence::Aligned;
    if (device.is_cpu() && tensor.rank() == 0 && is_argument) return Residence::Host;
    if (device.cuda != place_.device.cuda) {
      throw CallError(fmt::format("{}(): `{}` is on {}, but `{}` is on {}; move them to one device",
                                  function_.name, name_of(position), device.name(), name_of(chooser_),
                                  place_.device.name()));
    }
    if (device.library != nullptr && device.library != place_.device.library) {
      throw CallError(
          fmt::format("{}(): `{}` and `{}` are on the streams of two libraries; convert one of them",
                      function_.name, name_of(position), name_of(chooser_)));
    }
    const int element = part_dtype(tensor.dtype()).bytes();
    if (address_of(tensor) % element != 0) {
      throw CallError(fmt::format("{}(): the address of `{}` is not a multiple of {} bytes, as a GPU needs",
                                  function_.name, name_of(position), element));
    }
    place_.mixes_streams |= device.library != place_.device.library;
    return residence_by_address(tensor);
  }

  const graph::Function& function_;
  CallPlace place_;
  size_t chooser_ = 0;
};

const Module& copiers() {
  static const Module module = Module::compile({R"(
import nybble as ny
def copy(x): return x
def pack(x): return ny.pack(x.reshape(-1))
)"});
  return module;
}

}  // namespace

bool uses_gpu(const Leaves& arguments, const std::optional<Destinations>& destinations) {
  for (size_t i = 0; destinations && i < destinations->size(); ++i) {
    if (is_on_gpu(destinations->tensor(i))) return true;
  }
  return std::ranges::any_of(arguments.values, is_on_gpu, &Value::as<Tensor>);
}

CallPlace place_call(const graph::Function& function, const Leaves& arguments,
                     const std::optional<Destinations>& destinations) {
  return CallPlacer(function).run(arguments, destinations);
}

// A capture admits no event from outside it, and what it records runs later in any case.
JoinedStreams::JoinedStreams(const cuda::Queue& queue, bool is_needed)
    : queue_(is_needed && !queue.is_capturing() ? &queue : nullptr) {
  if (queue_ != nullptr) queue.order(cuda_stream(), queue.stream());
}

JoinedStreams::~JoinedStreams() {
  try {
    if (queue_ != nullptr) queue_->order(queue_->stream(), cuda_stream());
  } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): a broken context fails its next call too.
  }
}

std::optional<Target> gpu_to_explain(const graph::Function& function, const Leaves& arguments,
                                     std::string_view name) {
  if (name.starts_with("cuda")) return codegen::find_gpu(name.substr(name.starts_with("cuda:") ? 5 : 0));
  if (!name.empty() || !uses_gpu(arguments, std::nullopt)) return std::nullopt;
  const Device device = place_call(function, arguments, std::nullopt).device;
  return codegen::gpu_for_capability(cuda::Gpu::numbered(device.cuda).capability());
}

CallPlace imagine_on_gpu(const graph::Function& function, const Leaves& arguments) {
  CallPlace place;
  for (const Value* value : arguments.values) {
    const auto* tensor = value->as<Tensor>();
    const bool stays = tensor == nullptr || (tensor->rank() == 0 && !is_on_gpu(tensor));
    place.residences.arguments.push_back(stays ? Residence::Host : residence_by_address(*tensor));
  }
  place.residences.destinations.resize(function.body.results.size());
  return place;
}

void copy_with_gpu(const Tensor& from, const Tensor& to) {
  if (from.device().cuda != to.device().cuda) return to.assign(from.to(to.device()));
  if (to.element_count() == 0) return;
  const Argument source[] = {{from}};
  if (may_overlap_itself(to) || (to.is_packed() && !to.is_row_major()))
    throw CallError(
        "on a GPU a tensor cannot be written if its axes overlap, or if it is packed and not contiguous");
  if (!to.is_packed()) return void(copiers().kernel("copy").call(source, to));
  const int64_t bytes[] = {std::ssize(to.bytes())};
  copiers().kernel("pack").call(source, Tensor(u8, to.data(), bytes, {}, {}, {.device = to.device()}));
}

Tensor Tensor::to(Device device) const {
  if (device.cuda == storage_.device.cuda) return *this;
  if (!device.is_cpu() && !storage_.device.is_cpu()) return to({}).to(device);
  const std::span<std::byte> source = bytes();
  const int64_t count[] = {std::ssize(source)};
  const Tensor memory = empty(u8, count, false, device);
  if (device.is_cpu()) {
    cuda::Queue(storage_.device).fetch(memory.data(), source.data(), count[0]);
  } else {
    cuda::Queue(device).send(memory.data(), source.data(), count[0]);
  }
  const ptrdiff_t start = source.empty() ? 0 : static_cast<std::byte*>(data_) - source.data();
  return {dtype_,         static_cast<std::byte*>(memory.data()) + start, shape(), strides(),
          memory.owner(), {.packed = is_packed(), .device = device}};
}

Device Device::parse(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "cuda") return {.cuda = 0};
  if (std::string_view rest = name; text::take(rest, "cuda:")) {
    if (const auto number = text::number<int>(rest); number && *number >= 0) return {.cuda = *number};
  }
  throw CallError(fmt::format("unknown device '{}'; use 'cpu', 'cuda' or one such as 'cuda:1'", name));
}

void synchronize() {
  for (cuda::Gpu* gpu : cuda::Gpu::in_use()) gpu->synchronize();
}

void* cuda_stream() { return cuda::own_stream(); }
void set_cuda_stream(void* stream) { cuda::own_stream() = stream; }

void hand_over_to_stream(Device device, void* stream) {
  const cuda::Queue queue(device);
  queue.order(queue.stream(), stream);
}

}  // namespace nybble
