#include <unistd.h>

#include "bridge.h"
#include "nybble/process.h"

namespace {

/// Python runs its signal handlers only on the main thread, so no other waits for the GIL.
void run_signal_handlers() {
  if (gettid() != getpid()) return;
  const nanobind::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

}  // namespace

NB_MODULE(_native, module) {
  using namespace nybble;
  using namespace nybble::python;

  // Results may outlive the interpreter inside other libraries' tensors.
  nb::set_leak_warnings(false);
  set_interrupt_check(run_signal_handlers);
  import_numpy();
  bind_errors(module);
  bind_dtypes(module);
  bind_types(module);
  bind_constants(module);
  bind_tensors(module);
  bind_quantized(module);
  bind_kernels(module);
  bind_checkpoint(module);
  bind_tracing(module);
  bind_futhark(module);
  bind_rocroller(module);
  bind_saving(module);

  module.def("statistics", [] {
    Statistics now = statistics();
    return nb::make_tuple(now.instantiations, now.compilations, now.allocations, now.live_bytes,
                          now.cached_bytes);
  });
  module.def("release_cached_memory", release_cached_memory,
             "Returns the memory that is kept for reuse to the system.");
  module.def("thread_count", thread_count, "The most threads that a call made now would use.");
  module.def("set_thread_count", set_thread_count, nb::arg("count"),
             "Acts as NYBBLE_THREADS does; 0 restores the default.");
}
