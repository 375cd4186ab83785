#pragma once

// The library hides every symbol that is not marked, so that its LLVM cannot meet Numba's or JAX's.
#define NYBBLE_API __attribute__((visibility("default")))
