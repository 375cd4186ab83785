"""Inference and its errors. A number in a test's name is a row of the table of behaviours in docs/types.md.

The rows on holes, relations and kinds are in tests/cpp/types and tests/cpp/api.
"""

import re

import numpy as np
import pytest

import nybble as ny
from typed_source import both, module, refused

F32 = np.float32


def signature(source):
    return module(source).f.type


def result(source):
    return str(module(source).f.signature.result)


def test_01_scalars_and_inferred_results():
    assert result("def f():\n    x = ny.f64(1.5)\n    return x") == "f64"
    assert result("def f(x: f32[6, 7]): return ny.log(x)") == "f32[6, 7]"


def test_02_broadcasting_and_comparison():
    assert result("def f(x: f32[8, 3], y: f32[2, 8, 1]): return x + y") == "f32[2, 8, 3]"
    assert result("def f(a: i32, b: i32): return a < b") == "bool"


def test_03_sizes_and_dtypes_clash():
    refused("def f(x: f32[4], y: f32[5]): return x + y", "shape-mismatch", "the sizes 4 and 5 must match")
    refused("def f(x: f32, y: i32): return x + y", "dtype-mismatch", "cannot add f32 and i32")


def test_04_the_result_of_a_recursion_is_inferred():
    f = module("def f(n: i32, total: f32): return total if n == 0 else f(n - 1, total + 0.5)").f
    assert str(f.signature) == "(i32, f32) -> f32"
    assert both(f, 1000, 1.0) == 501


def test_05_a_bare_parameter_that_is_called():
    assert signature("def f(g, x: i32) -> i32: return g(x)") == "(g: (i32) -> i32, x: i32) -> i32"


def test_06_a_local_function_is_generic():
    source = "def f(x: i32):\n    def same(a: T) -> T: return a\n    return same(x), same(())"
    assert result(source) == "(i32, ())"


def test_07_a_generic_function_is_passed_to_another():
    functions = module("""
        def same(x: A) -> A: return x
        def apply(g: Callable[[A], B], x: A) -> B: return g(x)
        def f(x: i32): return apply(same, x)
    """)
    assert functions.apply.type == "(g: (A) -> B, x: A) -> B"
    assert (str(functions.f.signature), both(functions.f, 7)) == ("(i32) -> i32", 7)


def test_08_functions_meet_under_a_declared_type():
    functions = module("""
        def same(x: A) -> A: return x
        def f(c: ny.bool) -> Callable[[B], B]: return same if c else lambda y: y
        def use(c: ny.bool, x: f32[3]): return f(c)(x)
    """)
    assert functions.f.type == "(c: bool) -> (B) -> B"
    for choice in (np.True_, np.False_):
        assert both(functions.use, choice, np.arange(3, dtype=F32)).tolist() == [0, 1, 2]


def test_09_pairs():
    pair = "def pair(x: A): return x, x\n"
    assert result(pair + "def f(x: f32): return pair(x)") == "(f32, f32)"
    refused(
        pair + "def f(x: f32): return pair(x)[2]", "out-of-range", "index 2 is out of range for (f32, f32)"
    )


def test_10_a_parameter_that_is_itself_generic():
    functions = module("""
        def f(g: ny.ForAll[B, Callable[[B], Box[B]]], x: f32): return g(x)
        def twice(g: ny.ForAll[B, Callable[[B], Box[B]]], x: f32, n: i32): return g(x), g(n)
        def use(x: f32): return twice(Box.Box, x, i32(2))
    """)
    assert str(functions.f.signature.result) == "Box[f32]"
    assert [box.item for box in both(functions.use, 1.5)] == [1.5, 2]


def test_11_references():
    assert result("def f(x: f32): return ny.Ref(x)") == "Ref[f32]"
    assert result("def f(x: f32): return ny.Ref(x).value") == "f32"
    assert signature("def f(r: ny.Ref[f32], x: f32): r.value = x") == "(r: Ref[f32], x: f32) -> None"
    refused(
        "def f(x: f32[3], y: f32[4]): ny.Ref(x).value = y", "shape-mismatch", "is f32[4], but must be f32[3]"
    )


def test_12_arity():
    g = "def g(x: f32): return x\n"
    refused(
        g + "def f(x: f32): return g(x, x)", "arguments", "takes at most 1 positional argument, but got 2"
    )
    refused(g + "def f(x: f32): return g()", "arguments", "argument `x` of `g` is missing")
    refused("def f(x: Box[f32, f32]): return x", "arguments", "Box takes 1 type argument, but got 2")
    refused("def f(x: f32[3]): return x(x)", "wrong-type", "expected a function, but got f32[3]")


def test_13_conditions_and_branches():
    refused("def f(c: ny.bool[3]): return 1 if c else 2", "wrong-type", "expected one bool as a condition")
    refused(
        "def f(c: ny.bool, x: f32[3]): return x if c else x[0]", "path-mismatch", "f32[3] on one path and f32"
    )


