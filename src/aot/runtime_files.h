// What nybble carries, to copy into each library that it builds.
#pragma once

#include <string_view>

namespace nybble::aot {

/// `src/embedded` and `src/runtime` as one relocatable object. Throws `Error` if nybble was built without it.
std::string_view runtime_object(std::string_view architecture);
/// The text of `embedded/tables.h`.
std::string_view tables_header();

}  // namespace nybble::aot
