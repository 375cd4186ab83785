"""Past each limit of docs/limits.md the refusal is clear, and fits in a cap on memory and CPU time."""

import json
import struct
import subprocess

import numpy as np
import pytest

import nybble as ny
from bench import growing
from checkpoint_files import PROGRAM
from numpy_oracle import assert_same
from nybble import rocroller as rr

# Far above what these take, and far below what they would without their limits.
MEMORY, SECONDS = 2 << 30, 20


def capped(*arguments, status=1):
    command = ["prlimit", f"--as={MEMORY}", f"--cpu={SECONDS}", PROGRAM, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env={"NYBBLE_THREADS": "1"})
    assert done.returncode == status, done.stderr[:1000]
    assert len(done.stderr) < 100_000
    return done.stderr


def body(*lines, before=""):
    return growing.of_x(lines, before)[0]


def repeated(first, line, count=99):
    return body(first, f"for i in list(range({count})): {line}", "return x")


MANY_RESULTS = "def g(x: f32): return (x,) * 1000\n"
DOUBLING_CALLS = "def g0(x): return ([x] * 400)[0]\n" + "".join(
    f"def g{i + 1}(x): return g{i}(g{i}(x))\n" for i in range(50)
)
DOUBLING_RECORDS = "R0 = f32\n" + "".join(
    f"class R{i + 1}(NamedTuple):\n    a: R{i}\n    b: R{i}\n" for i in range(50)
)
SOURCES = {
    "brackets": (body("return " + "(" * 10**5 + "x" + ")" * 10**5), "nested more than 200 deep"),
    "blocks": (growing.nested_ifs(300)[0], "nested more than 200 deep"),
    "elifs": (body("if x[0]: pass", *["elif x[0]: pass"] * 300), "nested more than 200 deep"),
    "operators": (body("return x" + " + x" * 10**5), "nest more than 1000 deep"),
    "attributes": (body("match x:", "    case ny" + ".a" * 10**6 + ": pass"), "nest more than 1000 deep"),
    "chains of chains": (body("return " + "(" * 90 + "x" + (" + x" * 900 + ")") * 90), "more than 1000 deep"),
    "early returns": (body(*["if x[0] > 0: return x"] * 2000), "nest more than 1000 deep"),
    "calls": (growing.call_depth(100)[0], "calls nest more than 64 deep"),
    "doubling calls": (body("return g50(x)", before=DOUBLING_CALLS), "more than 10000000 steps"),
    "operations": (
        body("for i in list(range(2000)): g(x[0])", before=MANY_RESULTS),
        "more than 1048576 operations",
    ),
    "axes": (body("return x[(None,) * 20]"), "at most 16 axes"),
    "turns": (body("for i in range(5000): x = x + (1, 2)[i % 2]"), "at most 4096 turns"),
    "items": (body("return list(range(10**9))"), "the limit is 65536"),
    "repeats": (body("return (1,) * 10**15"), "a tuple may hold 1048576 values"),
    "unpacking": (body("t = (1,) * 10**6", "return (" + "*t, " * 1000 + ")"), "a tuple may hold"),
    "long strings": (body(f"return ('{'a' * 60000}',) * 10**6"), "a tuple may hold"),
    "doubling tuples": (repeated("t = ()", "t = (t, t)"), "a tuple may hold"),
    "doubling slices": (repeated("t = None", "t = slice(t, t)"), "a tuple may hold"),
    "nested tuples": (repeated("t = ()", "t = (t,)"), "nested at most 64 deep"),
    "nested defaults": (repeated("t = None", "t = lambda a=t: a", 60000), "nested at most 64 deep"),
    "copied lists": (repeated("t = [0] * 60000", "t[i] = i", 60000), "steps"),
    "doubling records": (body("y: R50 = x", before=DOUBLING_RECORDS), "a type may have 65536 parts"),
    "doubling types": (repeated("t = f32", "t = ny.List[tuple[t, t]]"), "a type may have 65536 parts"),
    "nested types": (repeated("t = f32", "t = ny.List[t]", 60000), "nested at most 200 deep"),
    "integers": (body("return 10**10**10"), "more than 128 bits"),
    "terms": (repeated("n = 0", "n = n + (len(x) + i) // 4096", 2000), "more than 1024 terms"),
    "factors": (repeated("n = len(x)", "n = n * n"), "more than 64 sizes"),
    "divisions": (repeated("n = len(x)", "n = (2 * n + 1) // 3", 300), "too many nested divisions"),
    "formulas": (body(f"y: f32['n{' + 0' * 100}'] = x"), "is not a size"),
    "patterns": (body("match (1,) * 2000:", *["    case " + "1, " * 2000 + ": pass"] * 2), "too intricate"),
    "syntax errors": ("def f(:):pass\n" * 10**5, "nybble looked no further"),
    "unknown names": (growing.listed("def f{i}(): return y\n", 10**4, ""), "nybble looked no further"),
    "mistakes": (body(*["y = x & x"] * 10**4), "nybble looked no further"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_source_past_a_limit(name, tmp_path):
    source, words = SOURCES[name]
    (tmp_path / "k.py").write_text(source)
    assert words in capped("check", tmp_path / "k.py")


def saved(text):
    return f"nybble: 1\nend: true\n{text}\n".encode()


def with_header(text):
    return struct.pack("<Q", len(text)) + text.encode()


def gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def nested_manifest(depth):
    names = {"ops": dict.fromkeys(["free", "store", "restore"], "f"), "kind": "opaque", "ctype": "t"}
    types = {
        f"t{i}": names
        | {"record": {"new": "f", "fields": [{"name": "a", "type": f"t{i + 1}", "project": "f"}]}}
        for i in range(depth)
    }
    return json.dumps({"backend": "c", "entry_points": {}, "types": types | {f"t{depth}": names}}).encode()


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
REFERENCES = {f"a{i}": [{"$ref": f"#/a{i + 1}"}] * 2 for i in range(60)} | {"a60": 1}
CLASSES = "".join(
    f"  c{i}: {{name: C, fields: [{{name: a, type: {{class: c{i + 1}}}}}]}}\n" for i in range(999)
)
NEGATIONS = "{type: Negate, arg: " * 1010 + "{type: PositionalArgument, slot: 0}" + "}" * 1010
ARRAYS = struct.pack("<Q", 1) + b"k" + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 99
SEVENTEEN = {"dtype": "U8", "shape": [1] * 17, "data_offsets": [0, 1]}
# A command, a file's name, how it starts, and words of the refusal. A number is the size of a sparse file.
FILES = {
    "source": ("check", "k.py", b"#", "longer than the limit of 64 MiB", 65 << 20),
    "text": ("check", "k.yaml", b"#", "longer than the limit of 1 GiB", 20 << 30),
    "values": ("check", "k.json", b"[" + b"0," * 2**23, "the limit of 8388608 values"),
    "YAML nesting": ("check", "k.yaml", b"[" * 10**6, "the limit of 1024 levels"),
    "JSON nesting": ("check", "k.json", b"[" * 10**6, "the limit of 1024 levels"),
    "aliases": ("check", "k.yaml", saved(LAUGHS), "the aliases expand past the limit"),
    "references": ("check", "k.json", json.dumps(REFERENCES).encode(), "the aliases expand past the limit"),
    "classes": ("check", "k.yaml", saved("object: {class: c0}\nclasses:\n" + CLASSES), "limit of 512 levels"),
    "saved size": (
        "check",
        "k.yaml",
        saved("type: {tensor: f32, axes: [1" + "+1" * 10**6 + "]}"),
        "1000 deep",
    ),
    "expression": ("expr", "k.yaml", NEGATIONS.encode(), "the limit of 1000 levels"),
    "manifest": ("bindgen", "k.json", nested_manifest(1000), "types nest more than 64 deep"),
    "header": ("inspect", "k.safetensors", struct.pack("<Q", 1 << 29), "the limit is 100000000", 1 << 30),
    "header nesting": ("inspect", "k.safetensors", with_header("[" * 10**6), "nests more than 100 deep"),
    "header values": ("inspect", "k.safetensors", with_header("[" + "0," * (2**23 + 1)), "8388608 values"),
    "header axes": ("inspect", "k.safetensors", with_header(json.dumps({"t": SEVENTEEN})), "the limit is 16"),
    "index": ("inspect", "k.safetensors.index.json", b"{", "the limit of 100000000 bytes", 1 << 30),
    "GGUF tensors": ("inspect", "k.gguf", gguf(2**40, 0), "tensors, and the limit is 1048576", 1 << 30),
    "GGUF keys": ("inspect", "k.gguf", gguf(0, 2**40), "keys, and the limit is 1048576", 1 << 30),
    "GGUF name": ("inspect", "k.gguf", gguf(1, 0, struct.pack("<Q", 1 << 29)), "limit is 65535", 1 << 30),
    "GGUF arrays": ("inspect", "k.gguf", gguf(0, 1, ARRAYS), "its arrays nest more than 16 deep"),
    "GGUF axes": ("inspect", "k.gguf", gguf(1, 0, struct.pack("<QI", 0, 17)), "the limit is 16"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(name, tmp_path):
    command, file, start, words, *size = FILES[name]
    with open(tmp_path / file, "wb") as stream:
        stream.write(start)
        stream.truncate(*size)
    assert words in capped(command, tmp_path / file)


def test_a_long_npy_header(tmp_path):
    (tmp_path / "k.py").write_text("def f(x): return x")
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", 2**31))
    assert "the limit is 1048576" in capped(
        "run", tmp_path / "k.py", "f", tmp_path / "x.npy", "-o", tmp_path / "y.npy"
    )


def test_calls_past_a_limit():
    same = ny.compile("def f(x): return x").f
    nested = 1
    for _ in range(10**4):
        nested = (nested,)
    with pytest.raises(ny.CallError, match="tuples nest more than 64 deep"):
        same(nested)
    with pytest.raises(ny.CallError, match="16"):
        same(np.ones((1,) * 17))
    with pytest.raises(ny.CallError, match=r"elements|too large"):
        same(np.broadcast_to(np.uint8(1), 2**56))
    with pytest.raises(ny.CompileError, match="300 inputs, and the limit is 256"):
        sum(rr.command_argument(f"a{i}", "Int32", 4 * i) for i in range(300)).compile()


# At these sizes, a checker that took quadratic time or worse would pass the cap.
LARGE = {
    "T[...] parameters": 8192,
    "parameters with their own sizes": 8192,
    "elements read": 3000,
    "appends to a list": 60000,
    "nested loops": 40,
}


@pytest.mark.parametrize("name", LARGE)
def test_large_source_is_checked_within_the_cap(name, tmp_path):
    (tmp_path / "k.py").write_text(growing.KERNELS[name][0](LARGE[name])[0])
    capped("check", tmp_path / "k.py", status=0)


@pytest.mark.parametrize("name", growing.KERNELS)
def test_the_benchmarks_growing_kernels_run(name):
    source, arguments = growing.KERNELS[name][0](12)
    kernel = ny.compile(source).f
    assert_same(kernel(*arguments), kernel.interpret(*arguments))


def test_many_lessons_on_sizes_are_all_kept():
    kernel = ny.compile(
        """
def f(xs, ys):
    total = xs[0]
    for x in xs: total = total + x
    return total, [y.reshape(-1, 4).sum(-1) + total for y in ys]
"""
    ).f
    xs, ys = [np.full(3, i, np.float32) for i in range(12)], [np.arange(12, dtype=np.float32)] * 12
    assert_same(kernel(xs, ys), (sum(xs), [y.reshape(-1, 4).sum(-1) + sum(xs) for y in ys]))
    with pytest.raises(ny.CallError, match=r"`xs\[11\]` has size 2"):
        kernel([*xs[:11], xs[0][:2]], ys)
    with pytest.raises(ny.CallError, match=r"`ys\[11\]` has size 8"):
        kernel(xs, [*ys[:11], ys[0][:8]])


def test_many_lessons_do_not_hide_that_named_sizes_differ():
    kernel = ny.compile(
        """
from nybble import f32
def f(a: f32["m"], b: f32["n"], xs):
    for x in xs: y = a + x
    return xs[-1] + b
"""
    ).f
    with pytest.raises(ny.CompileError, match="give them one name"):
        kernel(growing.X, growing.X, [growing.X] * 12)


def test_appending_leaves_other_names_of_the_list_alone():
    source = """
def f():
    a = [1]
    a.append(2)
    b, c = a, (a,)
    a.append(a)
    return a, b, c
"""
    assert ny.compile(source).f() == ((1, 2, (1, 2)), (1, 2), ((1, 2),))
