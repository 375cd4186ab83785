// The expressions of AMD's rocRoller: build, read, write, type and run them. See docs/rocroller.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nybble/kernel.h"
#include "nybble/rocroller_types.h"

namespace nybble::rocroller {

// clang-format off
enum class Op : uint8_t {
  Add, Subtract, Multiply, MultiplyHigh, Divide, Modulo,
  ShiftL, LogicalShiftR, ArithmeticShiftR, BitwiseAnd, BitwiseOr, BitwiseXor,
  GreaterThan, GreaterThanEqual, LessThan, LessThanEqual, Equal, NotEqual, LogicalAnd, LogicalOr,
  SRConvertFP8, SRConvertBF8,
  Negate, BitwiseNegate, LogicalNot, Exponential, Exponential2, RandomNumber,
  MagicMultiple, MagicShifts, MagicShiftAndSign, ToScalar,
  AddShiftL, ShiftLAdd, MultiplyAdd, Conditional, MatrixMultiply, ScaledMatrixMultiply,
  // The rest have attributes.
  Convert, Reinterpret, BitFieldExtract, BitfieldCombine, Concatenate,
  Literal, RegisterValue, CommandArgument, KernelArgument, DataFlowTag, PositionalArgument, WaveTile,
};
// clang-format on

/// rocRoller's tags.
NYBBLE_API std::span<const std::string_view> names_of(Op);
/// The keys of a node's operands, in order. Concatenate has any number of operands, and no keys.
NYBBLE_API std::span<const std::string_view> operand_keys(Op op);

/// Of Convert, Reinterpret and Concatenate.
struct Target {
  VariableType type;
  bool operator==(const Target&) const = default;
};
struct BitFieldExtract {
  DataType type = DataType::None;
  uint32_t width = 0;
  uint32_t offset = 0;
  bool operator==(const BitFieldExtract&) const = default;
};
struct BitfieldCombine {
  uint32_t source_offset = 0;
  uint32_t destination_offset = 0;
  uint32_t width = 0;
  std::optional<bool> source_is_zero{};       // Outside the field.
  std::optional<bool> destination_is_zero{};  // Inside it.
  bool operator==(const BitfieldCombine&) const = default;
};
/// Of Literal and RegisterValue.
struct NYBBLE_API Literal {
  VariableType type;
  std::array<uint32_t, 12> words{};  // The bits, lowest first.

  static Literal of_bits(VariableType type, uint64_t bits);
  /// The nearest value of a real type. Throws `Error` if it is out of the type's range.
  static Literal nearest(DataType type, double value, F8Mode mode = F8Mode::Ocp);
  uint64_t bits() const { return words[0] | uint64_t{words[1]} << 32; }
  bool operator==(const Literal&) const = default;
};
struct CommandArgument {
  std::string name;
  VariableType type;
  int32_t offset = 0;  // In the host's argument block.
  Direction direction = Direction::ReadOnly;
  bool operator==(const CommandArgument&) const = default;
};
/// Its one operand gives its value.
struct KernelArgument {
  std::string name;
  VariableType type;
  int32_t offset = -1;  // In the kernel's argument block. rocRoller may leave it stale.
  int32_t size = -1;
  Direction direction = Direction::ReadOnly;
  bool operator==(const KernelArgument&) const = default;
};
struct DataFlowTag {
  int32_t tag = 0;
  RegisterType register_type = RegisterType::VGPR;
  VariableType type{};
  bool operator==(const DataFlowTag&) const = default;
};
struct PositionalArgument {
  int32_t slot = 0;
  bool operator==(const PositionalArgument&) const = default;
};
/// Its operands are its size and its stride.
struct WaveTile {
  int32_t rank = 0;
  std::vector<int32_t> sizes;
  Layout layout = Layout::None;
  std::optional<Literal> vgpr{};
  bool operator==(const WaveTile&) const = default;
};

using Attributes = std::variant<std::monostate, Target, BitFieldExtract, BitfieldCombine, Literal,
                                CommandArgument, KernelArgument, DataFlowTag, PositionalArgument, WaveTile>;

/// Empty ones, of the kind that the op has.
NYBBLE_API Attributes attributes_for(Op op);

/// An immutable tree, which may share its parts. A default one is rocRoller's null expression.
class NYBBLE_API Expression {
 public:
  static constexpr int max_depth = 1000;

