#include "checkpoint/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "checkpoint/file.h"
#include "checkpoint/kernels.h"
#include "formats/text.h"
#include "nybble/error.h"
#include "nybble/kernel.h"

namespace nybble::checkpoint {
namespace {

constexpr std::string_view whole_axis = "all";
constexpr std::string_view fraction_bits_key = "fraction_bits=";

/// These functions give constants, so there is nothing to compile.
Value evaluate(std::string_view function, const std::vector<Argument>& arguments) {
  return Kernel::library(function).interpret(arguments);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

[[noreturn]] void refuse_spelling(std::string_view spelling) {
  throw Error(fmt::format(
      "{} is not a format; use bf16, f16, f32, {}, or your own as ELEMENT:SCALE:BLOCK, such as i4:bf16:128",
      quote(spelling), fmt::join(Format::names(), ", ")));
}

Value description_of(std::string_view spelling) {
  const std::vector<std::string_view> fields = split(spelling, ':');
  if (std::ranges::count(Format::names(), spelling) > 0)
    return evaluate("block_format", {{std::string(spelling)}});
  if (fields.size() < 3) refuse_spelling(spelling);
  const auto number = [&](std::string_view digits) {
    const auto value = text::number<int64_t>(digits);
    if (!value) refuse_spelling(spelling);
    return *value;
  };
  Tuple block;
  for (const std::string_view size : split(fields[2], 'x'))
    block.items.push_back(size == whole_axis ? Value() : Value(number(size)));
  std::vector<Argument> arguments{{DType::parse(fields[0])}, {DType::parse(fields[1])}, {block}};
  for (const std::string_view field : std::span(fields).subspan(3)) {
    if (field == "tensor_scale") {
      arguments.push_back({true, "tensor_scale"});
    } else if (field.starts_with(fraction_bits_key)) {
      arguments.push_back({number(field.substr(fraction_bits_key.size())), "fraction_bits"});
    } else {
      refuse_spelling(spelling);
    }
  }
  return evaluate("block_format", arguments);
}

std::string spell(DType element, DType scale, Block block) {
  const auto size = [](int64_t n) { return n == Block::whole ? std::string(whole_axis) : std::to_string(n); };
  return fmt::format("{}:{}:{}{}", element.name(), scale.name(),
                     block.rows == 1 ? "" : size(block.rows) + "x", size(block.length));
}

Format from_description(const Value& description) {
  const auto size = [](const Value& n) { return n.is_none() ? Block::whole : *n.as<int64_t>(); };
  const Value& block = description.field("block");
  const Tuple* pair = block.as<Tuple>();
  Format format{
      .value = kernel("label").interpret(std::vector<Argument>{{description}}),
      .element = *description.field("element").as<DType>(),
      .scale = *description.field("scale").as<DType>(),
      .block = pair ? Block{size(pair->items[0]), size(pair->items[1])} : Block{1, size(block)},
      .has_tensor_scale = *description.field("tensor_scale").as<bool>(),
      .fraction_bits = static_cast<int>(*description.field("fraction_bits").as<int64_t>()),
  };
  if (const auto* name = format.value.as<std::string>()) {
    format.spelling = *name;
    return format;
  }
  format.spelling = spell(format.element, format.scale, format.block);
  if (format.has_tensor_scale) format.spelling += ":tensor_scale";
  if (format.fraction_bits != 0)
    format.spelling += fmt::format(":{}{}", fraction_bits_key, format.fraction_bits);
  return format;
}

}  // namespace

const Format& Format::parse(std::string_view spelling) {
  static std::mutex mutex;
  static auto& formats = *new std::map<std::string, Format>;
  static auto& by_spelling = *new std::map<std::string, const Format*, std::less<>>;
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = by_spelling.find(spelling); found != by_spelling.end()) return *found->second;
  }
  const Format format = from_description(description_of(spelling));
  const std::scoped_lock lock(mutex);
  return *(by_spelling[std::string(spelling)] = &formats.try_emplace(format.spelling, format).first->second);
}

const Format& Format::of(const Value& format) {
  if (const auto* spelling = format.as<std::string>()) return parse(*spelling);
  return parse(from_description(evaluate("block_format", {{format}})).spelling);
}

const Format& Format::of(DType element, DType scale, Block block) {
  return parse(spell(element, scale, block));
}

std::vector<std::string> Format::names() {
  const Value listed = evaluate("block_format_names", {});
  std::vector<std::string> names;
  for (const Value& name : listed.tuple().items) names.push_back(*name.as<std::string>());
  return names;
}

double Format::largest_element() const {
  return element.is_float() ? element.format().max_value() : std::ldexp(1, element.bits() - 1) - 1;
}

std::string format_spelling(const Value& format) {
  const auto* dtype = format.as<DType>();
  return dtype ? std::string(dtype->name()) : Format::of(format).spelling;
}

}  // namespace nybble::checkpoint
