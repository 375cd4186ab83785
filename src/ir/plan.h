// The plan: which tensors exist in memory, and the fused kernels that fill them.
//
// A stage is one loop nest with a scalar body, which reads and writes buffers at indices that are `Size`
// expressions of its axes. A kernel is a list of stages that share some axes, its rows, and in which a
// stage reads only the same row of an earlier one. So threads can take the rows a tile at a time and run
// every stage on the tile, and what passes between stages never leaves the cache:
//
//     for rows i                                  softmax(x)
//       max[i]  = max over j of x[i, j]
//       e[i, j] = exp(x[i, j] - max[i]);  sum[i] = add over j of that
//       y[i, j] = e[i, j] * (1 / sum[i])
//
// Host steps run around the kernels.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "ir/tile.h"

namespace nybble::plan {

enum class BufferId : uint32_t {};
enum class ExprId : uint32_t {};

enum class Storage : uint8_t {
  Argument,  // Number `position`.
  Table,     // Number `position`.
  Result,    // Number `position`, newly allocated.
  Given,     // The caller's destination for result `position`.
  Heap,      // Counted.
  Carrier,   // Holds a count on its way into or out of a branch or a loop.
  Slot,      // A scalar on the host's stack.
  Scratch,   // One tile's worth, for one thread.
};

struct Buffer {
  std::string name;
  DType dtype;
  Shape shape;
  Storage storage;
  size_t position = 0;
  /// In elements. Unset until the stage that writes it has chosen its loop order.
  std::optional<Shape> strides;
  std::vector<size_t> order;  // Of the axes, slowest first, where the plan chose the strides.

  void lay_out(std::vector<size_t> slowest_first);
  void lay_out_row_major();
};

struct Access {
  BufferId buffer;
  Shape index;

  bool operator==(const Access&) const = default;
};

/// The most entries of a table that is looked up in registers.
constexpr size_t lookup_size = 16;

/// One scalar operation of a stage's body. Operands come earlier in the body.
struct Expr {
  enum class Kind : uint8_t {
    Constant,  // `code`
    Index,     // `size`
    Load,      // `access`
    Map,       // `primitive`
    Cast,      // `mode`
    Bitcast,
    Position,  // Its operand, checked against the extent `size`. The index `variable`, if set, stands for it.
    Field,     // The code that starts at bit `size` of one byte, and may end in a second.
    Lookup,    // The entry of `table` that an integer or a code names.
  };

  Kind kind;
  DType dtype;
  std::vector<ExprId> operands;
  uint64_t code = 0;
  Size size;
  Size variable;
  Access access;
  std::vector<int64_t> table;
  Primitive primitive = {};
  CastMode mode = {};
  bool fits_bf16 = false;  // As in `graph::Cast`.
  int64_t status = 0;      // What a fault here reports.

  bool operator==(const Expr&) const = default;
};

struct Store {
  enum class Kind : uint8_t {
    Each,      // At every point.
    Packed,    // Likewise, but the last index counts elements that share the buffer's bytes.
    Reduce,    // Combined along the swept axis, in the order of `ir/order.h`.
    Pairwise,  // Likewise, but each element is a whole chunk's result.
    Scan,
    Transposed,  // A load that runs along the last axis but one, turned in registers.
    Factor,      // Not stored, but taken by a product.
  };

  Kind kind;
  Access access;
  ExprId value;
  Primitive combine = {};
  bool may_overrun = false;  // Into padding, so that its tail needs no mask.

  bool reduces() const { return kind == Kind::Reduce || kind == Kind::Pairwise; }
};

struct Axis {
  Size variable;
  Size extent;  // May mention an outer axis.
};

/// How the last axis runs in vectors.
struct Lanes {
  int main = 0;    // Of the loop over whole vectors; 0 if the axis is too short to need one.
  int tail = 1;    // Of the masked vectors that finish it.
  int period = 1;  // Whole vectors that are written out together, after which short rows line up again.
  int rows_together = 1;  // How many short rows a reduction folds at once, by a transposing tree.
  int threads = 1;        // On a GPU: how many share one sweep.
  bool unrolls_rows = false;
  bool has_narrow_rows = false;  // Of a reduction of columns: no wider than `widest_narrow_row`.
};

/// A hint that memory will soon be read or written.
struct Prefetch {
  BufferId buffer;
  Size offset;
};

struct Stage {
  std::vector<Axis> axes;  // In loop order: the last moves fastest in memory.
  std::optional<VariableId> swept;
  std::vector<Expr> body;
  std::vector<Store> stores;
  Lanes lanes{};
  std::vector<Prefetch> prefetches{};
  std::vector<Prefetch> row_prefetches{};  // For a reduction of columns to make at rows of its own choice.