  Expression() = default;
  /// Throws `Error` if the operands or the attributes are not those of `op`. Types are checked later.
  Expression(Op op, std::vector<Expression> operands, Attributes attributes = {});
  // NOLINTBEGIN: leaves convert.
  Expression(const Literal& leaf) : Expression(Op::Literal, {}, leaf) {}
  Expression(const CommandArgument& leaf) : Expression(Op::CommandArgument, {}, leaf) {}
  Expression(const DataFlowTag& leaf) : Expression(Op::DataFlowTag, {}, leaf) {}
  Expression(const PositionalArgument& leaf) : Expression(Op::PositionalArgument, {}, leaf) {}
  // NOLINTEND

  explicit operator bool() const { return node_ != nullptr; }
  /// Throws `Error` for the null expression, which has no operands and no attributes.
  Op op() const;
  std::span<const Expression> operands() const;
  const Attributes& attributes() const;
  /// Null if the attributes are of another kind.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&attributes());
  }
  /// The same for every copy of one node.
  const void* identity() const { return node_.get(); }

  /// Each distinct node once, with operands before what uses them.
  std::vector<Expression> walk() const;
  /// Rebuilds the tree from its leaves up: `replace` gets each node, with its new operands.
  Expression transform(const std::function<Expression(const Expression&)>& replace) const;

  /// By structure and bits, whatever is shared.
  bool operator==(const Expression& other) const;
  size_t hash() const;

 private:
  struct Node;
  std::shared_ptr<const Node> node_;
};

NYBBLE_API Expression literal(bool value);
NYBBLE_API Expression literal(int32_t value);
NYBBLE_API Expression literal(uint32_t value);
NYBBLE_API Expression literal(int64_t value);
NYBBLE_API Expression literal(uint64_t value);
NYBBLE_API Expression literal(float value);
NYBBLE_API Expression literal(double value);

inline Expression convert(const Expression& a, DataType type) { return {Op::Convert, {a}, Target{type}}; }
inline Expression operator+(const Expression& a, const Expression& b) { return {Op::Add, {a, b}}; }
inline Expression operator-(const Expression& a, const Expression& b) { return {Op::Subtract, {a, b}}; }
inline Expression operator*(const Expression& a, const Expression& b) { return {Op::Multiply, {a, b}}; }
inline Expression operator/(const Expression& a, const Expression& b) { return {Op::Divide, {a, b}}; }
inline Expression operator%(const Expression& a, const Expression& b) { return {Op::Modulo, {a, b}}; }
inline Expression operator<<(const Expression& a, const Expression& b) { return {Op::ShiftL, {a, b}}; }
inline Expression operator>>(const Expression& a, const Expression& b) {
  return {Op::ArithmeticShiftR, {a, b}};
}
inline Expression operator&(const Expression& a, const Expression& b) { return {Op::BitwiseAnd, {a, b}}; }
inline Expression operator|(const Expression& a, const Expression& b) { return {Op::BitwiseOr, {a, b}}; }
inline Expression operator^(const Expression& a, const Expression& b) { return {Op::BitwiseXor, {a, b}}; }
inline Expression operator-(const Expression& a) { return {Op::Negate, {a}}; }
inline Expression operator~(const Expression& a) { return {Op::BitwiseNegate, {a}}; }

/// What an expression's meaning depends on, and its file does not say.
struct Settings {
  F8Mode f8_mode = F8Mode::Ocp;
  /// 32 or 64. Without it a comparison of VGPRs has the type `None`, and runs as if it were 64.
  int wavefront_size = 0;
  /// For placeholders that have no type of their own, by the names that `inputs_of` gives.
  std::map<std::string, VariableType> types{};
};

struct ResultType {
  RegisterType register_type;
  VariableType type;
  bool operator==(const ResultType&) const = default;
};

