// The bindings of shapes.json, on the shared library that is its argument.
#include "shapes.hpp"

#include <cstdio>

#define CHECK(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

int main(int, char** argv) {
  using namespace futhark::shapes;
  using Numbers = Array<int32_t, 1>;
  const Context context(argv[1]);
  std::vector<int32_t> data{1, 2, 3};
  {
    const Numbers borrowed = Numbers::borrow(context, data, {3});
    CHECK(context.same(borrowed).view().data() == data.data());
    const auto [items, weight] = context.wrap(context.same(borrowed), 0.5F);
    CHECK(items.values() == data && weight == 0.5F);

    const auto echoed = context.echo(some{Numbers::borrow(context, data, {3}), 2});
    CHECK(std::get<some>(echoed).v0.values() == data && std::holds_alternative<none>(context.echo(none{})));
    CHECK(context.bump_record({Numbers(context, data, {3}), 4}).items.values()[0] == 2);
    CHECK(context.store(context.restore<secret>(context.store(context.hide(borrowed, 1)))).size() == 49);

    array1d_option options(context, std::span(&echoed, 1), {1});
    options.set({0}, some{borrowed.copy(), 7});
    CHECK(options.shape()[0] == 1 && std::get<some>(options.at({0})).v1 == 7);
  }
  try {
    context.same(Numbers(context, {data.data(), 0}, {0}));
  } catch (const Error& error) {
    CHECK(error.code == 2 && error.what() == std::string("it is empty\n") && context.live() == 0);
    return 0;
  }
  return 1;
}