  const Expr& operator[](ExprId id) const { return body[static_cast<size_t>(id)]; }
  /// Reuses an equal expression.
  ExprId add(Expr expr);
  void drop_unused();
  /// Changes every index and extent, but not the axes' own variables.
  void substitute(const Substitution& values);
  const Axis* find_axis(VariableId variable) const;
  void for_each_access(const std::function<void(Access&)>& visit);
  /// The product of the extents, less those of `rows`. An extent that varies counts at its first value.
  Size points(std::span<const Axis> rows = {}) const;
  /// Vector instructions for one point, roughly.
  int cost() const;
  int cost(const Expr& expr) const;
};

/// How threads share a kernel. The items are the points of the rows, with the last row axis in tiles.
struct Tiling {
  Size tile;        // Rows in a tile.
  Size begin;       // In stages: the first row of this tile.
  Size length;      // In stages: how many rows this tile has.
  int64_t granule;  // Divides `tile` and `begin`, which is this times a variable.
  Size work;        // For `Context::parallel_for`.
  Size traffic;     // Bytes of the buffers outside the kernel that it touches.
};

/// One side of a matrix product. Its stage's axes are the batch, then its lines, then the depth.
struct Factor {
  Stage stage;       // Its stores give the element and, if there is a block, the scale.
  int64_t block;     // Elements to a scale.
  int bits;          // Of an element, as it was given.
  size_t dimension;  // Of the result, that its lines run along.
  /// Once scheduled: the scale alone, one for each `Product::step` along its last axis, if it is to be
  /// applied after a block's sum. Otherwise it has become part of the element.
  std::optional<Stage> scales{};
  bool is_across = false;  // For panels: its lines, not its depth, move fastest in memory.

  const Axis& lines() const { return stage.axes.end()[-2]; }
  const Axis& depth() const { return stage.axes.back(); }
};

/// A matrix product that fills `sums` a tile at a time. Its kernel's stages are the epilogue, which reads
/// them.
///
/// Once scheduled, factor 0 is the streamed one: decoded a few lines at a time, as it is needed. Factor 1 is
/// held: a block of it is decoded once for the tile, and stays in cache.
struct Product {
  enum class Method : uint8_t {
    Panels,  // Vectors run along the held factor's lines, and each streamed element is spread over them.
    Dots,    // There are too few held lines for that, so vectors run along the depth.
    Strips,  // The streamed lines lie side by side, so vectors run along those.
  };
  /// Strips take this many streamed lines as one value.
  static constexpr int band_lines = 16;

  BufferId sums;
  std::array<Factor, 2> factors{};

  Method method{};
  /// Narrow elements share a 32-bit word: two of i16 or of bf16, or four of u8 (streamed) and of i8 (held).
  int group = 1;
  int64_t offset = 0;  // Added to the streamed bytes, to make them unsigned.
  int reach = 1;       // How many words' products can be summed in 16 bits.
  double unit = 1;     // What a product of two integers counts.
  int64_t step = 0;    // Depth between applications of the scales.
  /// The register tile: lines whose words are spread, by vectors of the other factor. Dots take this many
  /// streamed lines at once.
  int register_lines = 1;
  int register_vectors = 1;
  int64_t run = 1;    // Strips: how many elements of a line lie together, before those of the next. If 1, all
                      // lines lie side by side, not only those of a band.
  int64_t patch = 0;  // Strips: the depth that is decoded at once.

  bool has_edges = false;  // Strips: the last band or patch may be partial.

