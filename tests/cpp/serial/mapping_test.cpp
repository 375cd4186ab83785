#include "nybble/mapping.h"

#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <random>

namespace {

using namespace nybble;
using serial::Io;

const serial::Options yaml{}, json{.syntax = serial::Syntax::Json};

enum class Fill { Solid, Hatched };
struct Circle {
  double radius;
  bool operator==(const Circle&) const = default;
};
struct Box {
  std::array<int, 2> sides;
  bool operator==(const Box&) const = default;
};
struct Version {
  int major_number, minor_number;
  bool operator==(const Version&) const = default;
};
using Shape = std::variant<Circle, Box>;
struct Drawing {
  std::string name;
  Version version{};
  Fill fill = Fill::Solid;
  std::vector<Shape> shapes;
  std::map<std::string, uint8_t> layers;
  std::optional<float> scale;
  bool operator==(const Drawing&) const = default;
};

void mapping(Io& io, Fill& fill) {
  io.enumeration(fill, {{"solid", Fill::Solid}, {"hatched", Fill::Hatched}});
}
void mapping(Io& io, Circle& circle) {
  io.required("radius", circle.radius);
  if (circle.radius < 0) io.fail("the radius is negative");
}
void mapping(Io& io, Box& box) { io.required("sides", box.sides); }
void mapping(Io& io, Shape& shape) {
  io.flow();
  io.variant("type", shape, {"circle", "box"});
}
void mapping(Io& io, Version& version) {
  io.as(
      version,
      [](Version v) { return std::to_string(v.major_number) + "." + std::to_string(v.minor_number); },
      [](const std::string& text) {
        if (text.size() != 3) throw Error("not a version");
        return Version{text[0] - '0', text[2] - '0'};
      });
}
void mapping(Io& io, Drawing& drawing) {
  io.required("name", drawing.name);
  io.optional("version", drawing.version);
  io.optional("fill", drawing.fill);
  io.unless_empty("shapes", drawing.shapes);
  io.unless_empty("layers", drawing.layers, serial::flow);
  io.unless_empty("scale", drawing.scale);
}

struct Tree {
  std::shared_ptr<const Tree> left, right;
};
void mapping(Io& io, Tree& tree) {
  io.required("left", tree.left);
  io.required("right", tree.right);
}

template <class T>
std::string error_of(std::string_view text, const serial::Options& options = {}) {
  try {
    serial::read<T>(text, options);
  } catch (const FileError& error) {
    return error.what();
  }
  return "no error";
}

const Drawing drawing{"no", {1, 2}, Fill::Hatched, {Circle{1e-7}, Box{{3, 4}}}, {{"ink", 255}}, 0.1F};

TEST(Mapping, WritesBlockAndFlowStyle) {
  EXPECT_EQ(serial::write(drawing), R"(name: "no"
version: "1.2"
fill: hatched
shapes:
- {type: circle, radius: 1.0e-07}
- {type: box, sides: [3, 4]}
layers: {ink: 255}
scale: 0.1
)");
  EXPECT_EQ(serial::write(Drawing{"bare"}, json), "{\n  \"name\": \"bare\"\n}\n");
}

TEST(Mapping, ReadsWhatItWrites) {
  for (const auto& options : {yaml, json}) {
    std::string text = serial::write(drawing, options);
    EXPECT_EQ(serial::read<Drawing>(text, options), drawing);
    for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos; at += 2) text.insert(at, "\r");
    EXPECT_EQ(serial::read<Drawing>("\xEF\xBB\xBF" + text, options), drawing);
  }
}

TEST(Mapping, KeepsEveryString) {
  const std::vector<std::string> strings = {
      "",     "~", "null",          "true",        "1e3",  "0x1f",        " lead",
      "a: b", "#", "two\nlines \n", "\n\nend\n\n", "\r\n", "é\U0001F600", std::string("\0\x7f", 2)};
  for (const auto& options : {yaml, json}) {
    EXPECT_EQ(serial::read<std::vector<std::string>>(serial::write(strings, options), options), strings);
    EXPECT_THROW(serial::write(std::string("\xff"), options), FileError);
  }
}

TEST(Mapping, KeepsEveryCodeOfEveryDType) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const DType dtype : DType::built_in()) {
    if (dtype.kind() == DTypeKind::Complex || dtype.is_bool()) continue;
    const uint64_t mask = ~uint64_t{0} >> (64 - dtype.bits());
    std::vector<uint64_t> codes = {mask, mask / 2, mask / 2 + 1, mask / 2 + 2};
    for (uint64_t i = 0; i < 256; i++) codes.push_back(i & mask);
    for (int i = 0; dtype.bits() > 8 && i < 2000; i++) codes.push_back(random() & mask);
    const auto element = [&](Io& io, uint64_t& code) { io.element(code, dtype); };
    for (const auto& options : {yaml, json}) {
      std::vector<uint64_t> again;
      Io::read(Io::write(options, [&](Io& io) { io.sequence(codes, element); }), options,
               [&](Io& io) { io.sequence(again, element); });
      EXPECT_EQ(again, codes) << dtype.name();
    }
  }
}

