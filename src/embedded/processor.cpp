// Which of a library's instruction sets this processor runs. `aot/variants.cpp` compiles for the same ones.
#include <algorithm>
#include <cstring>

#include "embedded/context.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace nybble::embedded {

#if defined(__x86_64__)

namespace {

constexpr const char* names[NYBBLE_TIERS] = {"x86-64-v4", "x86-64-v3", "x86-64"};

struct Leaf {
  explicit Leaf(unsigned number) { __get_cpuid_count(number, 0, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has(unsigned word, unsigned bits) { return (word & bits) == bits; }

/// `__builtin_cpu_supports` would need libgcc, which not every client links.
int supported_tier() {
  const Leaf basic(1);
  const Leaf extended(7);
  if (!has(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_MOVBE | bit_OSXSAVE |
                          bit_AVX | bit_FMA | bit_F16C) ||
      !has(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2) || !has(Leaf(0x80000001).ecx, bit_LZCNT)) {
    return NYBBLE_BASELINE;
  }
  // Which registers the operating system saves.
  constexpr unsigned saves_avx = 0x06;
  constexpr unsigned saves_avx512 = 0xe6;
  unsigned saved = 0;
  asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!has(saved, saves_avx)) return NYBBLE_BASELINE;
  const bool has_avx512 =
      has(saved, saves_avx512) && has(extended.ecx, bit_AVX512VBMI | bit_AVX512VNNI) &&
      has(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
  return has_avx512 ? NYBBLE_AVX512 : NYBBLE_AVX2;
}

}  // namespace

int tier() {
  static const int chosen = [] {
    const char* asked = std::getenv("NYBBLE_CPU");
    int allowed = 0;
    for (int each = 0; asked != nullptr && each < NYBBLE_TIERS; each++) {
      if (std::strcmp(asked, names[each]) == 0) allowed = each;
    }
    return std::max(allowed, supported_tier());
  }();
  return chosen;
}

const char* instruction_set() { return names[tier()]; }

#else

int tier() { return NYBBLE_BASELINE; }
const char* instruction_set() { return "aarch64"; }

#endif

}  // namespace nybble::embedded
