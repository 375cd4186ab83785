"""Against what rocRoller itself wrote, typed and evaluated. The samples live outside the project."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import nybble as ny

rr = ny.rocroller
SAMPLES = Path(__file__).parents[3] / "shared/samples/rocroller"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="rocRoller's samples are not here")


def records(*names):
    return [json.loads(line) for name in names for line in (SAMPLES / name).read_text().splitlines()]


def expressions():
    for record in records("expressions.jsonl", "kernel-expressions.jsonl"):
        if "writeError" not in record:
            text = record.get("yaml") or bytes.fromhex(record["yamlHex"])
            yield record, rr.loads(text, record.get("f8Mode", "ocp"))


def test_result_types():
    for record, expression in expressions():
        expected = record.get("resultType")
        if expected is None:
            assert expression.result_type().data_type == record["value"]["dataType"], record["id"]
        elif "error" in expected:
            with pytest.raises(ny.CompileError):
                expression.result_type()
        else:
            assert expression.result_type() == tuple(expected.values()), record["id"]


def test_values_on_both_engines():
    count = 0
    for record, expression in expressions():
        if "bits" not in record["value"]:
            continue
        count += 1
        block = bytes.fromhex(record.get("argBytes", ""))
        value = expression.evaluate(block)
        assert isinstance(value, np.generic), record["id"]
        digits = record["value"]["bits"][2:]
        assert value.tobytes() == bytes.fromhex(digits)[::-1], record["id"]
        if not record["value"]["dataType"].endswith("*"):
            assert rr.literal(value).result_type().data_type == record["value"]["dataType"], record["id"]
        if expression.inputs:
            arrays = [np.full(37, leaf.evaluate(block)) for leaf in expression.inputs.values()]
            assert expression.compile()(*arrays).tobytes() == value.tobytes() * 37, record["id"]
    assert count == 130  # All but the pointer literal.


def test_what_has_no_value_is_an_error_or_is_beyond_the_host_evaluator():
    beyond = {
        "add-bool-bool": True,
        "add-half-half": 3,
        "add-bfloat16-bfloat16": 2,
        "bitfield-extract": 0xDE,
        "convert-fp4": 1.5,
        "convert-fp8x4": [1.5] * 4,
        "magic-multiple-u1": 0,
        "mulhi-int32-uint32": 6,
    }
    for record, expression in expressions():
        if record["id"] in beyond:
            assert np.asarray(expression.evaluate(), float).tolist() == beyond[record["id"]], record["id"]
        elif record["id"].startswith("srconvert"):
            assert float(expression.evaluate()) in (1.25, 1.375, 1.5)
        elif "bits" not in record["value"] and record["id"] != "conditional-eager":
            with pytest.raises(ny.Error):
                expression.evaluate()


def test_writing_matches_rocroller_wherever_it_can_read_itself():
    for record, expression in expressions():
        text = expression.dumps()
        assert rr.loads(text, expression.f8_mode) == expression, record["id"]
        if record["reread"] in ("same", "error:write-only"):
            assert record["yaml"] in (text, text.splitlines()[1]), record["id"]
        if "narrowLiteralBits" in record:
            literals = [each.attributes for each in expression.walk() if each.tag == "LiteralValue"]
            assert [hex(each["bits"]) for each in literals] == record["narrowLiteralBits"], record["id"]


def test_every_narrow_literal_reads_back_to_its_code():
    for record in records("narrow-literals.jsonl"):
        name = record["dataType"].encode()
        texts = [each.encode() for each in record.get("emitted", [])]
        texts = texts or list(map(bytes.fromhex, record["emittedHex"]))
        for code, text in enumerate(texts):
            line = b"---\n{type: LiteralValue.%s, dataType: %s, value: %s}\n...\n" % (name, name, text)
            literal = rr.loads(line, record.get("f8Mode", "ocp"))
            # Three NaNs of each sign share one text in OCP's BF8.
            assert literal.attributes["bits"] == max(i for i, each in enumerate(texts) if each == text)
            value, expected = float(literal.evaluate()), float(record["value"][code])
            assert value == expected or (math.isnan(value) and math.isnan(expected))


def test_a_published_kernel():
    (kernel,) = rr.load(SAMPLES / "kernel-metadata-fp4-gemm.yaml")
    assert kernel.workgroup_size == [128, 1, 1] and len(kernel.arguments) == 17
    assert str(kernel.workitem_count[0]) == "Int32((Tensor_0_size_0 + 32u - 1u) >> 5u) * 128u"
    assert kernel.workitem_count[1].evaluate(values={"Tensor_2_size_1": 777}) == 49
    assert kernel.workitem_count[2] == rr.null
    (command,) = rr.load(SAMPLES / "command-fp8-fp4-gemm.yaml")
    assert command.command_arguments[0] == rr.command_argument("Tensor_0_pointer", "FP8*", 0, "read_write")
