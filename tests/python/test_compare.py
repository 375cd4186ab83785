"""`inspect` and `compare` on checkpoints with planted faults."""

import itertools
import json
from html.parser import HTMLParser

import numpy as np
import pytest

from checkpoint_files import E4M3, Q, edit, gaussian, nibbles, nybble, packed, read, write, write_llama
from nybble.checkpoint import compare, convert, inspect

WEIGHT = gaussian(256, 256)


@pytest.fixture
def plain(tmp_path):
    return write(tmp_path / "plain.safetensors", {Q: WEIGHT})


def planted(plain, format, suffix, change, layout=None):
    convert(plain, plain.parent / "bad", format, layout)
    return edit(
        plain.parent / "bad", lambda tensors: tensors.update({Q + suffix: change(tensors[Q + suffix])})
    )


def in_gguf_order(block):
    return lambda data: packed(
        nibbles(data).reshape(len(data), -1, 2, block // 2).swapaxes(2, 3).reshape(len(data), -1)
    )


def swizzled(scales):
    rows, columns = scales.shape
    tiles = np.zeros(-(-rows // 128) * -(-columns // 4) * 512, scales.dtype)
    r, c = np.indices(scales.shape)
    tiles[512 * (r // 128 * -(-columns // 4) + c // 4) + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4] = scales
    return tiles


FAULTS = [
    ("mxfp4", "_packed", lambda data: data << 4 | data >> 4, "swapped nibbles"),
    ("nvfp4", "_packed", lambda data: data << 4 | data >> 4, "swapped nibbles"),
    ("mxfp4", "_packed", in_gguf_order(32), "GGUF order"),
    ("nvfp4", "_packed", in_gguf_order(16), "GGUF order"),
    ("mxfp4", "_scale", lambda scales: swizzled(scales).reshape(scales.shape), "swizzled scales"),
    ("nvfp4", "_scale", lambda scales: swizzled(scales).reshape(scales.shape), "swizzled scales"),
    ("mxfp8", "_scale", swizzled, "swizzled scales"),
    ("nvfp4", "_global_scale", np.reciprocal, "an inverted tensor scale"),
    ("fp8_128x128", "_scale", np.reciprocal, "inverted scales"),
    ("int4_g32", "_packed", lambda words: (words.view(np.uint8) ^ 0x88).view(np.int32), "offset integers"),
]


@pytest.mark.parametrize(("format", "suffix", "change", "cause"), FAULTS)
def test_each_planted_fault_is_named(plain, tmp_path, format, suffix, change, cause):
    bad, good = planted(plain, format, suffix, change), tmp_path / "good"
    convert(plain, good, format)
    for a, b, side in (plain, bad, "B"), (bad, plain, "A"), (good, bad, "B"):
        report = compare(a, b)
        assert not report.passed
        assert report.tensors[0].cause.startswith(cause) and f" in {side}" in report.tensors[0].cause
    report = compare(plain, good)
    assert report.passed and not report.tensors[0].cause


def test_a_constant_factor_and_unrelated_values(plain, tmp_path):
    assert (
        "B is 2 times A"
        in compare(plain, planted(plain, "mxfp8", "_scale", lambda s: s + 1)).tensors[0].cause
    )
    convert(
        write(tmp_path / "other.safetensors", {Q: gaussian(256, 256, seed=1)}), tmp_path / "other", "nvfp4"
    )
    (tensor,) = compare(plain, tmp_path / "other").tensors
    assert not tensor.passed and not tensor.cause and tensor.deviation.snr == pytest.approx(-3, abs=0.1)


@pytest.mark.parametrize("format", ["mxfp4", "mxfp8"])
def test_the_scale_rule_is_named(plain, tmp_path, format):
    rules = {mode: mode for mode in ("floor", "rceil", "ceil")}
    rules |= {"fit": "fit or even"} if format == "mxfp4" else {"fit": "fit", "even": "even"}
    for mode, rule in rules.items():
        convert(plain, tmp_path / mode, format, scaling_mode=mode)
        assert compare(plain, tmp_path / mode).tensors[0].scale_rule == f"B follows {rule}"
    for a, b in itertools.permutations(rules, 2):
        assert (
            compare(tmp_path / a, tmp_path / b).tensors[0].scale_rule
            == f"A follows {rules[a]}, and B {rules[b]}"
        )


def test_the_threshold_sets_the_exit_status(tmp_path):
    llama = write_llama(tmp_path / "llama")
    convert(llama, tmp_path / "out", "mxfp4")
    assert "They agree: 10 tensors at 12 dB or better, 3 of them exact" in nybble(
        "compare", llama, tmp_path / "out"
    )
    report = json.loads(nybble("compare", llama, tmp_path / "out", "--threshold", 25, "--json", status=1))
    assert sum(not tensor["passed"] for tensor in report["tensors"]) == 7
    codes = np.concatenate(
        [nibbles(each) for name, each in read(tmp_path / "out").items() if "_packed" in name]
    )
    (use,) = report["code_use"]
    assert dict(zip(use["values"], use["counts"], strict=True))[-6] == (codes == 15).sum()
    assert sum(use["counts"]) == codes.size


def test_what_cannot_be_compared_fails(tmp_path):
    nan, tiny = np.float32([[np.nan, np.inf, 1]]), np.float32([[1e-30, 2e-30]])
    a = {"both": nan, "one": nan, "shape": tiny, "tiny": tiny, "only": tiny, "zero": 0 * tiny}
    b = {
        "both": nan,
        "one": np.float32([[0, np.inf, 1]]),
        "shape": tiny.T,
        "tiny": np.float32([[1.1e-30, 1.8e-30]]),
        "zero": 0 * tiny,
    }
    report = compare(write(tmp_path / "a.safetensors", a), write(tmp_path / "b.safetensors", b))
    found = {tensor.name: tensor for tensor in report.tensors}
    assert {name for name in found if found[name].passed} == {"both", "tiny", "zero"}
    assert found["tiny"].deviation.snr == pytest.approx(20, abs=1e-3)
    for name, cause in ("one", "NaN"), ("shape", "[1, 2] and [2, 1]"), ("only", "missing from B"):
        assert cause in found[name].cause
    assert json.loads(report.json())["deviation"] == {"snr": "-inf", "worst": "inf"}
    assert "nan" not in report.html()


def with_first(value, count=1):
    def change(tensor):
        tensor.view(np.uint8).reshape(-1)[:count] = value
        return tensor

    return change


@pytest.mark.parametrize(
    ("format", "suffix", "change", "finding"),
    [
        ("mxfp4", "_scale", with_first(0xFF, 3), "3 of 2048 scales are NaN"),
        ("nvfp4", "_scale", with_first(0x7F), "1 of 4096 scales are NaN"),
        ("nvfp4", "_scale", with_first(0xB0), "1 of 4096 scales are negative"),
        ("mxfp8", "", with_first(0x7F, 2), "2 elements are NaN"),
        ("mxfp4", "_packed", with_first(0xF7, 32), "2 of 2048 blocks are saturated"),
        (
            "fp8_row",
            "",
            lambda t: np.clip(t.astype(np.float32) * 4, -448, 448).astype(E4M3),
            "blocks are saturated",
        ),
        ("nvfp4", "_global_scale", np.reciprocal, "the tensor scale may be inverted"),
        ("nvfp4", "_global_scale", lambda scale: scale * np.nan, "the tensor scale is NaN"),
        ("mxfp4", "_scale", swizzled, "the size of swizzled scales"),
        ("fp8_row", "_scale", lambda scales: scales[1:], "where fp8_row needs [256, 1]"),
    ],
)
def test_inspect_finds(plain, format, suffix, change, finding):
    (found,) = inspect(planted(plain, format, suffix, change)).tensors[0].findings
    assert finding in found


@pytest.mark.parametrize(
    ("format", "suffix"), [("nvfp4", "_scale"), ("nvfp4", "_global_scale"), ("fp8_row", "_scale")]
)
def test_inspect_finds_a_missing_scale(plain, tmp_path, format, suffix):
    convert(plain, tmp_path / "out", format)
    edit(tmp_path / "out", lambda tensors: tensors.pop(Q + suffix))
    assert f'there is no tensor "{Q}{suffix}"' in nybble("inspect", tmp_path / "out")


def test_inspect_of_a_sound_checkpoint(plain, tmp_path):
    convert(plain, tmp_path / "out", "mxfp4")
    assert "Nothing looks wrong" in nybble("inspect", tmp_path / "out")
    report = json.loads(nybble("inspect", tmp_path / "out", "--json"))
    assert (report["layout"], report["weights"], report["bits_per_weight"]) == (
        "compressed-tensors",
        65536,
        4.25,
    )
    assert report["tensors"] == [
        {
            "name": Q,
            "format": "mxfp4",
            "shape": [256, 256],
            "bytes": 34816,
            "bits_per_weight": 4.25,
            "findings": [],
        }
    ]


def test_names_stay_text(tmp_path):
    name = "</title><script>alert(1)</script>\x1b[2J\n\u202e{}.weight"
    source = write(tmp_path / "<i>.safetensors", {name: WEIGHT, name + "_x": WEIGHT})
    output = nybble("convert", source, tmp_path / "out", "--to", "mxfp4") + nybble(
        "inspect", tmp_path / "out"
    )
    output += nybble("compare", source, tmp_path / "out", "--html", tmp_path / "report.html")
    assert all(line.isprintable() for line in output.split("\n")) and "\\x1b[2J\\n" in output
    assert json.loads(nybble("inspect", source, "--json"))["tensors"][0]["name"] == name

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert {"svg", "circle", "rect"} <= tags and not {"script", "i", "src", "href", "link"} & tags
    assert any(text.startswith("</title><script>alert(1)</script>") for text in texts)


def test_numpys_files_are_checkpoints_of_one_tensor(plain, tmp_path):
    a, b, codes = (tmp_path / f"{name}.npy" for name in ("a", "b", "codes"))
    values = WEIGHT.astype(np.float32)
    np.save(a, values)
    np.save(b, np.asfortranarray(values * 1.125).astype(">f8"))
    np.save(codes, values.astype(E4M3))
    assert [(each.format, each.shape) for each in inspect(b).tensors] == [("f64", (256, 256))]
    assert "18.1 dB" in nybble("compare", a, b, "--threshold", "18")
    assert compare(a, plain).deviation.worst == 0 and compare(plain, a).tensors[0].name == Q
    assert "codes.npy:float8_e4m3fn" in nybble("inspect", codes, status=1)
    assert compare(a, f"{codes}:float8_e4m3fn").deviation.worst == abs(values - values.astype(E4M3)).max()
    for array in np.float32(np.nan), np.zeros((0, 3), np.int8), np.ones(3, bool), np.ones((2, 2), complex):
        np.save(a, array)
        assert inspect(a).weights == array.size and compare(a, a).passed
