#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "memory.h"
#include "ptx.h"

namespace emulator {
namespace {

// In the order of `Code` and of `Flag`.
constexpr std::string_view code_names[] = {
    "abs", "add", "and",  "bar",  "bfe", "bra",  "clz", "copysign", "cvt",  "cvta", "div",  "fma",
    "ld",  "mad", "max",  "min",  "mov", "mul",  "neg", "not",      "or",   "popc", "prmt", "rcp",
    "rem", "ret", "selp", "setp", "shf", "shfl", "shl", "shr",      "sqrt", "st",   "sub",  "xor"};
constexpr std::string_view flag_names[] = {
    "global", "shared", "local", "param", "nc",   "v2",    "v4",  "v8",        "to",  "lo",
    "hi",     "wide",   "rn",    "rni",   "rzi",  "rmi",   "rpi", "satfinite", "NaN", "sync",
    "uni",    "bfly",   "l",     "r",     "wrap", "clamp", "eq",  "ne",        "lt",  "le",
    "gt",     "ge",     "equ",   "neu",   "ltu",  "leu",   "gtu", "geu",       "num", "nan"};

const std::map<std::string_view, Type> types = {{"pred", {Type::Bits, 1}},
                                                {"b8", {Type::Bits, 8}},
                                                {"b16", {Type::Bits, 16}},
                                                {"b32", {Type::Bits, 32}},
                                                {"b64", {Type::Bits, 64}},
                                                {"u8", {Type::Unsigned, 8}},
                                                {"u16", {Type::Unsigned, 16}},
                                                {"u32", {Type::Unsigned, 32}},
                                                {"u64", {Type::Unsigned, 64}},
                                                {"s8", {Type::Signed, 8}},
                                                {"s16", {Type::Signed, 16}},
                                                {"s32", {Type::Signed, 32}},
                                                {"s64", {Type::Signed, 64}},
                                                {"f16", {Type::Float, 16, 5}},
                                                {"bf16", {Type::Float, 16, 8}},
                                                {"f32", {Type::Float, 32, 8}},
                                                {"f64", {Type::Float, 64, 11}},
                                                {"f16x2", {Type::Float, 16, 5, true}},
                                                {"bf16x2", {Type::Float, 16, 8, true}},
                                                {"e4m3x2", {Type::Float, 8, 4, true}},
                                                {"e5m2x2", {Type::Float, 8, 5, true}},
                                                {"e2m3x2", {Type::Float, 6, 2, true}},
                                                {"e3m2x2", {Type::Float, 6, 3, true}},
                                                {"e2m1x2", {Type::Float, 4, 2, true}}};

bool is_in_word(char letter) {
  return std::isalnum(letter) != 0 || std::string_view("_.%$-").find(letter) != std::string_view::npos;
}

uint64_t number_of(std::string_view word) {
  const bool is_float = word.starts_with("0f") || word.starts_with("0d");
  return std::strtoull(std::string(word.substr(is_float ? 2 : 0)).c_str(), nullptr, is_float ? 16 : 0);
}

class Parser {
 public:
  Parser(std::string_view text, Memory& memory, int device) : text_(text), memory_(memory), device_(device) {
    take();
  }

  Module module() {
    Module module;
    while (!next_.empty()) {
      const std::string_view word = take();
      if (word == ".target") {
        module.target = take();
      } else if (word == ".version" || word == ".address_size") {
        take();
      } else if (word == ".entry") {
        const std::string name(take());
        module.kernels[name] = kernel();
      } else if (word == ".shared" || word == ".global") {
        variable(word);
      } else if (word != ".visible" && word != ".extern") {
        throw Fault("unknown directive " + std::string(word));
      }
    }
    return module;
  }

 private:
  std::string_view take() {
    while (!text_.empty() && (std::isspace(text_[0]) != 0 || text_.starts_with("//")))
      text_.remove_prefix(text_[0] == '/' ? std::min(text_.find('\n'), text_.size()) : 1);
    const size_t word = std::ranges::find_if_not(text_, is_in_word) - text_.begin();
    const std::string_view token = text_.substr(0, std::max<size_t>(word, 1));
    text_.remove_prefix(token.size());
    if (token.empty() && next_.empty()) throw Fault("the text ends too soon");
    return std::exchange(next_, token);
  }

  bool accept(std::string_view token) { return next_ == token && !take().empty(); }

  void skip_past(std::string_view token) {
    while (take() != token) {
    }
  }

