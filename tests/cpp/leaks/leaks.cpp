// Linked with LeakSanitizer, which fails the program if anything is left unreachable when it ends.
#include <iostream>

#include "nybble/nybble.h"

namespace {

constexpr const char* source = R"(
import nybble as ny
from nybble import List, f32

def build(n: int):
    cells = List.Nil()
    for i in range(n):
        cells = List.Cons(i, cells)
    return cells

def total(cells):
    match cells:
        case List.Nil(): return 0
        case List.Cons(head, tail): return head + total(tail)

def inside(n: int): return List.foldl(lambda a, b: a + b, 0, build(n))

def fail(cells: List[int]):
    rows = List.map(lambda i: ny.full(3, i, f32), cells)
    again = ny.Ref(lambda: 0)
    again.value = lambda: again.value() + List.length(rows)
    return again.value()
)";

int64_t number(const nybble::Value& value) { return *static_cast<const int64_t*>(value.tensor().data()); }

bool run() {
  constexpr int64_t count = 1'000'000;
  constexpr int64_t expected = count * (count - 1) / 2;
  const nybble::Module module = nybble::Module::compile({source});
  const nybble::Value cells = module.kernel("build")(count);
  if (number(module.kernel("total")(cells)) != expected || number(module.kernel("inside")(count)) != expected)
    return false;
  try {
    module.kernel("fail")(module.kernel("build")(int64_t{100}));
  } catch (const nybble::CallError& error) {
    std::cout << error.what() << '\n';
    return true;
  }
  return false;
}

}  // namespace

int main() {
  return run() && nybble::statistics().live_bytes == 0 ? 0 : 1;
}  // NOLINT(bugprone-exception-escape)
