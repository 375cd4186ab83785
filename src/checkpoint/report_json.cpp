// The reports as JSON, with the names of their fields. A number that is not finite is a string, such as
// "inf".
#include <fmt/format.h>

#include <cmath>

#include "checkpoint/json.h"
#include "nybble/checkpoint_tools.h"

namespace nybble::checkpoint {
namespace {

Json number(double value) { return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value)); }
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

static void to_json(Json& json, const Deviation& deviation) {
  json = {{"snr", number(deviation.snr())}, {"worst", number(deviation.worst)}};
}

static void to_json(Json& json, const InspectedTensor& tensor) {
  json = {{"name", tensor.name},
          {"format", tensor.format},
          {"shape", tensor.shape},
          {"bytes", tensor.bytes},
          {"bits_per_weight", tensor.bits_per_weight},
          {"findings", tensor.findings}};
}

static void to_json(Json& json, const ConvertedTensor& tensor) {
  json = {{"name", tensor.name}, {"deviation", tensor.deviation}};
}

static void to_json(Json& json, const LeftTensor& tensor) {
  json = {{"name", tensor.name}, {"reason", tensor.reason}};
}

static void to_json(Json& json, const ComparedTensor& tensor) {
  json = {{"name", tensor.name},
          {"format_a", or_null(tensor.format_a)},
          {"format_b", or_null(tensor.format_b)},
          {"deviation", tensor.deviation ? Json(*tensor.deviation) : Json()},
          {"cause", or_null(tensor.cause)},
          {"scale_rule", or_null(tensor.scale_rule)},
          {"passed", tensor.passed}};
}

static void to_json(Json& json, const CodeUse& use) {
  json = {{"side", use.side}, {"format", use.format}, {"values", use.values}, {"counts", use.counts}};
}

std::string Inspection::json() const {
  return file_text(Json{{"path", path},
                        {"layout", layout},
                        {"files", files},
                        {"weights", weights},
                        {"bytes", bytes},
                        {"bits_per_weight", bits_per_weight},
                        {"tensors", tensors}});
}

std::string Conversion::json() const {
  return file_text(Json{{"path", path},
                        {"format", format},
                        {"layout", layout},
                        {"source_bytes", source_bytes},
                        {"bytes", bytes},
                        {"deviation", deviation},
                        {"notes", notes},
                        {"converted", converted},
                        {"left", left}});
}

std::string Comparison::json() const {
  return file_text(Json{{"path_a", path_a},
                        {"path_b", path_b},
                        {"layout_a", layout_a},
                        {"layout_b", layout_b},
                        {"threshold", number(threshold)},
                        {"passed", passed},
                        {"deviation", deviation},
                        {"tensors", tensors},
                        {"code_use", code_use}});
}

}  // namespace nybble::checkpoint
