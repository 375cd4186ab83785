"""Recursion, closures, references, consumed parameters, and the operations that take a function."""

import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nybble as ny
from typed_source import both, items, linked, module, refused

F32 = np.float32


def test_34_closures_are_returned_and_iterated():
    functions = module("""
        class Nat(ny.Data):
            class Zero: pass
            class Next:
                before: "Nat"
        def double(n):
            match n:
                case Nat.Zero(): return n
                case Nat.Next(m): return Nat.Next(Nat.Next(double(m)))
        def count(n: Nat) -> i32: return count(n.before) + 1 if isinstance(n, Nat.Next) else 0
        def compose(f, g): return lambda x: f(g(x))
        def iterate(f, n):
            match n:
                case Nat.Zero(): return lambda x: x
                case Nat.Next(m): return compose(f, iterate(f, m))
        def after_next(): return compose(double, Nat.Next)
        def repeated(n: Nat): return iterate(double, n)
        def use(n: Nat): return count(after_next()(n)), count(repeated(n)(n))
    """)
    assert str(functions.after_next.signature.result) == "(Nat) -> Nat"
    assert str(functions.repeated.signature.result) == "(Nat) -> Nat"
    three = functools.reduce(lambda n, _: functions.Nat.Next(n), range(3), functions.Nat.Zero())
    assert both(functions.use, three) == (8, 24)


def test_continuations_grow_as_the_kernel_runs():
    f = module("""
        def walk(n, then): return then(0) if n == 0 else walk(n - 1, lambda below: then(below + n * n))
        def f(n: i32): return walk(n, lambda total: total)
    """).f
    assert both(f, 100) == sum(n * n for n in range(101))


def test_closures_are_stored_with_their_tensors():
    f = module("""
        def f(x: f32["n"], count: i32):
            steps = List.Nil()
            for i in range(count):
                offset = x * f32(i)
                steps = List.Cons(lambda y: y * 2 + offset, steps)
            return List.foldl(lambda y, step: step(y), x, List.Cons(ny.abs, steps))
    """).f
    x = np.array([1, -2, 3], F32)
    assert both(f, x, 3).tolist() == (((abs(x) * 2 + 2 * x) * 2 + x) * 2).tolist()


def test_local_functions_recurse():
    f = module("""
        def f(n: i32, step: i32):
            def is_even(k): return True if k == 0 else is_odd(k - step)
            def is_odd(k): return False if k == 0 else is_even(k - step)
            return is_even(n)
    """).f
    assert [both(f, n, 1) for n in (0, 7, 10)] == [True, False, True]


def test_a_passed_number_ends_a_recursion_without_recompiling():
    f = module("def f(n): return n if n < 2 else f(n - 1) + f(n - 2)").f
    assert both(f, 10) == 55
    before = ny.statistics().compilations
    assert f(25) == 75025
    assert ny.statistics().compilations == before


def test_a_recursion_that_needs_constants_is_still_inlined():
    f = module("""
        def first_positive(items, i):
            if i == len(items): return f32(0)
            return items[i] if items[i] > 0 else first_positive(items, i + 1)
        def f(a: f32, b: f32, c: f32): return first_positive((a, b, c), 0)
    """).f
    assert both(f, -1, 2, 3) == 2


def test_a_recursion_on_shrinking_tensors():
    f = module("def f(x): return x[0] if len(x) == 1 else f(x[: len(x) // 2]) + f(x[len(x) // 2 :])").f
    assert both(f, np.arange(37, dtype=F32)) == 666


@pytest.mark.parametrize("body", ["f(n + 1)", "1 + f(n + 1)", "n if n < 0 else f(n) + 1"])
def test_runaway_recursion_raises(body):
    f = module(f"def f(n: i64) -> i64: return {body}").f
    with pytest.raises(ny.CallError, match="the recursion is too deep"):
        f(1)


def test_runaway_recursion_raises_in_the_interpreter_and_on_a_thread():
    f = module("def f(n: i64) -> i64: return 1 + f(n + 1)").f
    with ThreadPoolExecutor(1) as pool, pytest.raises(ny.CallError, match="the recursion is too deep"):
        pool.submit(f.interpret, 1).result()


def test_references_are_shared_and_ordered():
    f = module("""
        def counter():
            total = ny.Ref(0.0)
            def add(x):
                total.value += x
                return total.value
            return add, total
        def f(xs: List[f32]):
            add, total = counter()
            before = total.value
            return before, List.map(add, xs), total.value
    """).f
    before, running, total = both(f, linked([1, 2, 3]))
    assert (before, items(running), total, total.dtype) == (0, [1, 3, 6], 6, F32)


