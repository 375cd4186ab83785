// The C functions of a built library. Each only hands its arguments and its table to the runtime.
#pragma once

#include <string>
#include <vector>

#include "aot/interface.h"

namespace nybble::aot {

struct CFunction {
  std::string result;
  std::string name;
  std::string parameters;
  std::string body;
  std::string comment{};

  std::string head() const;
};

/// Futhark's API.
std::vector<CFunction> futhark_functions(const Interface& interface);
/// nybble's additions.
std::vector<CFunction> dlpack_functions(const Interface& interface);

/// With nothing that a tool which scans it would stumble on.
std::string futhark_header(const Interface& interface, const std::string& stem);
std::string dlpack_header(const Interface& interface, const std::string& stem);

/// The names of the tables that the functions mention.
std::string table_of(const CType& type);
std::string table_of(const CEntry& entry);

}  // namespace nybble::aot