/// By rocRoller's rules. Throws `CompileError`.
NYBBLE_API ResultType result_type(const Expression& expression, const Settings& settings = {});

/// Such as `Int32((rows + 32u - 1u) >> 5u) * 128u`.
NYBBLE_API std::string to_formula(const Expression& expression, F8Mode mode = F8Mode::Ocp);

/// Reads what rocRoller writes, and what `to_yaml` does. `name` is for errors. Throws `FileError`.
NYBBLE_API Expression from_yaml(std::string_view bytes, F8Mode mode = F8Mode::Ocp,
                                const std::string& name = "<text>");
/// Writes what both rocRoller and nybble read back exactly.
NYBBLE_API std::string to_yaml(const Expression& expression);

/// A command argument, or a placeholder: a data-flow tag, a positional argument or a wave tile.
struct Input {
  std::string name;  // The argument's own, made an identifier; or `tag_7`, `slot_1`, `tile_0`.
  Expression leaf;
  VariableType type;  // `None` if neither the leaf nor the settings give one.
};

/// Command arguments by offset, then placeholders in the order met.
NYBBLE_API std::vector<Input> inputs_of(const Expression& expression, const Settings& settings = {});

/// An expression as a nybble kernel, with rocRoller's semantics.
class NYBBLE_API Program {
 public:
  static constexpr size_t max_inputs = 256;

  /// Throws `CompileError` if the expression is ill-typed or holds a null.
  explicit Program(const Expression& expression, const Settings& settings = {});

  const std::vector<Input>& inputs() const { return inputs_; }
  /// Of the value. It differs from `result_type` only for a mask, and for a matrix product, which has C's.
  VariableType type() const { return type_; }
  /// It takes a tensor or a number for each input, and broadcasts them.
  const Kernel& kernel() const { return *kernel_; }
  const std::string& source() const { return source_; }

  /// Once, with no machine code. An input that `values` lacks is read from the block. Throws `CallError`.
  Tensor evaluate(std::span<const std::byte> argument_block, const Kernel::Bindings& values = {}) const;

 private:
  std::vector<Input> inputs_;
  VariableType type_;
  F8Mode mode_;
  std::string source_;
  std::optional<Kernel> kernel_;
};

/// What `evaluate` gave, as text: an address in hexadecimal, and several elements as a list.
NYBBLE_API std::string to_text(const Tensor& value, VariableType type);

struct Exported {
  Expression expression;
  F8Mode f8_mode;  // The one that its dtypes need.
};

/// A function of annotated scalars, as an expression that gives the same bits. The parameters become command
/// arguments, laid out as in a C struct. Throws `CompileError`, pointing at what rocRoller cannot express.
NYBBLE_API Exported export_function(const Kernel& function);

/// An entry of a kernel's `.args`. Published kernels may have had their expressions removed.
struct ArgumentMetadata {
  std::string name;
  int64_t offset = 0;
  int64_t size = 0;
  Expression expression{};
};

struct KernelMetadata {
  std::string name;
  int wavefront_size = 0;
  std::vector<uint32_t> workgroup_size{};
  std::vector<Expression> workitem_count{};  // Null where unused.
  Expression dynamic_shared_memory{};
  std::vector<ArgumentMetadata> arguments{};
  std::vector<CommandArgument> command_arguments{};
  /// Those of `.kernel_graph`, each with its path.
  std::vector<std::pair<std::string, Expression>> graph_expressions{};
};

/// One expression; or else the kernels of a metadata document or of a whole `.s` file.
using File = std::variant<Expression, std::vector<KernelMetadata>>;

/// A `.command` section alone gives one kernel with only its command arguments. Throws `FileError`.
NYBBLE_API File parse_file(std::string_view bytes, F8Mode mode = F8Mode::Ocp,
                           const std::string& name = "<text>");

}  // namespace nybble::rocroller

template <>
struct std::hash<nybble::rocroller::Expression> {
  size_t operator()(const nybble::rocroller::Expression& expression) const { return expression.hash(); }
};
