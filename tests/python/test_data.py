"""Data types and `match`, and their values on both sides of a call. Numbers are rows, as in test_types.py."""

import gc
import pickle
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from nybble import List, Option, Tree, f32, i32
from typed_source import both, items, linked, module, refused

F32 = np.float32
T = ny.TypeVar("T")


class Expression(ny.Data):
    class Number:
        value: f32

    class Sum:
        terms: "Terms"

    class Scale:
        by: f32
        inner: "Expression"


class Terms(ny.Data):
    class End:
        pass

    class More:
        first: Expression
        rest: "Terms"


class Point(NamedTuple):
    x: f32
    tags: List[i32]


@ny.kernel
def evaluate(expression: Expression) -> f32:
    match expression:
        case Expression.Number(value):
            return value
        case Expression.Scale(by, inner=inner):
            return by * evaluate(inner)
        case Expression.Sum(terms):
            return add_up(terms)


@ny.kernel
def add_up(terms: Terms) -> f32:
    match terms:
        case Terms.End():
            return 0
        case Terms.More(first, rest):
            return evaluate(first) + add_up(rest)


@ny.kernel
def transform(f: Callable[[T], T], option: Option[T]) -> Option[T]:
    return Option.map(f, option)


@ny.kernel
def negative(x):
    return -x


LISTS = """
    def length(xs):
        match xs:
            case List.Nil(): return i32(0)
            case List.Cons(_, tail): return length(tail) + 1
    def map_(f, xs):
        match xs:
            case List.Nil(): return List.Nil()
            case List.Cons(head, tail): return List.Cons(f(head), map_(f, tail))
    def foldl(f, total, xs):
        match xs:
            case List.Nil(): return total
            case List.Cons(head, tail): return foldl(f, f(total, head), tail)
    def foldr(f, total, xs):
        match xs:
            case List.Nil(): return total
            case List.Cons(head, tail): return f(head, foldr(f, total, tail))
    def filter_(keep, xs):
        match xs:
            case List.Nil(): return xs
            case List.Cons(head, tail) if keep(head): return List.Cons(head, filter_(keep, tail))
            case List.Cons(_, tail): return filter_(keep, tail)
    def append(xs, ys): return foldr(List.Cons, ys, xs)
    def reverse(xs): return foldl(lambda done, x: List.Cons(x, done), List.Nil(), xs)
    def zip_(xs, ys):
        match xs, ys:
            case List.Cons(x, more), List.Cons(y, others): return List.Cons((x, y), zip_(more, others))
            case _: return List.Nil()
"""
USE = """
    def use(xs: List[i32], ys: List[f32]):
        digits = foldl(lambda total, x: total * 10 + x, 0, xs), foldr(lambda x, total: total * 10 + x, 0, xs)
        return (length(xs), *digits, map_(lambda x: f32(x) / 2, xs), filter_(lambda x: x % 2 == 1, xs),
                append(xs, reverse(xs)), zip_(xs, ys))
"""
USUAL_TYPES = {
    "map": "((A) -> B, List[A]) -> List[B]",
    "foldl": "((A, B) -> A, A, List[B]) -> A",
    "foldr": "((A, B) -> B, B, List[A]) -> B",
    "filter": "((A) -> bool, List[A]) -> List[A]",
    "append": "(List[A], List[A]) -> List[A]",
    "reverse": "(List[A]) -> List[A]",
    "zip": "(List[A], List[B]) -> List[(A, B)]",
}
FROM_THE_LIBRARY = """
    length, map_, foldl, foldr, filter_ = List.length, List.map, List.foldl, List.foldr, List.filter
    append, reverse, zip_ = List.append, List.reverse, List.zip
"""


def test_32_the_usual_types():
    own = {each.__name__.rstrip("_"): str(each.signature) for each in module(LISTS)}
    assert own == USUAL_TYPES | {"length": "(List[A]) -> i32"}
    assert {name: str(getattr(List, name).signature) for name in USUAL_TYPES} == USUAL_TYPES


@pytest.mark.parametrize("functions", [LISTS, FROM_THE_LIBRARY], ids=["recursive", "library"])
def test_32_the_usual_values(functions):
    count, left, right, *lists = both(module(functions + USE).use, linked([1, 2, 3]), linked([0.5, 1.5]))
    assert (count, left, right) == (3, 123, 321)
    assert [items(each) for each in lists] == [
        [0.5, 1, 1.5],
        [1, 3],
        [1, 2, 3, 3, 2, 1],
        [(1, 0.5), (2, 1.5)],
    ]


