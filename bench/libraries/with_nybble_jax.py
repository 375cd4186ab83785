"""nybble on JAX's arrays, outside `jax.jit`. They have no strides, so a sliced input is a dense copy."""

import functools

import jax

from bench.libraries import Library, with_nybble

LIBRARY = Library(
    jax.__version__,
    lambda workload: {"on JAX": with_nybble.kernel_for(workload)},
    lambda kernel, inputs: functools.partial(kernel, *map(jax.device_put, inputs)),
)
