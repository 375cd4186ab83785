// `Quantized` values as the records of nybble's own libraries.
#include "nybble/quantized.h"

#include <fmt/core.h>

#include "api/known.h"
#include "check/declared.h"
#include "check/quantized.h"
#include "formats/text.h"
#include "futhark/crossing.h"

namespace nybble::futhark {
namespace {

namespace field = check::quantized_field;

/// The reverse of `check::to_string`, for `None`, a number or a string.
std::optional<Value> constant_of(std::string_view text) {
  if (text == "None") return Value();
  if (text.size() >= 2 && text.starts_with('"')) return std::string(text.substr(1, text.size() - 2));
  const std::optional<int> number = text::take_number(text);
  return number ? std::optional<Value>(int64_t{*number}) : std::nullopt;
}

}  // namespace

Record quantized_fields(const Value& quantized, const OpaqueType::Notes& notes) {
  const auto text_of = [&](size_t position) {
    return check::to_string(known_argument(quantized.tuple().items[position]));
  };
  const Quantized q(quantized);
  if (text_of(field::format) != notes.format)
    throw CallError(
        fmt::format("expected a Quantized of the format {}, not {}", notes.format, text_of(field::format)));
  if (text_of(field::layout) != notes.layout)
    throw CallError("this Quantized is repacked, or has its blocks along another axis");
  Record record{{q.qdata(), q.scale()}};
  if (const Tensor* scale = q.per_tensor_scale()) record.items.emplace_back(*scale);
  record.items.insert(record.items.end(), q.shape().begin(), q.shape().end());
  return record;
}

std::optional<Value> quantized_value(const Record& fields, const OpaqueType::Notes& notes) {
  const std::optional<Value> format = constant_of(notes.format);
  const std::optional<Value> layout = constant_of(notes.layout);
  if (!format || !layout) return std::nullopt;
  std::vector<int64_t> extent;
  Value tensor_scale;
  for (size_t i = 2; i < fields.items.size(); ++i) {
    const Value& number = fields.items[i].value();
    if (const auto* size = number.as<int64_t>()) extent.push_back(*size);
    if (const auto* scale = number.as<double>()) {
      tensor_scale = Tensor::empty(f32, {});
      *static_cast<float*>(tensor_scale.tensor().data()) = static_cast<float>(*scale);
    }
  }
  extent.push_back(0);
  const Datum whole = fields;
  return Quantized(Tuple{{Tensor::empty(u8, extent), whole[0].tensor(), whole[1].tensor(), tensor_scale,
                          *format, *layout},
                         Quantized::record()})
      .value();
}

}  // namespace nybble::futhark