def test_15_what_is_left_open_is_generalised():
    assert signature("def f(x): return x") == "(x: A) -> A"
    assert signature("def f(g, h): return lambda x: g(h(x))") == "(g: (A) -> B, h: (C) -> A) -> (C) -> B"
    assert signature("def f(pair):\n    a, b = pair\n    return b, a") == "(pair: (A, B)) -> (B, A)"


def test_16_broadcasts_in_a_row():
    source = (
        "def same(x): return x\ndef f(a: f32[6, 9], b: f32[6, 1], c: f32[4, 1, 1]): return same(a + b) + c"
    )
    assert result(source) == "f32[4, 6, 9]"


def test_21_infinite_types():
    refused("def f(x): return x(x)", "infinite-type", "A = (A) -> ")
    source = "def f(n: i32):\n    xs = List.Nil()\n    for _ in range(n): xs = List.Cons(xs, List.Nil())"
    refused(source, "infinite-type", "A = List[A]")


def test_22_data_types_are_nominal():
    source = "class Crate(ny.Data[T]):\n    class Box:\n        item: T\n"
    refused(
        source + "def f(x: Crate[f32]) -> Box[f32]: return x",
        "wrong-type",
        "is Crate[f32], but must be Box[f32]",
    )


@pytest.mark.parametrize(
    ("annotation", "position"),
    [
        ("tuple[f32, N]", "item 1 of a tuple"),
        ("ny.Ref[N]", "the content of a reference"),
        ("Callable[[N], f32]", "parameter 0 of a function"),
        ("tuple[Callable[[], N]]", "the result of a function"),
        ("List[N]", "type argument 0 of List"),
    ],
)
def test_26_a_size_is_not_a_type(annotation, position):
    source = f"N = ny.TypeVar('N', kind='size')\ndef f(x: {annotation}): return x"
    refused(source, "wrong-kind", f"{position} must have the kind Type, but N has the kind ShapeVar")


def test_30_a_constructor_is_generic():
    assert result("def f(x: f32): return Box.Box(()), Box.Box(x)") == "(Box[()], Box[f32])"


def test_31_a_pattern_variable_types_the_parameter():
    source = """
        def f(x):
            match Box.Box(x):
                case Box.Box(item):
                    y: f32[3, 3] = item
                    return y
    """
    assert signature(source) == "(x: f32[3, 3]) -> f32[3, 3]"


def test_40_an_unknown_size_broadcasts_as_it_runs():
    f = module("def f(x: f32[None, 5], y: f32[4, 5]): return x + y").f
    assert str(f.signature.result) == "f32[4, 5]"
    for rows in (1, 4):
        assert (both(f, np.ones((rows, 5), F32), np.ones((4, 5), F32)) == 2).all()
    with pytest.raises(ny.CallError, match="size 3"):
        f(np.ones((3, 5), F32), np.ones((4, 5), F32))


def test_41_forgetting_a_size_is_free():
    source = "def g(x: f32[None]): return x.sum()\ndef f(x: f32[9]): return g(x), x"
    assert result(source) == "(f32, f32[9])"


def test_42_state_that_grows():
    source = """
        def grow(state: i32[{rows}, 2], n: i32):
            return state if n == 0 else grow(ny.concatenate([state, ny.full((1, 2), n, i32)]), n - 1)
        def f(n: i32): return grow(ny.zeros((1, 2), i32), n)
    """
    f = module(source.format(rows=None)).f
    assert str(f.signature.result) == "i32[?, 2]"
    assert both(f, 3)[:, 0].tolist() == [0, 3, 2, 1]
    refused(source.format(rows=1), "shape-mismatch", "on axis 0, the sizes 2 and 1 must match")


def test_43_results_of_unknown_size():
    assert result("def f(a: f32[None, 7], b: f32[None, None]): return ny.concatenate([a, b])") == "f32[?, 7]"
    f = module("def f(x: f32[2, 3, 4]): return ny.argwhere(x, i32)").f
    assert str(f.signature.result) == "i32[?, 3]"
    x = (np.arange(24).reshape(2, 3, 4) % 5 == 1).astype(F32)
    assert both(f, x).tolist() == np.argwhere(x).tolist()


def test_44_reshapes():
    assert result("def f(x: f32[None, None, None]): return x.reshape(1, -1)") == "f32[1, ?]"
    refused("def f(x: f32[3, 4]): return x.reshape(5, 2)", "shape-mismatch", "the element counts 12 and 10")


def test_45_names_and_spans_do_not_count():
    first = module("def f(x: A, y: f32['n']) -> A: return x").f.signature
    second = module("\n\ndef g(u: B, v: f32['m']) -> B: return u").g.signature
    assert first == second
    assert hash(first) == hash(second)
    assert first != module("def f(x: A, y: f32['n', 1]) -> A: return x").f.signature
    assert ny.loads(ny.dumps(first, "json")).equivalent(first)


