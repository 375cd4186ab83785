"""Manifests, `ny.futhark.load` and `nybble bindgen`."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import nybble as ny
from built import PROGRAM, ROOT, SOURCES, STRICT, folder_of, layer_inputs, load, module, run
from nybble.futhark import Donated, Handle, Manifest, Variant

SAMPLES = sorted((ROOT.parent / "shared" / "samples" / "futhark").glob("*.json"))
SHAPES = SOURCES / "shapes.json"
OPTION = "#none | #some []i32 f32"


def changed(change):
    manifest = json.loads(SHAPES.read_text())
    change(manifest)
    return json.dumps(manifest)


@pytest.fixture(scope="module")
def shapes_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("shapes") / "shapes.so"
    run("cc", "-std=c99", "-shared", "-fPIC", SOURCES / "shapes.c", "-o", path)
    return path


@pytest.fixture
def shapes(shapes_path):
    library = ny.futhark.load(SHAPES, shapes_path)
    yield library
    gc.collect()
    assert library.live() == 0


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_real_manifests_are_read_and_written_whole(path):
    manifest, original = Manifest.read(path.with_suffix(".fut")), json.loads(path.read_text())
    generation, backend = path.stem.split("-")[:2]
    # One sample of the third generation has no record, which is all that tells it from the second.
    assert manifest.generation == (2 if path.stem == "g3-c-parser" else int(generation[1:]))
    assert manifest.backend == backend
    for entry in original["entry_points"].values():
        entry.setdefault("tuning_params", [])
        entry.setdefault("attributes", [])
    assert json.loads(manifest.to_json(newest=manifest.generation >= 9)) == original


def test_generations_are_told_by_their_keys():
    manifest = Manifest.read(SHAPES)
    assert (manifest.generation, manifest.entry_points["echo"].doc) == (10, "Gives its argument back.")
    assert json.loads(manifest.to_json(newest=True)) == json.loads(SHAPES.read_text())
    assert Manifest.parse(manifest.to_json()).generation == 8
    assert manifest.types_in_order().index("[]i32") < manifest.types_in_order().index(OPTION)

    entry = {"cfun": "f", "inputs": [], "outputs": [{"type": "f16", "unique": False}] * 2}
    oldest = {"backend": "hip", "entry_points": {"f": entry}, "types": {}, "unknown": 1}
    assert Manifest.parse("\ufeff" + json.dumps(oldest, indent=1).replace("\n", "\r\n")).generation == 1
    with pytest.raises(ny.Error, match="exactly one output"):
        Manifest.parse(json.dumps(oldest)).to_json(newest=True)
    types = json.loads(SHAPES.read_text())["types"]
    types["[]i32"]["ops"].pop("new_raw")
    for generation, keys in [(6, ["[]i32"]), (8, ["[]i32", OPTION, "[]option"])]:
        assert (
            Manifest.parse(json.dumps(oldest | {"types": {key: types[key] for key in keys}})).generation
            == generation
        )
    types["[]i32"]["ops"].pop("values_raw")
    assert (
        Manifest.parse(
            json.dumps(oldest | {"types": {key: types[key] for key in ["[]i32", OPTION]}})
        ).generation
        == 5
    )
    entry["doc"] = None
    assert Manifest.parse(json.dumps(oldest)).entry_points["f"].doc == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHAPES.read_text()[:300], "<manifest>:"),
        ("[]", "expected"),
        (changed(lambda m: m.pop("types")), "types"),
        (changed(lambda m: m["types"].pop("secret")), '"secret", which is not defined'),
        (changed(lambda m: m["types"]["[]i32"].update(rank=0)), "a rank must be"),
        (changed(lambda m: m["types"]["[]i32"].update(elemtype="bf16")), "not a primitive"),
        (changed(lambda m: m["types"]["secret"].update(kind="other")), "other"),
        (
            changed(lambda m: m["types"]["weighted"]["record"]["fields"][0].update(type="weighted")),
            "contains itself",
        ),
        (
            changed(lambda m: m["entry_points"]["same"].update(cfun='f"); evil("')),
            "not the name of a C function",
        ),
    ],
    ids=range(9),
)
def test_a_malformed_manifest_is_refused(text, message):
    with pytest.raises(ny.FileError, match=message):
        Manifest.parse(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["entry_points"]["same"].update(cfun="absent"), "lacks the function absent"),
        (lambda m: m.update(backend="cuda"), 'for the backend "cuda", but the library is for "c"'),
        (lambda m: m.update(backend="multicore"), "but the library is for"),
        (lambda m: m.update(backend="wasm"), "cannot be loaded"),
    ],
)
def test_a_library_that_is_not_the_manifests_is_refused(tmp_path, shapes_path, change, message):
    (tmp_path / "m.json").write_text(changed(change))
    with pytest.raises(ny.FileError, match=message):
        ny.futhark.load(tmp_path / "m.json", shapes_path)


def test_bad_paths_and_options_are_refused(shapes_path):
    with pytest.raises(ny.FileError, match="no such file"):
        ny.futhark.load(SHAPES)
    with pytest.raises(ny.FileError, match="not a shared library"):
        ny.futhark.load(SHAPES, SHAPES)
    with pytest.raises(ny.CallError, match='no tuning parameter "other"'):
        ny.futhark.load(SHAPES, shapes_path, tuning={"known": 1, "other": 2})
    with pytest.raises(ny.CallError, match="set_num_threads"):
        ny.futhark.load(SHAPES, shapes_path, threads=2)


def test_an_alias_of_a_borrowed_input_is_read_only_and_keeps_it_alive(shapes):
    x = np.arange(100_000, dtype=np.int32)
    same = shapes.same(x)
    assert np.shares_memory(same, x)
    assert not same.flags.writeable
    del x
    assert same[-1] == 99_999
    assert shapes.same(same[::-2])[1] == 99_997


def test_a_consumed_tensor_is_copied_unless_it_is_donated(shapes):
    x = np.int32([1, 2])
    assert (shapes.bump(x).tolist(), x.tolist()) == ([2, 2], [1, 2])
    assert np.shares_memory(shapes.bump(Donated(x)), x)
    x.flags.writeable = False
    assert (shapes.bump(Donated(x)).tolist(), x.tolist()) == ([3, 2], [2, 2])


def test_nothing_borrowed_enters_an_opaque_value(shapes):
    x = np.int32([1, 2])
    items, weight = shapes.wrap(x, 0.5)
    assert (items.tolist(), weight, np.shares_memory(items, x)) == ([1, 2], 0.5, False)
    assert shapes.echo(Variant("none")) == Variant("none")
    match shapes.echo(Variant("some", x, 2)):
        case Variant("some", (items, weight)):
            assert (items.tolist(), weight) == ([1, 2], 2)
        case other:
            pytest.fail(repr(other))
    record = shapes.bump_record({"class": 3, "items": Donated(x)})
    assert (shapes.bump_record(record).items.tolist(), record.items.tolist(), record[1]) == (
        [3, 2],
        [2, 2],
        3,
    )


def test_consuming_a_handle_ends_it_and_spares_its_aliases(shapes):
    handle = shapes.hold("weighted", (np.int32([1]), 1))
    view = handle.value().items
    assert (shapes.bump_record(handle).items.tolist(), view.tolist()) == ([2], [1])
    with pytest.raises(ny.CallError, match="has been consumed"):
        shapes.bump_record(handle)
    kept = shapes.same(view, keep=True)
    kept.free()
    kept.free()
    with pytest.raises(ny.CallError, match="has been freed"):
        kept.value()


def test_opaque_values_store_and_restore_and_no_cut_crashes(shapes):
    handle = shapes.hide(np.int32([1, 2, 3]), 1)
    assert isinstance(handle, Handle)
    stored = handle.store()
    assert shapes.restore("weighted", stored).value().items.tolist() == [1, 2, 3]
    for bad in [*(stored[:end] for end in range(len(stored))), stored + stored, stored[:29] + b"\xff" * 20]:
        with pytest.raises(ny.CallError, match="cut short"):
            shapes.restore("secret", bad)


def test_arrays_of_opaque_values(shapes):
    empty = np.int32([])
    options = shapes.hold("[]option", [Variant("some", empty, 1), Variant("some", empty, 2)])
    options.set([0], Variant("some", empty, 5))
    assert (options.shape, [options.at([i]).payload[1] for i in range(2)]) == ((2,), [5, 2])
    with pytest.raises(ny.CallError, match="not in an array"):
        options.at([2])


@pytest.mark.parametrize(
    ("entry", "arguments", "message"),
    [
        ("same", (), "takes 1 argument, not 0"),
        ("same", (np.zeros(2),), r"argument 1 \(`_`\): expected i32 with 1 axis, not f64\[2\]"),
        ("same", (np.zeros((2, 2), np.int32),), "with 1 axis"),
        ("same", ([1, 2],), "expected a tensor"),
        ("same", (object(),), "argument 1: a Python object"),
        ("same", (np.int32([]),), "^it is empty$"),
        ("wrap", (np.int32([1]), "one"), "expected f32, not a string"),
        ("echo", (Variant("other"),), "it has none, some"),
        ("echo", (Variant("some", 1),), "holds 2 values, not 1"),
        ("bump_record", ({"items": np.int32([1]), "weight": 1},), "`class` of weighted is missing"),
        ("absent", (), "no entry 'absent'"),
    ],
)
def test_wrong_arguments_are_named(shapes, entry, arguments, message):
    with pytest.raises(ny.CallError, match=message):
        shapes[entry](*arguments)


def test_a_handle_stays_with_its_own_library(shapes, shapes_path):
    handle = ny.futhark.load(SHAPES, shapes_path).hold("[]i32", np.int32([4]))
    assert handle.value().tolist() == [4]
    with pytest.raises(ny.CallError, match="another library"):
        shapes.same(handle)


def test_nybbles_own_libraries_keep_their_true_types():
    library, x = load("values"), np.float32([1.5, -2, 4])
    summary = library.summarise(x)
    assert (type(summary).__name__, summary.values.dtype, summary.range) == (
        "Summary",
        ml_dtypes.bfloat16,
        (-2, 4),
    )
    assert library.spread(library.restore("summary", library.summarise(x, keep=True).store()))[
        0
    ].tolist() == [3.5, 0, 6]
    assert library.scalars(True, 2**40, -127, 0.1, 1) == (
        False,
        2**40 + 1,
        -128,
        2 * float(np.float16(0.1)),
        0.25,
        7,
    )
    assert library.negate(x.astype(ml_dtypes.float4_e2m1fn)[None]).tolist() == [[-1.5, 2, -4]]
    assert library.conjugate(np.complex64([1 + 2j])).tolist() == [1 - 2j]
    assert torch.equal(library.axpy(2, torch.ones(3), torch.arange(6.0)[::2]), torch.tensor([2.0, 4, 6]))
    with pytest.raises(ny.CallError, match="300 does not fit in i8"):
        library.scalars(True, 0, 300, 0, 0)


def test_nybbles_own_libraries_do_as_the_jit_does():
    library, x = load("values"), np.arange(6, dtype=np.int32)
    assert library.transpose(x.reshape(2, 3)).tolist() == x.reshape(2, 3).T.tolist()
    assert [library.head(x, count).tolist() for count in (0, 2)] == [[], [0, 1]]
    assert [library.stretch(x[2:4], y).tolist() for y in (x[1:2], x[:2])] == [[3, 4], [2, 4]]
    for name, arguments in [
        ("axpy", (1, np.float32([1, 2]), np.float32([1]))),
        ("take", (np.float32([1]), x)),
    ]:
        with pytest.raises(ny.CallError) as expected:
            getattr(module("values"), name)(*arguments)
        with pytest.raises(ny.CallError) as found:
            library[name](*arguments)
        assert str(found.value) == str(expected.value)


def test_nybbles_own_sums_lists_and_consumed_inputs():
    library = load("data")
    assert "sized" not in library.manifest.entry_points
    assert (library.square(-1), library.area(library.square(3))) == (Variant("Point"), 9.5)
    assert library.area(Variant("Cloud", (np.int32([1, 2]), Variant("Some", 0.5)))) == 1.5
    stored = library.ramps(8).store()
    assert library.total(library.restore("list_f32", stored)) == 8
    for end in range(len(stored)):
        with pytest.raises(ny.CallError, match="cut short"):
            library.restore("list_f32", stored[:end])
    x = np.float32([1, 2])
    assert (library.clear(x, x)[0].tolist(), x.tolist()) == ([0, 2], [1, 2])
    assert library.clear(Donated(x), x)[1] == 1
    assert np.shares_memory(library.clear(Donated(x), x.copy())[0], x)


def test_quantized_values_cross_both_ways_on_many_threads():
    library, (x, w, bias) = load("layer"), layer_inputs(3, 40, 70)
    q = library.pack(w)
    assert (q.format, q.shape) == ("mxfp4", (40, 70))
    expected = module("layer").linear(x, q, bias).tolist()
    with ThreadPoolExecutor(4) as pool:
        weights = [q, library.hold("mxfp4_2d", q)] * 20
        assert all(pool.map(lambda each: library.linear(x, each, bias).tolist() == expected, weights))
    with pytest.raises(ny.CallError, match='of the format "mxfp4", not "mxfp8"'):
        library.linear(x, ny.quantize(w, "mxfp8"), bias)
    with pytest.raises(ny.CallError, match="qdata"):
        library.linear(x, (q.qdata[:, 1:], q.scale, 40, 70), bias)


def test_bindings_run_clean(tmp_path, shapes_path):
    run(PROGRAM, "bindgen", SHAPES, "-o", tmp_path / "shapes.hpp")
    run(
        "c++",
        "-std=c++20",
        *STRICT,
        "-fsanitize=address",
        f"-I{tmp_path}",
        SOURCES / "shapes.cc",
        "-o",
        tmp_path / "program",
    )
    run(tmp_path / "program", shapes_path)


def test_bindings_of_every_manifest_compile_together_without_warnings(tmp_path):
    hostile = json.loads(
        SHAPES.read_text().replace("weighted", r"*/ #error \"\n\\").replace("secret", "Context")
    )
    for name in ["class", "1st", "session", "a'", "a", "NULL", "", "é\u202e", "*/\n#error\n/*", "??/"]:
        hostile["entry_points"][name] = hostile["entry_points"]["wrap"] | {"doc": name + "\\\nb"}
    manifests = {
        path.stem: Manifest.read(path)
        for path in [*SAMPLES, folder_of("values") / "values.json", folder_of("data") / "data.json"]
    }
    manifests["int"] = Manifest.parse(json.dumps(hostile))
    for name, manifest in manifests.items():
        (tmp_path / f"{name}.hpp").write_text(manifest.cpp_bindings(name))
    (tmp_path / "all.cpp").write_text("".join(f'#include "{name}.hpp"\n' for name in manifests))
    run("clang++-22", "-std=c++20", *STRICT, "-fsyntax-only", tmp_path / "all.cpp")
