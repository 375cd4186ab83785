// Reading and writing scalars, exactly.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/scalar.h"
#include "formats/text.h"
#include "serial/io_state.h"

namespace nybble::serial {
namespace {

using Wide = __int128;

/// Empty past 64 bits.
std::optional<Wide> parse_integer(std::string_view text) {
  const bool is_negative = text::take(text, "-");
  if (!is_negative) text::take(text, "+");
  const int base = text::take(text, "0x") ? 16 : 10;
  const auto magnitude = text::number<uint64_t>(text, base);
  if (!magnitude) return std::nullopt;
  return is_negative ? -Wide{*magnitude} : Wide{*magnitude};
}

/// `T` is float or double, so that each is rounded once.
template <class T>
std::optional<double> parse_finite(std::string_view text) {
  text::take(text, "+");
  return text::number<T>(text);
}

/// The NaN that `.nan` stands for is the one that casts write. Any other is spelled by its code:
/// `nan(0x7fa0)`.
std::string float_text(uint64_t code, DType dtype) {
  const double value = to_double(code, dtype);
  if (std::isnan(value)) return code == dtype.format().nan_code() ? ".nan" : fmt::format("nan({:#x})", code);
  if (std::isinf(value)) return value > 0 ? ".inf" : "-.inf";
  std::string text = dtype == f64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  // Without a point, YAML 1.1 does not see a float.
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

std::optional<uint64_t> float_code(std::string_view text, DType dtype) {
  if (text::take(text, "nan(") && text.ends_with(')')) {
    const std::optional<Wide> code = parse_integer(text.substr(0, text.size() - 1));
    if (!code || *code < 0 || *code > low_bits(dtype.bits())) return std::nullopt;
    return std::isnan(to_double(*code, dtype)) ? std::optional<uint64_t>(*code) : std::nullopt;
  }
  const Kind kind = kind_of_plain(text);
  if (kind != Kind::Float && kind != Kind::Integer) return std::nullopt;
  std::optional<double> value;
  if (text.ends_with('n') || text.ends_with('N')) {
    value = NAN;
  } else if (kind == Kind::Float && (text.ends_with('f') || text.ends_with('F'))) {
    value = text.starts_with('-') ? -INFINITY : INFINITY;
  } else {
    value = dtype == f32 ? parse_finite<float>(text) : parse_finite<double>(text);
  }
  if (!value) return std::nullopt;
  const uint64_t code = from_double(*value, dtype);
  const double held = to_double(code, dtype);
  const bool is_held = std::isnan(*value) ? std::isnan(held)
                       : std::isinf(*value)
                           ? held == *value
                           : std::isfinite(held) && std::abs(*value) < dtype.format().max_value() * 1.0000001;
  // A format without infinity would saturate in silence.
  const bool is_rounded_in = dtype.format().specials == Specials::Ieee && std::isfinite(held);
  return is_held || is_rounded_in ? std::optional(code) : std::nullopt;
}

}  // namespace

bool Io::null(bool is_null) {
  if (is_reading()) return kind() == Kind::Null;
  if (is_null) state_.write_scalar(Kind::Null, "null");
  return is_null;
}

void Io::boolean(bool& value) {
  if (is_writing()) return state_.write_scalar(Kind::Bool, value ? "true" : "false");
  value = state_.expect(Kind::Bool).text.size() == 4;
}

void Io::string(std::string& value) {
  if (is_writing()) return state_.write_scalar(Kind::String, value);
  const Node& node = state_.node();
  value = (node.is_plain && node.kind != Kind::Null ? node : state_.expect(Kind::String)).text;
}

void Io::verbatim(std::string& text) {
  if (is_writing()) {
    state_.node().is_plain = true;
    return state_.write_scalar(kind_of_plain(text), text);
  }
  if (!state_.node().is_scalar()) state_.refuse_kind("a scalar");
  text = state_.node().text;
}

void Io::integer(int64_t& value, int64_t least, int64_t most) {
  if (is_writing()) return state_.write_scalar(Kind::Integer, std::to_string(value));
  const std::optional<Wide> read = parse_integer(state_.expect(Kind::Integer).text);
  if (!read || *read < least || *read > most)
    state_.refuse_kind(fmt::format("an integer from {} to {}", least, most));
  value = static_cast<int64_t>(*read);
}

void Io::unsigned_integer(uint64_t& value, uint64_t most) {
  if (is_writing()) return state_.write_scalar(Kind::Integer, std::to_string(value));
  const std::optional<Wide> read = parse_integer(state_.expect(Kind::Integer).text);
  if (!read || *read < 0 || *read > most) state_.refuse_kind(fmt::format("an integer from 0 to {}", most));
  value = static_cast<uint64_t>(*read);
}

void Io::element(uint64_t& code, DType dtype) {
  if (dtype.is_bool()) {
    as<bool>(code, [](uint64_t bits) { return bits != 0; }, [](bool truth) { return truth; });
  } else if (dtype.is_signed_integer()) {
    const auto most = static_cast<int64_t>(low_bits(dtype.bits() - 1));
    int64_t value = is_writing() ? to_integer(code, dtype) : 0;
    integer(value, -most - 1, most);
    if (is_reading()) code = from_integer(value, dtype);
  } else if (!dtype.is_float()) {
    unsigned_integer(code, low_bits(dtype.bits()));
  } else if (is_writing()) {
    std::string text = float_text(code, dtype);
    verbatim(text);
  } else {
    const Node& node = state_.node();
    // JSON has only strings for what is not finite.
    const bool is_quoted_number =
        node.kind == Kind::String && std::isfinite(parse_finite<double>(node.text).value_or(NAN));
    const std::optional<uint64_t> read = is_quoted_number ? std::nullopt : float_code(node.text, dtype);
    if (!read) state_.refuse_kind(fmt::format("a number that {} can hold", dtype.name()));
    code = *read;
  }
}

void Io::choice(size_t& index, std::span<const std::string_view> names) {
  if (is_writing() && index >= names.size()) fail("this value has no name");
  std::string name(is_writing() ? names[index] : "");
  string(name);
  if (is_writing()) return;
  index = std::ranges::find(names, name) - names.begin();
  if (index == names.size())
    fail(fmt::format("{} is unknown; expected one of {}", quote(name), fmt::join(names, ", ")));
}

void mapping(Io& io, float& value) {
  uint64_t code = io.is_writing() ? std::bit_cast<uint32_t>(value) : 0;
  io.element(code, f32);
  if (io.is_reading()) value = std::bit_cast<float>(static_cast<uint32_t>(code));
}

void mapping(Io& io, double& value) {
  uint64_t code = io.is_writing() ? std::bit_cast<uint64_t>(value) : 0;
  io.element(code, f64);
  if (io.is_reading()) value = std::bit_cast<double>(code);
}

}  // namespace nybble::serial
