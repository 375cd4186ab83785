// A checkpoint does not say which of its tensors belong to linear layers, so their names must.
#include <algorithm>
#include <initializer_list>

#include "checkpoint/plan.h"
#include "nybble/error.h"

namespace nybble::checkpoint {
namespace {

using Words = std::initializer_list<std::string_view>;

// clang-format off
constexpr std::pair<std::string_view, std::string_view> fused_projections[] = {
    {"k_proj", "q_proj"}, {"v_proj", "q_proj"}, {"up_proj", "gate_proj"}, {"w3", "w1"},
    {"kv_a_proj_with_mqa", "q_a_proj"}, {"wk", "wq"}, {"wv", "wq"}, {"key", "query"}, {"value", "query"},
    {"attn_k", "attn_q"}, {"attn_v", "attn_q"}, {"ffn_up", "ffn_gate"}, {"in_proj_z", "in_proj_qkv"},
    {"in_proj_a", "in_proj_b"}};
// clang-format on

bool is_any(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

bool mentions(std::string_view text, Words words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

std::string_view last_word(std::string_view module) { return module.substr(module.rfind('.') + 1); }

bool is_embedding(std::string_view module) {
  // A list of tables has a number for its last word.
  while (module.find('.') != std::string_view::npos &&
         last_word(module).find_first_not_of("0123456789") == std::string_view::npos)
    module = module.substr(0, module.rfind('.'));
  const std::string_view word = last_word(module);
  return is_any(word, {"wte", "wpe", "shared", "emb", "relative_attention_bias"}) ||
         (mentions(word, {"embed", "embd", "_emb"}) && !mentions(word, {"proj"}));
}

/// Without a config that says, a head is tied if it starts with the same bytes as an embedding of its shape.
bool is_tied(const Weight& head, const Source& source) {
  if (source.config.ties_head) return *source.config.ties_head;
  const auto start = [](const Weight& weight) {
    const auto bytes = weight.elements.tensor.bytes();
    return bytes.first(std::min<size_t>(bytes.size(), 1 << 16));
  };
  return std::ranges::any_of(source.weights, [&](const Weight& other) {
    return other.shape == head.shape && is_embedding(module_name(other.name)) &&
           std::ranges::equal(start(other), start(head));
  });
}

}  // namespace

std::string module_name(const std::string& name) {
  constexpr std::string_view suffix = ".weight";
  return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

Role role_of(const Weight& weight, const Source& source) {
  const std::string module = module_name(weight.name);
  const std::string_view word = last_word(module);
  if (weight.shape.size() < 2) return Role::Vector;
  if (weight.shape.size() > 2) {
    const bool is_experts = weight.format || weight.is_transposed || word.ends_with("_exps") ||
                            is_any(word, {"mlp1_weight", "mlp2_weight"});
    return is_experts ? Role::Experts : Role::Other;
  }
  if (is_embedding(module)) return Role::Embedding;
  if (last_word(weight.name) != "weight") return weight.format ? Role::Linear : Role::Other;
  if (is_any(word, {"lm_head"}) || is_any(module, {"output", "proj_out", "cls.predictions.decoder"}))
    return is_tied(weight, source) ? Role::TiedHead : Role::Head;
  if (is_any(word, {"gate", "router", "shared_expert_gate", "ffn_gate_inp"})) return Role::Router;
  const bool has_conv1d =
      is_any(source.config.model_type, {"gpt2", "openai-gpt", "imagegpt", "decision_transformer"});
  return has_conv1d && word.starts_with("c_") ? Role::Conv1D : Role::Linear;
}

std::string_view reason_to_leave(Role role) {
  switch (role) {
    case Role::Linear:
    case Role::Head:
    case Role::Experts: return "";
    case Role::TiedHead: return "a head that is tied to the embedding";
    case Role::Embedding: return "an embedding";
    case Role::Router: return "a router of experts";
    case Role::Conv1D: return "a Conv1D layer, which holds its matrix transposed";
    case Role::Vector: return "not a matrix";
    case Role::Other: return "not the weight of a linear layer";
  }
  throw InternalError("unknown role");
}

std::string fused_name(const std::string& name) {
  std::string module = module_name(name);
  const std::string_view word = last_word(module);
  for (const auto& [projection, first] : fused_projections) {
    if (word == projection) return module.substr(0, module.size() - word.size()).append(first);
  }
  return module;
}

}  // namespace nybble::checkpoint