def test_a_reference_changes_size_only_if_declared_to():
    f = module("""
        def f(x: f32["n"], times: i32):
            r: ny.Ref[f32[None]] = ny.Ref(x)
            for _ in range(times): r.value = ny.concatenate([r.value, x])
            r.value[0] = 7
            return r.value
    """).f
    assert both(f, np.ones(2, F32), 2).tolist() == [7, 1, 1, 1, 1, 1]
    source = "def g(r: ny.Ref[f32[None]]): pass\ndef f(x: f32[3]): g(ny.Ref(x))"
    refused(source, "wrong-type", "is Ref[f32[3]], but must be Ref[f32[?]]")


def test_a_cycle_through_a_reference_is_freed():
    f = module("""
        def f(x: f32["n"], n: i32):
            scaled = x * 2
            again = ny.Ref(lambda k: scaled)
            again.value = lambda k: scaled if k == 0 else again.value(k - 1) + scaled
            return again.value(n).sum()
    """).f
    x = np.ones(100, F32)
    gc.collect()
    before = ny.statistics().live_bytes
    assert both(f, x, 4) == 1000
    assert ny.statistics().live_bytes == before


def test_functions_and_references_stay_inside():
    for body in ("ny.Ref(x)", "Box.Box(lambda: x)"):
        with pytest.raises(ny.CompileError, match="cannot leave a kernel"):
            module(f"def f(x: f32): return {body}").f(1)


def test_a_consumed_parameter_is_updated_in_place():
    f = module("def f(x: ny.Unique[f32['n']], y: f32['n'], i: i32):\n    x[i] = y[0] + 1\n    return x").f
    assert f.type.startswith("(x: Unique[f32[n]], ")
    x, y = np.zeros(4, F32), np.ones(4, F32)
    assert np.shares_memory(f(x, y, 2), x)
    assert x.tolist() == [0, 0, 2, 0]
    # Memory that something else can see is left alone.
    frozen = np.broadcast_to(y, (4,))
    assert f(y, y, 0).tolist() == f(frozen, y.copy(), 0).tolist() == [2, 1, 1, 1]
    assert y.tolist() == [1, 1, 1, 1]
    assert f(np.zeros(8, F32)[::2], y, 1).tolist() == [0, 2, 0, 0]


def plan_of(body, x):
    return module(f"def f(x): return {body}").f.explain(x, stage="plan")


@pytest.mark.parametrize(
    "body",
    [
        "ny.reduce(lambda a, b: a + b * b, 0, ny.exp(x), -1)",
        "ny.reduce(ny.maximum, -ny.inf, x, 0)",
        "ny.scan(lambda a, b: b * a, 1, x + 1, 1)",
        "ny.tabulate(x.shape, lambda i, j: ny.where(i > j, x[i, j] * f32(i), 0))",
    ],
)
def test_a_known_function_fuses(body):
    plan = plan_of(body, np.ones((64, 100), F32))
    assert (plan.count("kernel"), "while" in plan, "temporary" in plan) == (1, False, False)


def test_reduce_and_scan_keep_the_order():
    """Composing affine maps is associative, but does not commute."""
    f = module("""
        def then(f, g): return f[0] * g[0], f[1] * g[0] + g[1]
        def f(a: i32[3, "n"], b: i32[3, "n"]):
            return ny.reduce(then, (2, 5), (a, b), 1)[1], ny.scan(then, (2, 5), (a.T, b.T), 0)[1]
    """).f
    for length in (0, 1, 2, 7, 64, 101):
        a, b = np.random.default_rng(length).integers(-3, 4, (2, 3, length), np.int32)
        steps = [np.full(3, 5, np.int32)]
        for i in range(length):
            steps.append(steps[-1] * a[:, i] + b[:, i])
        total, running = both(f, a, b)
        assert total.tolist() == steps[-1].tolist()
        assert running.tolist() == [step.tolist() for step in steps[1:]]


def test_reduce_takes_init_once():
    f = module("def f(x): return ny.reduce(lambda a, b: a + b, 10, x), ny.reduce(lambda a, b: a ^ b, 8, x)").f
    assert both(f, np.arange(100).reshape(4, 25)) == (4960, 8)


def test_tabulate():
    f = module("""
        def collatz(n):
            steps = 0
            while n > 1:
                n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
            return steps
        def f(x: f32["m", "n"], picks: i32["m"]):
            m, n = x.shape
            return (ny.tabulate((n, m), lambda j, i: x[i, j]), ny.tabulate(m, lambda i: x[i].sum()),
                    ny.tabulate(m, lambda i: x[i, picks[i]]), ny.tabulate(2, lambda i: x[i] * 2),
                    ny.tabulate(n, lambda j: collatz(j + 1)))
    """).f
    x, picks = np.arange(12, dtype=F32).reshape(3, 4), np.array([3, -1, 0], np.int32)
    expected = [x.T, x.sum(1), x[range(3), picks], x[:2] * 2, [0, 1, 7, 2]]
    for found, wanted in zip(both(f, x, picks), expected, strict=True):
        assert np.array_equal(found, wanted)
    with pytest.raises(ny.CallError, match="out of range"):
        f(x[:1], picks[:1])
