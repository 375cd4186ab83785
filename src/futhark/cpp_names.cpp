#include "futhark/cpp_names.h"

#include <algorithm>

#include "futhark/text.h"

namespace nybble::futhark {
namespace {

constexpr size_t longest_name = 64;

constexpr std::string_view reserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t "
    "class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " contract_assert decltype default delete do double dynamic_cast else enum explicit export extern false "
    "float for"
    " friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq "
    "private"
    " protected public register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename typeof "
    "union"
    " unsigned using virtual void volatile wchar_t while xor xor_eq"
    // Namespaces that the header uses, and the C library's macros in lower case.
    " std detail parts_of alloca assert errno linux offsetof sched_priority stderr stdin stdout unix va_arg "
    "va_copy"
    " va_end va_start ";

}  // namespace

std::string CppNames::claim(std::string_view wish) {
  std::string name;
  for (const char letter : wish) {
    // Two underscores together, or one at the start, would be the compiler's.
    if (letter != '_' && is_identifier(std::string("_") + letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  name.resize(std::min(name.size(), longest_name));
  if (name.ends_with('_')) name.pop_back();
  if (!is_identifier(name)) name.insert(0, "v");
  const bool has_lower_case =
      std::ranges::any_of(name, [](char letter) { return letter >= 'a' && letter <= 'z'; });
  const bool is_reserved =
      reserved.find(" " + name + " ") != std::string_view::npos || (!has_lower_case && name.size() > 1);
  std::string candidate = is_reserved ? name + "_" : name;
  for (int count = 2; !taken_.insert(candidate).second; ++count)
    candidate = name + "_" + std::to_string(count);
  return candidate;
}

}  // namespace nybble::futhark
