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

def grow(cells: List[int], n: int):
    while n != 0:
        cells = List.Cons(n, List.Nil()) if n % 1000 == 0 else List.Cons(n, cells)
        n = n + 1
    return cells

def fail(cells: List[int]):
    rows = List.map(lambda i: ny.full(3, i, f32), cells)
    again = ny.Ref(lambda: 0)
    again.value = lambda: again.value() + List.length(rows)
    return again.value()
)";

int64_t number(const nybble::Value& value) { return *static_cast<const int64_t*>(value.tensor().data()); }

struct Stopped : std::exception {};

bool is_stopped(const nybble::Module& module) {
  const nybble::Value cells = module.kernel("build")(int64_t{3});
  nybble::set_interrupt_check([] {
    static int checks = 0;
    if (++checks == 2) throw Stopped();
  });
  try {
    module.kernel("grow")(cells, int64_t{1});
  } catch (const Stopped&) {
    return true;
  }
  return false;
}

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
    return is_stopped(module);
  }
  return false;
}

}  // namespace

int main() {
  return run() && nybble::statistics().live_bytes == 0 ? 0 : 1;
}  // NOLINT(bugprone-exception-escape)
