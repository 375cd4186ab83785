// The tile IR: explicit loops, addresses and vectors, scheduled for one target.
//
// A value is a scalar or a vector of up to a few hundred lanes, which may span many registers; the code
// generator cuts it up. Values are in SSA form and control flow is structured. Whatever changes from one
// turn of a loop to the next lives in a `Local`. A program is one host function, which checks sizes,
// allocates and branches; one more for each routine; and one task for each fused kernel.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/primitive.h"
#include "ir/target.h"
#include "nybble/dtype.h"

namespace nybble::tile {

enum class Id : uint32_t {};

/// A pointer is a scalar of dtype `handle`. Lanes are a power of two.
struct Type {
  DType dtype;
  int lanes = 1;

  int bytes() const { return dtype.bytes() * lanes; }
  bool operator==(const Type&) const = default;
};

enum class Op : uint8_t {
  // Pure.
  Constant,   // numbers: one code for all lanes, or one for each.
  Parameter,  // numbers: its position.
  Table,      // The address of the program's table numbers[0].
  Task,       // The address of the program's function numbers[0].
  Map,        // An elementwise primitive. A zero divisor gives 0.
  Cast,       // As in the graph; numbers: one if it `fits_bf16`. `lower_formats` leaves none.
  Convert,    // What processors do: integers wrap, or clamp if signed and `mode.saturate`; floats round to
              // nearest even; a float to an integer truncates, and must fit.
  Bitcast,    // Between types of equal size.
  Shuffle,    // Lane i is lane numbers[i] of the operands, laid end to end.
  Lookup,     // numbers: a table of 16, 64 or 128 bytes, or of 8 or 16 words. Indices wrap, except into 16
              // bytes. A second operand stands for the numbers: one register of words, or two of AVX-512's.
  AddPairs,   // Products of neighbouring lanes, summed in lanes twice as wide: u8 by i8, which must fit, or
              // i16.
  AddQuads,   // Operand 0, of i32, plus the products of each four lanes of u8 and of i8.
  AddHalves,  // Operand 0, of f32, plus the products of the two bf16 in each word. Subnormals may count as 0.
  Narrow,     // Clamps signed lanes to half their width, as x86 does: each 128 bits of a register come from
              // the same 128 bits of two. numbers: the bytes of a register.
  Any,        // Whether a lane of a bool vector is set.
  Offset,     // A pointer plus an i64 count of bytes.
  Place,      // GPU. numbers: 0 for the thread's number in its block, 1 for the block's in the grid.
  Shared,     // GPU: the address of the block's shared memory, aligned to 16.
  Permute,  // GPU: byte i of a u32 is the one of operands 0 and 1 that nibble i of operand 2 names, below 8.
  Read,     // A load from memory that never changes and is always there.

  // In order. A count is an i64 in [0, lanes]; lanes from it on touch no memory, and load as anything.
  Local,     // numbers[0] bytes of stack, aligned to 64.
  Gather,    // pointer, a vector of i32 or i64 that counts elements from it
  Load,      // pointer [, count]
  Store,     // pointer, value [, count]
  Stream,    // pointer, value: a store that passes the cache. Aligned to its size, or to a register's.
  Fence,     // Orders earlier `Stream`s before later stores.
  Barrier,   // No instruction: it keeps LLVM from gathering later loads with earlier ones, which spills.
  Prefetch,  // pointer, which need not be valid
  Call,      // pointer to a C function, arguments
  Exchange,  // GPU: a u32 of the thread in the warp whose number differs by xor numbers[0]. All must come.
  Meet,      // GPU: a barrier, which waits for every thread of the block.
  For,       // begin, end; numbers: the step. Its value is the counter, and its one block the body.
  While,     // Two blocks: the test, which leaves its answer in the operand, a bool; and the body.
  If,        // condition; two blocks.
  Return,    // an i64 status
};

using Block = std::vector<Id>;

struct Instruction {
  Op op;
  Type type;  // Of no meaning where there is no result.
  std::vector<Id> operands;
  std::vector<int64_t> numbers;
  Primitive primitive = {};
  CastMode mode = {};
  std::vector<Block> blocks;

  bool is_pure() const { return op <= Op::Read; }
  bool operator==(const Instruction&) const = default;
};

/// Returns an i64 status. Constants belong to no block.
struct Function {
  std::string name;
  std::vector<DType> parameters;
  std::vector<Instruction> instructions;
  Block body;

  const Instruction& operator[](Id id) const { return instructions[static_cast<size_t>(id)]; }
};

/// What a positive status means.
struct Failure {
  graph::Message message;
  Span span;
};

struct Program {
  Target target;
  std::vector<Function> functions;  // The last is the entry.
  std::vector<std::shared_ptr<const std::vector<std::byte>>> tables;
  std::vector<Failure> failures;
};

std::string to_string(const Program& program);

}  // namespace nybble::tile
