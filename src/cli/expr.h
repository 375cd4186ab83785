// `nybble expr`: rocRoller's expressions as formulas, and their values.
#pragma once

#include <string>
#include <vector>

namespace nybble::cli {

struct ExprOptions {
  std::string file;
  std::vector<std::string> arguments;  // NAME=VALUE, or NAME=VALUE:TYPE.
  std::string f8_mode = "ocp";
};

void expr(const ExprOptions& options);

}  // namespace nybble::cli
