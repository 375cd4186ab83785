#include <fmt/format.h>

#include "nybble/type.h"
#include "types/overloaded.h"

namespace nybble {
namespace types {
namespace {

template <class Items, class Show>
std::string list(const Items& items, const Show& show) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text += (i > 0 ? ", " : "") + show(items[i], i);
  return text;
}

std::string list(const std::vector<Type>& types) {
  return list(types, [](const Type& type, size_t) { return type.to_string(); });
}

std::string bracketed(const std::vector<Type>& types) { return types.empty() ? "" : "[" + list(types) + "]"; }

std::string fields_text(const std::vector<std::string>& fields, const std::vector<Type>& items) {
  return list(items, [&](const Type& item, size_t i) {
    return (i < fields.size() ? fields[i] + ": " : "") + item.to_string();
  });
}

std::string element_text(const Type& element) {
  return element.as<Prim>() != nullptr ? std::string(element.as<Prim>()->dtype.name()) : element.to_string();
}

std::string axis_text(const Axis& axis, size_t /*position*/) {
  if (const auto* size = std::get_if<Size>(&axis)) return size->to_string();
  if (std::holds_alternative<AnySize>(axis)) return "?";
  const std::string name = std::get<Type>(axis).to_string();
  return name == "..." ? name : "*" + name;
}

std::string text(const Prim& prim) {
  if (prim.dtype == i64) return "int";
  if (prim.dtype == f64) return "float";
  return prim.dtype == complex128 ? "complex" : fmt::format("Prim[{}]", prim.dtype.name());
}
std::string text(const Pointer& pointer) {
  return fmt::format("Pointer[{}{}{}]", element_text(pointer.element), pointer.scope.empty() ? "" : ", ",
                     pointer.scope);
}
std::string text(const Tensor& tensor) {
  return element_text(tensor.element) + (tensor.axes.empty() ? "" : "[" + list(tensor.axes, axis_text) + "]");
}
std::string text(const Tuple& tuple) {
  return "(" + list(tuple.items) + (tuple.items.size() == 1 ? ",)" : ")");
}
std::string text(const Record& record) {
  return record.name + (record.items.empty() ? "" : "(" + fields_text(record.fields, record.items) + ")");
}
std::string text(const Function& function) {
  return fmt::format("({}) -> {}{}{}", list(function.parameters), function.result.to_string(),
                     function.constraints.empty() ? "" : " where ", list(function.constraints));
}
std::string text(const Ref& ref) { return "Ref[" + ref.content.to_string() + "]"; }
std::string text(const Var& variable) { return variable.name; }
std::string text(const GlobalVar& name) { return name.name; }
std::string text(const Hole& /*hole*/) { return "_"; }
std::string text(const Call& call) { return call.callee.to_string() + bracketed(call.arguments); }
std::string text(const Relation& relation) {
  std::string inside = list(relation.arguments);
  for (const auto& [name, value] : relation.attributes) {
    inside += fmt::format(", {}={}", name,
                          std::visit(Overloaded{[](DType dtype) { return std::string(dtype.name()); },
                                                [](const std::vector<int64_t>& all) {
                                                  return fmt::format("({})", fmt::join(all, ", "));
                                                },
                                                [](const auto& plain) { return fmt::format("{}", plain); }},
                                     value));
  }
  return relation.name + "(" + inside + ")";
}
std::string text(const Fact& fact) { return fact.fact.to_string(); }
std::string text(const Alias& alias) { return alias.name; }
std::string text(const Data& data) {
  std::string all = data.name.to_string() + bracketed(data.parameters) + " =";
  for (const Constructor& each : data.constructors) {
    all += fmt::format("{} {}({})", &each == data.constructors.data() ? "" : " |", each.name,
                       fields_text(each.fields, each.items));
  }
  return all;
}

}  // namespace
}  // namespace types

std::string Type::to_string() const {
  return std::visit([](const auto& form) { return types::text(form); }, node_->form);
}

}  // namespace nybble