  Size held_begin{};
  Size held_length{};
  int64_t held_tile = 1;
};

struct Kernel {
  std::vector<Stage> stages;
  /// Until it is scheduled, each stage lists these among its axes, under the same variables.
  std::vector<Axis> rows;
  std::optional<Tiling> tiling;  // Unset for scalar work, which the host does itself.
  bool stays_apart = false;      // Fusing it would take away the rows that threads share.
  std::optional<Product> product{};
};

/// Every axis but the swept one is a row.
Kernel kernel_of(Stage stage);
Size count_of(std::span<const Axis> axes);

struct Step;
using Block = std::vector<Step>;

struct Check {
  SizeFact fact;
  int64_t status;
};
struct Assert {
  BufferId condition;
  int64_t status;
};
struct BindSize {
  Size variable;
  BufferId source;
};
struct Allocate {
  BufferId buffer;
};
struct Release {
  BufferId buffer;
};
/// Copies a slot, or shares a counted buffer. A carrier hands its count on.
struct Assign {
  BufferId to;
  BufferId from;
};
/// Makes a shared buffer safe to write.
struct Unshare {
  BufferId buffer;
};
struct If {
  BufferId condition;
  Block then_block;
  Block else_block;
};
struct While {
  BufferId condition;
  Block body;
};

/// Makes a counted buffer of a consumed argument's own memory.
struct Adopt {
  BufferId buffer;
  BufferId argument;
};

// A field is a slot, an object, or a counted and row-major buffer. `new_sizes` are read from the extents of
// the fields that come in.

struct Construct {
  BufferId object;
  size_t tag;
  bool is_closure;
  std::vector<BufferId> fields;
};
struct Overwrite {
  BufferId object;
  std::vector<BufferId> fields;
};
struct ReadTag {
  BufferId tag;
  BufferId object;
};
struct Open {
  BufferId object;
  std::vector<BufferId> fields;
  Shape new_sizes;
};
/// The arguments are carriers, whose counts go to the callee.
struct Invoke {
  std::optional<size_t> routine;
  std::vector<BufferId> arguments;
  std::vector<BufferId> results;
  Shape new_sizes;
};
/// A function of its own, which this step only defines. Its parameters and results are carriers.
struct Routine {
  size_t number;
  std::string name;
  std::vector<BufferId> parameters;
  Shape new_sizes;
  Block body;
  std::vector<BufferId> results;
};

struct Step {
  std::variant<Kernel, Check, Assert, BindSize, Allocate, Release, Assign, Unshare, If, While, Adopt,
               Construct, Overwrite, ReadTag, Open, Invoke, Routine>
      action;
};

/// The buffers that a step touches, with those of the steps inside it.
struct Uses {
  std::set<BufferId> reads;
  std::set<BufferId> writes;

  bool touches(BufferId buffer) const { return reads.contains(buffer) || writes.contains(buffer); }
  bool must_follow(const Uses& earlier) const;
};
Uses uses_of(const Stage& stage);
Uses uses_of(const Step& step);

/// A variable that the host reads from a call's views or its context.
struct Input {
  enum class Field : uint8_t { Extent, Stride, IsPacked, IsGiven, Threads };
  Size variable;
  Field field;
  bool of_result = false;
  size_t position = 0;
  size_t axis = 0;
};

struct Plan {
  std::string name;
  std::vector<Input> inputs;
  std::vector<Check> entry_checks;
  std::vector<std::pair<Size, Size>> derived_sizes;  // Variables and their values, in order.
  std::vector<SizeFact> guards;                      // The layouts and size classes that this plan serves.
  std::vector<Buffer> buffers;
  Block body;
  std::vector<std::shared_ptr<const std::vector<std::byte>>> tables;
  std::vector<tile::Failure> failures;

  Buffer& operator[](BufferId id) { return buffers[static_cast<size_t>(id)]; }
  const Buffer& operator[](BufferId id) const { return buffers[static_cast<size_t>(id)]; }
  BufferId add_buffer(Buffer buffer);
  /// The status that reports it.
  int64_t add_failure(graph::Message message, Span span);

  /// In elements from the start of the buffer.
  Size offset_of(const Access& access) const;
  /// Likewise, but in bits for a packed store.
  Size offset_of(const Stage& stage, const Store& store) const;
  /// Whether the stage sees two axes only as `outer * extent + inner`. Buffers without strides do not count.
  bool walk_as_one(const Stage& stage, const Axis& outer, const Axis& inner) const;
};

/// Vector instructions for a cast, roughly.
int cast_cost(DType from, DType to);

void for_each_block(Block& block, const std::function<void(Block&)>& visit);
void for_each_kernel(Block& block, const std::function<void(Kernel&)>& visit);
/// How many steps touch each buffer. A branch or a loop counts as the steps inside it.
std::map<BufferId, int> count_users(Block& block);
/// With those of its product's factors.
void for_each_stage(Kernel& kernel, const std::function<void(Stage&)>& visit);

std::string to_string(const Plan& plan);

}  // namespace nybble::plan