def test_33_rose_trees():
    functions = module("""
        def size(tree):
            match tree:
                case Tree.Node(_, below): return List.foldl(lambda n, t: n + size(t), i32(1), below)
        def double(tree: Tree[f32["n"]]): return Tree.map(lambda x: x * 2, tree), size(tree), Tree.size(tree)
    """)
    assert str(Tree.map.signature) == "((A) -> B, Tree[A]) -> Tree[B]"
    assert str(functions.size.signature) == "(Tree[A]) -> i32"

    def tree(factor, depth=3):
        children = [tree(factor, depth - 1) for _ in range(depth)]
        return Tree.Node(np.full(5, depth * factor, F32), linked(children))

    assert both(functions.double, tree(1)) == (tree(2), 16, 16)


def cases(*patterns, subject="List[f32]"):
    arms = "".join(f"\n        case {pattern}: return {i}" for i, pattern in enumerate(patterns))
    return f"def f(x: {subject}):\n    match x:" + (arms or "\n        pass")


def test_35_the_first_case_wins_and_dead_ones_are_reported():
    with pytest.warns(ny.CompileWarning, match=r"warning\[dead-case\]: this case is never reached") as seen:
        f = module(cases("_", "List.Nil()", "List.Cons(_, _)")).f
    assert len(seen) == 2
    assert both(f, List.Nil()) == both(f, linked([1.0])) == 0


def test_36_trivial_matches():
    refused(cases(), "missing-case", "this match has no cases")
    nested = "Box[Box[tuple[f32, i32]]]"
    for pattern, subject in [
        ("_", nested),
        ("y", nested),
        ("a, b", "tuple[f32, i32]"),
        ("Box.Box(Box.Box((a, b)))", nested),
    ]:
        assert module(cases(pattern, subject=subject)).f.type.endswith("-> 0")


def test_37_short_lists_are_missing():
    missing = "no case for List.Nil(), List.Cons(_, List.Nil())\n"
    refused(cases("List.Cons(_, List.Cons(_, _))"), "missing-case", missing)


def test_38_one_length_is_missing():
    source = cases("List.Nil()", "List.Cons(_, List.Nil())", "List.Cons(_, List.Cons(_, List.Cons(_, _)))")
    refused(source, "missing-case", "no case for List.Cons(_, List.Cons(_, List.Nil()))\n")


def test_39_nested_patterns_over_a_recursive_type():
    patterns = [
        "List.Cons(Option.Nothing(), List.Nil())",
        "List.Cons(Option.Some(()), List.Cons(Option.Nothing(), _))",
        "_",
    ]
    f = module(cases(*patterns, subject="List[Option[tuple[()]]]")).f
    nothing, unit = Option.Nothing(), Option.Some(())
    assert [both(f, linked(each)) for each in ([nothing], [unit, nothing], [unit], [])] == [0, 1, 2, 2]


def test_a_template_has_its_cases_checked():
    refused(
        "def f(x, y):\n    y = y + 1\n    match x:\n        case Option.Some(v): return v",
        "missing-case",
        "Option.Nothing()",
    )


def test_literals_alternatives_guards_and_records():
    f = module("""
        class Range(NamedTuple):
            low: i32
            high: i32
        def f(x: Option[Range]):
            match x:
                case Option.Some(Range(0, 0) | Range(-1, _)): return -1
                case Option.Some(Range(low, high=high) as whole) if low < high: return whole.high - low
                case Option.Some(_): return 0
                case _: assert False, "it needs a range"
    """)
    assert [both(f.f, Option.Some(f.Range(*ends))) for ends in [(0, 0), (-1, 4), (2, 9), (5, 1)]] == [
        -1,
        -1,
        7,
        0,
    ]
    with pytest.raises(ny.CallError, match="it needs a range"):
        f.f(Option.Nothing())


def test_python_classes_that_mention_each_other():
    terms = Terms.More(Expression.Number(2), Terms.More(Expression.Number(value=0.5), Terms.End()))
    assert both(evaluate, Expression.Scale(4, Expression.Sum(terms))) == 10
    assert both(add_up, terms) == 2.5
    assert both(transform, negative, Option.Some(F32(2))) == Option.Some(-2)
    assert pickle.loads(pickle.dumps(terms)) == terms
    match terms:
        case Terms.More(Expression.Number(value), _):
            assert (value, value.dtype) == (2, F32)
        case _:
            pytest.fail("Python's own match must see the fields")


