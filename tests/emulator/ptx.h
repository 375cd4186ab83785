// A stand-in for NVIDIA's driver, which interprets the PTX that it is given.
//
// It shares no code with nybble, and is stricter than a GPU: an instruction that it does not know, an access
// out of bounds or out of line, a race, or a thread missing from a shuffle or a barrier is an error.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float };
  Kind kind = Bits;
  int bits = 0;  // Of one element; 1 for a predicate.
  int exponent_bits = 0;
  bool is_pair = false;

  uint64_t wrap(uint64_t value) const { return bits == 64 ? value : value & ((uint64_t{1} << bits) - 1); }
  /// To 64 bits, by the sign if it has one.
  uint64_t extend(uint64_t value) const {
    return kind == Signed ? static_cast<int64_t>(value << (64 - bits)) >> (64 - bits) : wrap(value);
  }
};

// clang-format off
enum class Code : uint8_t {
  Abs, Add, And, Bar, Bfe, Bra, Clz, Copysign, Cvt, Cvta, Div, Fma, Ld, Mad, Max, Min, Mov, Mul, Neg, Not, Or,
  Popc, Prmt, Rcp, Rem, Ret, Selp, Setp, Shf, Shfl, Shl, Shr, Sqrt, St, Sub, Xor,
};
enum class Flag : uint8_t {
  Global, Shared, Local, Param, Nc, V2, V4, V8, To, Lo, Hi, Wide, Rn, Rni, Rzi, Rmi, Rpi, Satfinite, KeepNan,
  Sync, Uni, Bfly, Left, Right, Wrap, Clamp, Eq, Ne, Lt, Le, Gt, Ge, Equ, Neu, Ltu, Leu, Gtu, Geu, Num, Nan,
};
// clang-format on

/// Numbers and addresses have slots too, beside the registers.
using Slot = uint32_t;
constexpr Slot thread_slot = 0;
constexpr Slot block_slot = 1;

struct Instruction {
  Code code;
  uint64_t flags = 0;
  Type type;
  Type source;  // Of a `cvt`.
  int64_t guard = -1;
  bool runs_if = true;
  /// The destinations, then the sources. An address comes first in a store, and last in a load.
  std::vector<Slot> slots;
  size_t destinations = 1;
  int64_t offset = 0;  // From an address; or where a branch goes.
  std::string text;

  bool has(Flag flag) const { return (flags >> static_cast<int>(flag) & 1) != 0; }
};

struct Kernel {
  size_t parameters = 0;  // Each of 8 bytes.
  size_t local_bytes = 0;
  unsigned most_threads = 0;
  std::vector<uint64_t> slots;  // Their first values.
  std::vector<Instruction> body;
  int device = 0;
};

class Memory;

struct Module {
  std::string target;
  std::map<std::string, Kernel> kernels;
};

/// Its tables go into `memory`.
Module parse(std::string_view text, Memory& memory, int device);

/// An instruction that only computes. `sources` are in order, with anything above their types' bits.
uint64_t compute(const Instruction& instruction, const std::array<uint64_t, 3>& sources);
uint64_t convert(const Instruction& instruction, const std::array<uint64_t, 3>& sources);

double decode(Type type, uint64_t code);
/// To nearest even.
uint64_t encode(Type type, long double value, bool saturates = false);

struct Launch {
  const Kernel* kernel;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<uint64_t> parameters;
};

void run(const Launch& launch, Memory& memory);

}  // namespace emulator