  /// `.align 16 .b8 name[size] = {bytes};`. A block has one shared variable, and a thread one local one.
  size_t variable(std::string_view space) {
    skip_past(".b8");
    const std::string_view name = take();
    skip_past("[");
    const size_t size = next_ == "]" ? 0 : number_of(take());
    skip_past("]");
    symbols_[name] = 0;
    if (space == ".global") {
      uint8_t* bytes = memory_.create(symbols_[name] = memory_.reserve(), size, device_).at(0, size);
      std::fill_n(bytes, size, 0);
      for (bool has_more = accept("=") && accept("{"); has_more; has_more = accept(","))
        *bytes++ = number_of(take());
    }
    skip_past(";");
    return size;
  }

  Kernel kernel() {
    kernel_ = {.slots = {0, 0}, .device = device_};
    slots_ = {{"%tid.x", thread_slot}, {"%ctaid.x", block_slot}};
    for (std::string_view previous; previous != ")"; previous = take()) {
      if ((next_ == "," || next_ == ")") && previous != "(") symbols_[previous] = 8 * kernel_.parameters++;
    }
    if (accept(".maxntid")) kernel_.most_threads = number_of(take());
    skip_past("{");

    std::map<std::string_view, int64_t> labels;
    std::map<size_t, std::string_view> jumps;
    for (int depth = 1; depth > 0;) {
      if (next_ == "{" || next_ == "}") {
        depth += take() == "{" ? 1 : -1;
      } else if (next_ == ".reg" || next_ == ".pragma") {
        skip_past(";");
      } else if (accept(".local")) {
        kernel_.local_bytes = variable(".local");
      } else if (next_.starts_with('$')) {
        labels[take()] = std::ssize(kernel_.body);
        skip_past(":");
      } else {
        std::string_view label;
        kernel_.body.push_back(instruction(label));
        if (!label.empty()) jumps[kernel_.body.size() - 1] = label;
      }
    }
    for (const auto& [place, label] : jumps) kernel_.body[place].offset = labels.at(label);
    return std::move(kernel_);
  }

  Slot slot_of(std::string_view word) {
    const auto [place, is_new] = slots_.try_emplace(word, kernel_.slots.size());
    if (!is_new) return place->second;
    constexpr uint64_t rubbish = 0xbad0bad1bad2bad3;
    const bool is_number = std::isdigit(word[0]) != 0 || word[0] == '-';
    if (word.find('.') != std::string_view::npos) throw Fault("unknown register " + std::string(word));
    kernel_.slots.push_back(is_number ? number_of(word) : symbols_.contains(word) ? symbols_[word] : rubbish);
    return place->second;
  }

  static void read_name(std::string_view name, Instruction& made) {
    const auto part = [&] {
      const std::string_view first = name.substr(0, name.find('.'));
      name.remove_prefix(std::min(first.size() + 1, name.size()));
      return first;
    };
    const auto place_in = [&](const auto& names, std::string_view word) {
      const auto* found = std::ranges::find(names, word);
      if (found == std::end(names)) throw Fault("unknown instruction " + made.text);
      return found - std::begin(names);
    };
    made.code = static_cast<Code>(place_in(code_names, part()));
    while (!name.empty()) {
      const std::string_view word = part();
      if (types.contains(word)) {
        (made.type.bits == 0 ? made.type : made.source) = types.at(word);
      } else {
        made.flags |= uint64_t{1} << place_in(flag_names, word);
      }
    }
    const bool rounds = made.code == Code::Add || made.code == Code::Sub || made.code == Code::Mul;
    if (rounds && made.type.kind == Type::Float && !made.has(Flag::Rn))
      throw Fault("the assembler may fuse " + made.text);
    if (made.type.is_pair && made.code != Code::Cvt) throw Fault("unknown instruction " + made.text);
  }

  Instruction instruction(std::string_view& label) {
    Instruction made{};
    made.text = std::string(next_).append(text_.substr(0, text_.find(';')));
    if (accept("@")) {
      made.runs_if = !accept("!");
      made.guard = slot_of(take());
    }
    read_name(take(), made);
    if (made.code == Code::Bra) label = take();
    for (bool is_first = true; !accept(";"); is_first = false, accept(",")) {
      if (accept("{")) {
        for (; !accept("}"); accept(",")) made.slots.push_back(slot_of(take()));
        if (is_first) made.destinations = made.slots.size();
      } else if (accept("[")) {
        made.slots.push_back(slot_of(take()));
        if (accept("+")) made.offset = static_cast<int64_t>(number_of(take()));
        skip_past("]");
      } else {
        made.slots.push_back(slot_of(take()));
      }
    }
    return made;
  }

  std::string_view text_;
  std::string_view next_;
  Memory& memory_;
  const int device_;
  std::map<std::string_view, uint64_t> symbols_;
  std::map<std::string_view, Slot> slots_;
  Kernel kernel_;
};

}  // namespace

Module parse(std::string_view text, Memory& memory, int device) {
  return Parser(text, memory, device).module();
}

}  // namespace emulator