@pytest.mark.parametrize(
    "value",
    [
        1,
        2**63,
        0.25,
        1 + 2j,
        True,
        None,
        np.complex64(1j),
        np.arange(6, dtype=np.complex128).reshape(2, 3).T,
        np.arange(5).astype(ml_dtypes.float4_e2m1fn),
        np.zeros((0, 3), F32),
        (np.int8(3), (0.5, np.ones(1, bool))),
        Point(F32(1), linked([np.int32(4)])),
    ],
    ids=repr,
)
def test_every_kind_of_field_crosses(value):
    f = module("def f(xs): return List.reverse(List.append(xs, xs))").f
    assert both(f, linked([value])) == linked([value, value])


def test_records_hold_data_and_come_back_as_their_class():
    f = module("def f(p): return p._replace(tags=List.Cons(7, p.tags))").f
    moved = both(f, Point(F32(1), linked([np.int32(4)])))
    assert (type(moved), items(moved.tags)) == (Point, [7, 4])


def test_sizes_inside_data_are_checked():
    f = module("def f(xs: List[f32['n']], y: f32['n']): return List.foldl(ny.add, y, xs)").f
    assert both(f, linked([np.ones(3, F32)] * 2), np.ones(3, F32)).tolist() == [3, 3, 3]
    assert both(f, List.Nil(), np.ones(2, F32)).tolist() == [1, 1]
    with pytest.raises(ny.CallError, match="has size 4 on axis 0, but it must be 3"):
        f(linked([np.ones(3, F32)]), np.ones(4, F32))
    ragged = linked([np.ones(3, F32), np.ones(4, F32)])
    with pytest.raises(ny.CallError, match=r"is List\[f32\[\?\]\], but must be List\[f32\[n\]\]"):
        f(ragged, np.ones(3, F32))
    lengths = module("def f(xs: List[f32[None]]): return List.map(lambda x: len(x), xs)").f
    assert items(both(lengths, ragged)) == [3, 4]


def test_a_wrong_value_is_refused_as_it_is_made():
    with pytest.raises(ny.CallError, match=r"field `tail` of List.Cons is List\[f64\[2\]\], but must be"):
        List.Cons(np.ones(2, F32), linked([np.ones(2)]))
    with pytest.raises(ny.CallError, match=r"has the fields \(value\), but got 2 values"):
        Option.Some(1, 2)
    with pytest.raises(ny.CallError, match="300 does not fit in u8"):
        List.Cons(300, linked([np.uint8(1)]))


def test_a_value_never_changes():
    x = np.ones(3, F32)
    box = Option.Some(x)
    x[0] = box.value[1] = 5
    f = module("def f(o: Option[f32[3]]):\n    y = o.value\n    y[2] = 9\n    return y, o").f
    assert both(f, box)[0].tolist() == [1, 1, 9]
    assert box.value.tolist() == [1, 1, 1]


def test_a_known_constructor_costs_nothing():
    f = module("def f(x: f32['n']): return Option.value_or(Option.map(ny.exp, Option.Some(x * 2)), x)").f
    plan = f.explain(np.ones(9, F32), stage="plan")
    assert (plan.count("kernel"), "construct" in plan) == (1, False)


def test_an_empty_list_learns_its_type_later():
    f = module("""
        def f(n: i32):
            totals = List.Nil()
            for i in range(n):
                match totals:
                    case List.Cons(last, _): totals = List.Cons(last * 2, totals)
                    case List.Nil(): totals = List.Cons(f32(1), totals)
            return totals
    """).f
    assert items(both(f, 4)) == [8, 4, 2, 1]


def test_a_million_cells_take_no_stack_and_leave_nothing():
    functions = module(
        LISTS
        + """
    def build(n: i64):
        xs = List.Nil()
        for i in range(n): xs = List.Cons(i, xs)
        return xs
    def total(xs: List[int]): return foldl(lambda a, b: a + b, 0, map_(lambda x: 2 * x, xs)), List.length(xs)
    def fail(n: i64, x: f32[9]):
        xs = List.Nil()
        for i in range(n): xs = List.Cons(x * f32(i), xs)
        assert List.length(xs) < n, "too long"
    """
    )
    assert functions.total(functions.build(10**6)) == (10**6 * (10**6 - 1), 10**6)
    x = np.ones(9, F32)
    gc.collect()
    before = ny.statistics().live_bytes
    with pytest.raises(ny.CallError, match="too long"):
        functions.fail(1000, x)
    assert ny.statistics().live_bytes == before
