#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

namespace nybble::futhark {

/// Turns any text into identifiers that are distinct in one scope, and are neither keywords nor likely
/// macros.
class CppNames {
 public:
  CppNames(std::initializer_list<std::string> taken = {}) : taken_(taken) {}

  std::string claim(std::string_view wish);

 private:
  std::set<std::string> taken_;
};

}  // namespace nybble::futhark
