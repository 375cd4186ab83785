#pragma once

#include <cstdint>

namespace nybble::runtime {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. Callers' threads may be
/// in any mode: XLA's flush subnormals, and so does any that has loaded a library built with -ffast-math.
class IeeeMode {
 public:
  IeeeMode() {
    if (differs()) write(ieee);
  }
  ~IeeeMode() {
    if (differs()) write(saved_);
  }
  IeeeMode(const IeeeMode&) = delete;
  IeeeMode& operator=(const IeeeMode&) = delete;

 private:
#if defined(__x86_64__)
  using Word = uint32_t;
  static constexpr Word ieee = 0x1f80;
  static constexpr Word sticky_flags = 0x3f;

  static Word read() {
    Word word;
    asm volatile("stmxcsr %0" : "=m"(word));
    return word;
  }
  static void write(Word word) { asm volatile("ldmxcsr %0" : : "m"(word) : "memory"); }
#elif defined(__aarch64__)
  using Word = uint64_t;
  static constexpr Word ieee = 0;
  static constexpr Word sticky_flags = 0;

  static Word read() {
    Word word;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
#error "nybble runs on x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & ~sticky_flags) != ieee; }

  Word saved_ = read();
};

}  // namespace nybble::runtime
