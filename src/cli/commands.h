// What each subcommand does, apart from parsing its options. Each prints its result, or throws.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nybble::cli {

struct Call {
  std::string file;
  std::string entry;
  std::vector<std::string> inputs;
};

struct CheckOptions {
  std::string emit;  // "yaml", "json" or "source"; or empty, for the signatures.
  std::string output;
};

struct RunOptions {
  std::vector<std::string> outputs;
  bool interpret = false;
};

struct ExplainOptions {
  std::string stage;
  std::string target;
  int64_t size = 1024;
};

void check(const std::string& file, const CheckOptions& options);
void run(const Call& call, const RunOptions& options);
void explain(const Call& call, const ExplainOptions& options);
void list_formats();

}  // namespace nybble::cli