def test_a_signature_has_its_variables_and_facts():
    source = "def f(x: T['*batch', 'k'], y: A): return x.reshape(*x.shape[:-1], -1, 32), y"
    generic = module(source).f.signature
    assert str(generic) == "(T[*batch, k], A) -> (T[*batch, k // 32, 32], A) where k % 32 == 0"
    assert {each.name: each.kind for each in generic.type_parameters} == {"A": 0, "T": 2, "batch": 3, "k": 1}
    assert [(each.form, each.kind) for each in generic.constraints] == [("fact", 4)]
    assert re.fullmatch(r"<source>:\d+:\d+", generic.parameters[0].span)


def test_a_template_has_holes():
    f = module("def f(x, y: f32): return x + y").f
    assert f.type == "(x, y: f32)"
    assert [each.form for each in f.signature.parameters] == ["incomplete", "tensor"]


def test_a_guess_refuses_nothing():
    functions = module("""
        def on_both(g, x: f32[2], n: i32): return g(x), g(n)
        def f(x: f32[2], n: i32): return on_both(lambda v: v + v, x, n)
    """)
    assert both(functions.f, np.ones(2, F32), 3)[1] == 6


def test_a_type_variable_is_rigid_in_the_body():
    refused("def f(x: A, y: B) -> A: return y", "wrong-type", "the result of `f` is B, but must be A")
    source = "def same(a: T, b: T): return a\ndef f(x: f32[3], y: f32[4]): return same(x, y)"
    refused(source, "shape-mismatch", "argument `b` is f32[4], but must be f32[3]")


def test_preconditions_pass_to_the_caller():
    source = (
        "def f(x: f32['m']): return g(ny.concatenate([x, x]))\ndef g(x: f32['k']): return x.reshape(-1, 8)"
    )
    assert re.fullmatch(r"\(x: f32\[m\]\) -> f32\[m // 4, 8\] where .+", signature(source))


def test_a_size_cast_is_checked():
    f = module("def f(x: f32['n'], k: i32):\n    y: f32['n'] = x[:k]\n    return y").f
    assert f.type.endswith("-> f32[n]")
    assert len(both(f, np.ones(3, F32), 5)) == 3
    with pytest.raises(ny.CallError, match="the sizes 2 and 3 must match"):
        f(np.ones(3, F32), 2)


def test_aliases_and_definitions():
    functions = module("""
        Pair = tuple[T, T]
        Table = List[Pair[T]]
        def f(x: Table[f32]) -> List[tuple[f32, f32]]: return x
    """)
    types = ny.types_of(functions)
    assert (types["Table"].form, str(types["Table"].body)) == ("alias", "List[(T, T)]")
    assert (str(types["Box"]), types["Box"].kind, types["Box"].name.kind) == ("Box[T] = Box(item: T)", 6, 5)
    assert ny.type_of(ny.List[ny.f32[3]]).arguments[0].axes == (3,)


@pytest.mark.parametrize("grown", ["List.Cons(x, List.Nil())", "(x, n)", "Box.Box(x)"])
def test_instances_that_never_end(grown):
    source = f"def g(x: T, n: i32) -> i32: return n if n == 0 else g({grown}, n - 1)"
    refused(source, "instantiation", "`g` calls itself with ever larger types")


def test_all_independent_errors_are_reported():
    source = """
        def first(x: f32[3], y: f32[4], i: i32[3]):
            a = x + y
            b = x * i
            return a + b + missing
        def second(x: f32):
            try: pass
            finally: pass
        def third(xs: List[f32]):
            match xs:
                case List.Nil(): return 0
        def caller(x: f32[3]): return first(x, x, x), second(x[0])
    """
    with pytest.raises(ny.CompileError) as caught:
        module(source)
    codes = re.findall(r"error\[([a-z-]+)\]", str(caught.value))
    assert codes == ["shape-mismatch", "dtype-mismatch", "unknown-name", "unsupported", "missing-case"]


def test_a_long_chain_of_calls_is_checked_once_each():
    lines = [f"def g{i}(x: f32['n']): return g{i + 1}(x) + 1" for i in range(2000)]
    assert module("\n".join(lines) + "\ndef g2000(x: f32['n']): return x").g0.type == "(x: f32[n]) -> f32[n]"


@pytest.mark.parametrize(
    "expression",
    [
        "ny.concatenate([a, b], -2)",
        "ny.stack((a, b), 3)",
        "ny.where(a, b, 0)[1, 2]",
        "ny.take(a, b, axis=2)",
        "ny.matmul(a, b)",
        "ny.broadcast_to(a, (2, 3)).T",
        "ny.array([a, b]).sum(2)",
        "ny.pad(a, ((1, 1), (2, 2)))",
        "ny.pack(a)",
        "ny.bitcast(a, ny.u8)",
        "ny.dequantize(a)",
        "ny.full((2, 3), a)",
        "ny.zeros((2, 3))[a, b]",
        "ny.reduce(ny.add, 0, a, 2)",
        "len(a) + max(b)",
    ],
)
def test_nothing_is_assumed_of_a_bare_parameter_that_the_library_computes_on(expression):
    assert "a, b" in ny.compile(f"import nybble as ny\ndef f(a, b): return {expression}").f.type
