// Runs the layer as a built library, by the JIT and through the loader, and compares them. Arguments: the
// layer's source, and the manifest of a shared library of it.
#include <nybble/nybble.h>

#include <cmath>
#include <cstdio>

#include "layer.hpp"

#define CHECK(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

namespace ny = nybble;
namespace layer = futhark::layer;

int main(int argc, char** argv) {
  CHECK(argc == 3);
  constexpr int64_t m = 5, n = 48, k = 256;
  std::vector<float> x(m * k), w(n * k), bias(n, 0.5F);
  // Small integers, so that every order of summing gives the same bits.
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7 % 11) - 5;
  for (size_t i = 0; i < w.size(); ++i) w[i] = std::round(6 * std::sin(static_cast<float>(i)));

  const ny::Module module = ny::load_module(argv[1]);
  const ny::Quantized quantized = ny::quantize(ny::view(w, {n, k}), "mxfp4");
  const auto expected =
      ny::to_vector<float>(module.kernel("linear")(ny::view(x, {m, k}), quantized, ny::view(bias)).tensor());
  CHECK(ny::to_vector<uint16_t>(ny::cast(ny::view(bias), ny::bf16))[0] == 0x3f00);

  const layer::Context context;
  using Matrix = layer::Array<float, 2>;
  const layer::mxfp4_2d packed = context.pack(Matrix::borrow(context, w, {n, k}));
  const std::string bytes = context.store(packed);
  const auto weights = context.restore<layer::mxfp4_2d>(bytes);
  const layer::Array<float, 1> offsets(context, bias, {n});
  Matrix input(context, x, {m, k});
  const Matrix y = context.linear(input, weights, offsets);
  CHECK(weights.dim1 == k && y.values() == expected && y.view()[1] == expected[1] &&
        y.at({1, 0}) == expected[n]);

  const auto fails = [](const auto& work) {
    try {
      work();
    } catch (const layer::Error&) {
      return true;
    }
    return false;
  };
  CHECK(fails([&] { context.linear(y, weights, offsets); }));
  CHECK(fails([&] { context.restore<layer::mxfp4_2d>(bytes.substr(0, bytes.size() / 2)); }));
  const Matrix moved = std::move(input);
  CHECK(fails([&] { context.linear(input, weights, offsets); }));

  const auto library = ny::futhark::Library::load(argv[2]);
  CHECK(ny::to_vector<float>(
            library("linear", ny::view(x, {m, k}), quantized.value(), ny::view(bias)).tensor()) == expected);
  return 0;
}