TEST(Mapping, LocatesErrors) {
  EXPECT_EQ(error_of<Drawing>("fill: solid"), "<text>:1:1: the key \"name\" is missing");
  EXPECT_EQ(error_of<Drawing>("name: a\nfil: solid"), "<text>:2:1: fil: this key is unknown");
  EXPECT_EQ(error_of<Drawing>("name: a\nfil: solid", {.ignore_unknown_keys = true}), "no error");
  EXPECT_EQ(error_of<Drawing>("name: a\nname: b"), "<text>:2:1: name: this key is given twice");
  EXPECT_EQ(error_of<Drawing>("name: a\nversion: x"), "<text>:2:10: version: not a version");
  EXPECT_EQ(error_of<Drawing>("name: a\nshapes:\n- {type: oval}"),
            "<text>:3:10: shapes[0].type: \"oval\" is unknown; expected one of circle, box");
  EXPECT_EQ(error_of<Drawing>("name: a\nshapes:\n- {type: circle, radius: -1}"),
            "<text>:3:3: shapes[0]: the radius is negative");
  EXPECT_EQ(error_of<Drawing>("name: a\nshapes: [{type: box, sides: [1]}]"),
            "<text>:2:29: shapes[0].sides: expected 2 items, but found 1");
  EXPECT_EQ(error_of<Drawing>("name: a\nscale: 1e60"),
            "<text>:2:8: scale: expected a number that f32 can hold, but found 1e60");
  EXPECT_EQ(error_of<Drawing>("{\"name\": \"a\",\n \"layers\": {\"ink\": 256}}", json),
            "<text>:2:20: layers.ink: expected an integer from 0 to 255, but found 256");
  EXPECT_EQ(error_of<Drawing>(R"({"name": 5})", json), "<text>:1:10: name: expected a string, but found 5");
  for (const auto& options : {yaml, json}) {
    const std::string error = error_of<Drawing>("{\"name\": \"a\",\n\"shapes\": [{\"type\": ", options);
    EXPECT_NE(error.find("shapes[0]"), std::string::npos) << error;
    EXPECT_TRUE(error.ends_with("is the file truncated?")) << error;
  }
}

TEST(Mapping, KeepsSharedObjectsShared) {
  auto tree = std::make_shared<const Tree>();
  for (int i = 0; i < 16; i++) tree = std::make_shared<const Tree>(Tree{tree, tree});
  for (const auto& options : {yaml, json}) {
    const std::string text = serial::write(*tree, options);
    EXPECT_LT(text.size(), 5000);
    const Tree again = serial::read<Tree>(text, options);
    EXPECT_EQ(again.left, again.right);
    EXPECT_EQ(serial::write(again, options), text);
  }
  const Tree forward =
      serial::read<Tree>(R"({"left": {"$ref": "#/right"}, "right": {"left": null, "right": null}})", json);
  EXPECT_EQ(forward.left, forward.right);
}

TEST(Mapping, RefusesCyclesAndWhatIsPastTheLimits) {
  const auto has = [](const std::string& error, std::string_view part) {
    return error.find(part) != error.npos;
  };
  EXPECT_PRED2(has, error_of<Tree>("&a {left: *a, right: null}"), "left: this leads back");
  EXPECT_PRED2(has, error_of<Tree>(R"({"left": {"$ref": "#"}, "right": null})", json), "cycle");
  EXPECT_PRED2(has, error_of<Tree>(R"({"left": {"$ref": "#/left"}})", json), "leads to no value");
  for (const auto& options : {yaml, json}) {
    EXPECT_PRED2(has, error_of<Tree>(std::string(1000000, '['), options), "limit of 1024 levels");
  }
  std::string laughs = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 60; i++) {
    const std::string last = "*a" + std::to_string(i - 1), name = "a" + std::to_string(i);
    laughs += name + ": &" + name + " [" + last + ", " + last + "]\n";
  }
  EXPECT_PRED2(has, error_of<Tree>(laughs), "the aliases expand past the limit");

  const auto loop = std::make_shared<Tree>();
  loop->left = loop;
  EXPECT_THROW(serial::write(*loop), FileError);
  loop->left.reset();
}

struct Units {
  double millimetres;
};
struct Length {
  double millimetres;
};
void mapping(Io& io, Length& length) {
  const double unit = io.context<const Units>().millimetres;
  io.as<double>(
      length.millimetres, [&](double mm) { return mm / unit; }, [&](double count) { return count * unit; });
}

TEST(Mapping, PassesAContext) {
  const Units centimetres{10};
  EXPECT_EQ(serial::write(std::vector{Length{25}}, {}, centimetres), "- 2.5\n");
  EXPECT_EQ(serial::read<std::unique_ptr<Length>>("4", {}, centimetres)->millimetres, 40);
  EXPECT_EQ(serial::read<std::unique_ptr<Length>>("~"), nullptr);
  EXPECT_THROW(serial::read<Length>("4"), FileError);
}

}  // namespace
