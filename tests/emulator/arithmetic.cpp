// The instructions that only compute, as NVIDIA's "Parallel Thread Execution ISA" defines them.
#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx.h"

namespace emulator {
namespace {

using Sources = std::array<uint64_t, 3>;

[[noreturn]] void refuse() { throw Fault("the emulator lacks this form"); }

template <typename Number>
bool compare(const Instruction& setp, Number a, Number b, bool is_unordered = false) {
  using enum Flag;
  const auto has = [&](Flag ordered, Flag unordered) { return setp.has(ordered) || setp.has(unordered); };
  if (is_unordered) return has(Equ, Neu) || has(Ltu, Leu) || has(Gtu, Geu) || setp.has(Nan);
  if (has(Eq, Equ)) return a == b;
  if (has(Ne, Neu)) return a != b;
  if (has(Lt, Ltu)) return a < b;
  if (has(Le, Leu)) return a <= b;
  if (has(Gt, Gtu)) return a > b;
  if (has(Ge, Geu)) return a >= b;
  if (has(Num, Nan)) return setp.has(Num);
  refuse();
}

template <typename Float>
Float extreme(const Instruction& instruction, Float a, Float b) {
  if (std::isnan(a) || std::isnan(b)) return instruction.has(Flag::KeepNan) ? NAN : std::isnan(a) ? b : a;
  const bool is_less = a < b || (a == b && std::signbit(a));
  return is_less == (instruction.code == Code::Min) ? a : b;
}

/// Every NaN that arithmetic makes is the GPU's own, with all its bits set but the sign.
template <typename Float, typename Bits>
uint64_t on_floats(const Instruction& instruction, const Sources& sources) {
  const auto source = [&](size_t i) { return std::bit_cast<Float>(static_cast<Bits>(sources[i])); };
  const auto result = [](Float value) {
    return std::isnan(value) ? ~Bits{0} >> 1 : std::bit_cast<Bits>(value);
  };
  const Float a = source(0);
  const Float b = source(1);
  switch (instruction.code) {
    case Code::Add: return result(a + b);
    case Code::Sub: return result(a - b);
    case Code::Mul: return result(a * b);
    case Code::Div: return result(a / b);
    case Code::Rcp: return result(1 / a);
    case Code::Fma: return result(std::fma(a, b, source(2)));
    case Code::Sqrt: return result(std::sqrt(a));
    case Code::Neg: return result(-a);
    case Code::Abs: return result(std::abs(a));
    case Code::Min:
    case Code::Max: return result(extreme(instruction, a, b));
    case Code::Copysign: return std::bit_cast<Bits>(std::copysign(b, a));
    case Code::Setp: return compare(instruction, a, b, std::isunordered(a, b)) ? 1 : 0;
    default: refuse();
  }
}

/// From sm_100, the first term of a sum in f32, or the two factors, may have 16 bits.
Sources widened(const Instruction& instruction, Sources sources) {
  if (instruction.type.bits != 32 || instruction.source.kind != Type::Float) refuse();
  for (size_t i = 0; i < (instruction.code == Code::Fma ? 2 : 1); ++i)
    sources[i] = encode(instruction.type, decode(instruction.source, sources[i]));
  return sources;
}

uint64_t product(const Instruction& instruction, uint64_t a, uint64_t b) {
  if (!instruction.has(Flag::Hi)) return a * b;
  if (instruction.type.kind != Type::Signed)
    return static_cast<unsigned __int128>(a) * b >> instruction.type.bits;
  return static_cast<__int128>(static_cast<int64_t>(a)) * static_cast<int64_t>(b) >> instruction.type.bits;
}

uint64_t quotient(Type type, uint64_t a, uint64_t b) {
  if (b == 0) return UINT64_MAX;  // A GPU does not trap, and the compiler may divide before it selects.
  if (type.kind != Type::Signed) return a / b;
  return static_cast<__int128>(static_cast<int64_t>(a)) / static_cast<int64_t>(b);
}

uint64_t permute(const Sources& sources) {
  const uint64_t bytes = sources[1] << 32 | static_cast<uint32_t>(sources[0]);
  uint64_t result = 0;
  for (int place = 0; place < 4; ++place) {
    const uint64_t choice = sources[2] >> (4 * place);
    const uint64_t byte = bytes >> (8 * (choice & 7)) & 0xff;
    result |= ((choice & 8) == 0 ? byte : (byte >> 7) * 0xff) << (8 * place);
  }
  return result;
}

uint64_t funnel_shift(const Instruction& shf, const Sources& sources) {
  const uint64_t both = sources[1] << 32 | static_cast<uint32_t>(sources[0]);
  const uint32_t count = shf.has(Flag::Wrap) ? sources[2] & 31 : std::min<uint32_t>(sources[2], 32);
  return shf.has(Flag::Left) ? both << count >> 32 : both >> count;
}

uint64_t shift_right(Type type, uint64_t a, uint32_t count) {
  if (type.kind == Type::Signed) return static_cast<int64_t>(a) >> std::min(count, 63U);
  return count < 64 ? a >> count : 0;
}

uint64_t on_integers(const Instruction& instruction, const Sources& sources) {
  const Type type = instruction.type;
  const uint64_t a = type.extend(sources[0]);
  const uint64_t b = type.extend(sources[1]);
  const auto count = static_cast<uint32_t>(sources[1]);
  const bool is_signed = type.kind == Type::Signed;
  const bool is_less = is_signed ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
  switch (instruction.code) {
    case Code::Add: return a + b;
    case Code::Sub: return a - b;
    case Code::Mul: return product(instruction, a, b);
    case Code::Mad: return product(instruction, a, b) + sources[2];
    case Code::Div: return quotient(type, a, b);
    case Code::Rem: return a - quotient(type, a, b) * b;
    case Code::Neg: return -a;
    case Code::Abs: return static_cast<int64_t>(a) < 0 ? -a : a;
    case Code::Min: return is_less ? a : b;
    case Code::Max: return is_less ? b : a;
    case Code::And: return a & b;
    case Code::Or: return a | b;
    case Code::Xor: return a ^ b;
    case Code::Not: return ~a;
    case Code::Shl: return count < 64 ? a << count : 0;
    case Code::Shr: return shift_right(type, a, count);
    case Code::Shf: return funnel_shift(instruction, sources);
    case Code::Bfe: return Type{type.kind, static_cast<int>(sources[2])}.extend(shift_right(type, a, count));
    case Code::Prmt: return permute(sources);
    case Code::Popc: return std::popcount(a);
    case Code::Clz: return std::countl_zero(a) - (64 - type.bits);
    case Code::Setp: return compare(instruction, is_less ? 0 : a == b ? 1 : 2, 1) ? 1 : 0;
    default: refuse();
  }
}

}  // namespace

uint64_t compute(const Instruction& instruction, const Sources& sources) {
  const Type type = instruction.type;
  if (instruction.code == Code::Selp) return (sources[2] & 1) != 0 ? sources[0] : sources[1];
  if (instruction.code == Code::Cvt) return convert(instruction, sources);
  if (instruction.source.bits != 0)
    return on_floats<float, uint32_t>(instruction, widened(instruction, sources));
  if (type.kind != Type::Float) return on_integers(instruction, sources);
  if (type.bits == 32) return on_floats<float, uint32_t>(instruction, sources);
  if (type.bits == 64) return on_floats<double, uint64_t>(instruction, sources);
  if (instruction.code != Code::Setp) refuse();
  const double a = decode(type, sources[0]);
  const double b = decode(type, sources[1]);
  return compare(instruction, a, b, std::isunordered(a, b)) ? 1 : 0;
}

}  // namespace emulator
