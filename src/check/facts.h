// What is known of sizes at one place in a function.
#pragma once

#include <map>
#include <vector>

#include "nybble/size.h"

namespace nybble::check {

/// A stack, since a region's facts end with it.
class Facts {
 public:
  void push(const SizeFact& fact);
  void pop(size_t count);

  /// Those that a chain of shared variables links to the size, oldest first. So that a proof costs no more in
  /// a long function, a variable with very many gives only its first and its latest.
  std::vector<SizeFact> about(const Size& size) const;

 private:
  std::vector<SizeFact> facts_;
  std::map<VariableId, std::vector<size_t>> places_;  // Of the facts that mention each.
};

}  // namespace nybble::check
