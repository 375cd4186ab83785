"""The benchmark's kernels give its reference answers, and its judge refuses wrong ones. Nothing is timed."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import page, results, worker
from bench.compare import Judge, Race
from bench.libraries import with_nybble_built, with_nybble_cpp
from bench.libraries.with_nybble import LIBRARY
from bench.report import Report
from bench.sections import interfaces
from bench.workloads import WORKLOADS, Case

CASE = Case((32, 128), batch=4)
TINY = Case((1,))
# A scalar result, a sliced bf16 input, and several results that feed another kernel.
AWKWARD_ROWS = ["per_tensor_int8", "sliced_head_norm", "chain_int4"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_nybble_gives_the_reference_answer(name):
    workload, case = (
        WORKLOADS[name],
        Case((2,)) if name == "add" or WORKLOADS[name].family == "wide" else CASE,
    )
    judge = Judge(workload, case)
    for variant in LIBRARY.implementations(name).values():
        result = LIBRARY.bind(variant, workload.inputs(case))()
        assert judge.find_fault(worker.sample(LIBRARY.split(result)), is_peer=False) is None


@pytest.mark.parametrize("is_peer", [False, True])
@pytest.mark.parametrize("name", ["f32_to_mxfp4", "f32_to_mxfp8", "f32_to_nvfp4"])
def test_the_judge_refuses_wrong_codes_and_scales(name, is_peer):
    judge = Judge(WORKLOADS[name], CASE)
    codes, scale = judge.expected
    assert judge.find_fault([codes, scale], is_peer) is None
    for wrong in ([codes & 0xFE, scale], [codes, scale.view(np.uint8) + 1]):
        assert "relative error" in judge.find_fault(wrong, is_peer)
    assert "shapes" in judge.find_fault([codes[:, 1:], scale], is_peer)


def test_a_sample_of_few_long_rows_is_small_and_has_their_ends():
    rows = np.arange(3_000_000).reshape(3, -1)
    (found,) = worker.sample(rows)
    assert found.shape == (3, worker.SAMPLED_PLACES)
    np.testing.assert_array_equal(found[:, [0, -1]], rows[:, [0, -1]])


@pytest.mark.parametrize("name", AWKWARD_ROWS)
def test_cpp_a_built_library_and_the_command_give_the_reference_answer(name, tmp_path, monkeypatch):
    workload = WORKLOADS[name]
    for variable, value in with_nybble_built.build([name], tmp_path).items():
        monkeypatch.setenv(variable, value)
    for library in with_nybble_cpp.LIBRARY, with_nybble_built.LIBRARY:
        (variant,) = library.implementations(name).values()
        call = library.bind(variant, workload.inputs(TINY))
        call.repeat(2)
        assert Judge(workload, TINY).find_fault(worker.sample(call()), is_peer=False) is None
    report = Report(Race({}, 1, 0), [workload], io.StringIO())
    assert interfaces.on_files(report, workload, TINY).keys() == {interfaces.COMMAND, interfaces.SCRIPT}


def test_the_page_is_made_of_results_that_were_saved_one_at_a_time(tmp_path):
    path = tmp_path / "results.json"
    for size, row, lead in [
        ("small", "softmax", 9),
        ("small", "softmax", 2),
        ("small", "axpy", 8),
        ("large", "softmax", 3),
        ("wide", "adam", 0.5),
    ]:
        results.record(path, size, row, results.Result("4x4", 1e-5, "jax", lead * 1e-5))
    saved = results.load(path)
    assert list(page.table(saved))[2:] == [
        ["**Casts, quantisers and products: geometric mean**", "", "", "**4.00x**", "", "", "**3.00x**"],
        ["`softmax`", "10 µs", "jax", "2.00x", "10 µs", "jax", "3.00x"],
        ["`axpy`", "10 µs", "jax", "8.00x", "", "", ""],
        ["**Kernels from model code: geometric mean**", "", "", "", "", "", "**0.50x**"],
        ["`adam`", "", "", "", "10 µs", "jax", "0.50x"],
    ]
    page.plot(saved, tmp_path / "plot.svg")
    assert {"softmax", "axpy", "adam", "1x"} <= set(
        ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    )
