// `nybble build`, `nybble c` and `nybble bindgen`.
#pragma once

#include <string>
#include <vector>

#include "nybble/build.h"

namespace nybble::cli {

struct BuildCommand {
  std::string file;
  std::string output;              // `DIR/STEM`. Empty means the file's path, less its extension.
  std::vector<std::string> sizes;  // Each like "m=8,k=4096".
  bool newest_manifest = false;
  bool is_quiet = false;
  BuildOptions options;
};

struct BindgenCommand {
  std::string manifest;
  std::string output;  // Empty means standard output.
  std::string name;    // Empty means the manifest's stem.
};

void build(BuildCommand command);
void bindgen(const BindgenCommand& command);

}  // namespace nybble::cli
