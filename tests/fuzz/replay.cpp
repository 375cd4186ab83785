// `fuzz_replay TARGET FILE...` runs the files through a target in the ordinary build. It prints each file's
// name before it runs, so that a fault is the last line, and then whether the target accepted it.
#include <fstream>
#include <iostream>
#include <sstream>

#include "targets.h"

int main(int count, char** arguments) {
  const nybble::fuzz::Target target = nybble::fuzz::target_named(count > 1 ? arguments[1] : "");
  for (int i = 2; i < count; i++) {
    std::ostringstream bytes;
    bytes << std::ifstream(arguments[i], std::ios::binary).rdbuf();
    std::cout << arguments[i] << std::flush;
    std::cout << (nybble::fuzz::run(target, bytes.view()) ? " accepted\n" : " refused\n");
  }
}
