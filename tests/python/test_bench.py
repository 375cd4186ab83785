"""The benchmark's kernels give its reference answers, and its judge refuses wrong ones. Nothing is timed."""

import numpy as np
import pytest

from bench import worker
from bench.compare import Judge
from bench.libraries.with_nybble import LIBRARY
from bench.workloads import WORKLOADS, Case

CASE = Case((32, 128), batch=4)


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
