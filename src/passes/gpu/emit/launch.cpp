#include "passes/gpu/emit/launch.h"

#include "passes/gpu/emit/thread.h"
#include "runtime/abi.h"

namespace nybble::gpu {
namespace {

Value submit(emit::Frame& host, int64_t task, std::span<const Value> words, const Size& items,
             const Size& scratch) {
  tile::Builder& builder = host.builder;
  const Value closure = builder.local(8 * std::ssize(words) + 8);
  for (int64_t i = 0; i < std::ssize(words); ++i) builder.store(offset(closure, 8 * i), words[i]);
  const Value context = builder.parameter(0);
  const Value service = builder.read({handle}, offset(context, offsetof(runtime::Context, parallel_for)));
  return builder.call(
      i64, service,
      {context, builder.index(task), closure, host.size(items), builder.index(0), host.size(scratch)});
}

Value emit_fetch(const Scheduling& scheduling, emit::Frame& host, const plan::Stage& stage) {
  const plan::Expr& source = stage[stage.stores[0].value];
  if (source.kind != plan::Expr::Kind::Load) return {};
  const plan::Storage storage = host.plan[source.access.buffer].storage;
  if (scheduling.is_on_host(source.access.buffer) || storage == plan::Storage::Table) return {};
  Value from = host.pointer(source.access.buffer);
  if (storage != plan::Storage::Argument && storage != plan::Storage::Given)
    from = host.builder.load({handle}, from);
  return submit(host, fetch_task, {{host.pointer(stage.stores[0].access.buffer), from}}, source.dtype.bytes(),
                0);
}

}  // namespace

Value emit_launch(const Scheduling& scheduling, emit::Frame& host, const plan::Kernel& kernel,
                  tile::Program& device) {
  if (!kernel.tiling) return emit_fetch(scheduling, host, kernel.stages[0]);
  const auto number = std::ssize(device.functions);
  Thread thread(scheduling, host, kernel, device.target, "kernel" + std::to_string(number));
  tile::Function function = thread.emit();
  if (thread.blocks() == 0) return host.builder.index(0);
  device.functions.push_back(std::move(function));
  return submit(host, number, thread.arguments(), thread.blocks(), thread.shared_bytes());
}

}  // namespace nybble::gpu
