"""Converting, loading and saving checkpoints. Each layout is decoded here as its producer does it."""

import json
import pickle
import resource
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nybble as ny
from checkpoint_files import (
    ATTENTION,
    BF16,
    E2M1,
    E4M3,
    LINEAR,
    MLP,
    Q,
    config_of,
    edit,
    gaussian,
    llama_tensors,
    nibbles,
    nybble,
    powers,
    read,
    scaled,
    write,
    write_llama,
)
from nybble.checkpoint import compare, convert, inspect, load, save

TENSORS = llama_tensors()


@pytest.fixture
def llama(tmp_path):
    return write_llama(tmp_path / "llama")


def fp4(tensor):
    return E2M1[nibbles(tensor)]


DECODERS = {
    ("compressed-tensors", "nvfp4"): lambda t: scaled(fp4(t("_packed")), t("_scale")) / t("_global_scale"),
    ("compressed-tensors", "mxfp4"): lambda t: scaled(fp4(t("_packed")), powers(t("_scale"))),
    ("compressed-tensors", "mxfp8"): lambda t: scaled(t(""), powers(t("_scale"))),
    ("compressed-tensors", "fp8_row"): lambda t: scaled(t(""), t("_scale")),
    ("compressed-tensors", "fp8_1x128"): lambda t: scaled(t(""), t("_scale")),
    ("compressed-tensors", "fp8_128x128"): lambda t: scaled(t(""), t("_scale"), 128),
    ("compressed-tensors", "int4_g32"): lambda t: scaled(
        nibbles(t("_packed").view(np.uint8)).astype(int) - 8, t("_scale")
    ),
    ("modelopt", "nvfp4"): lambda t: scaled(fp4(t("")), t("_scale")) * t("_scale_2"),
    ("modelopt", "mxfp8"): lambda t: scaled(t(""), powers(t("_scale"))),
    ("modelopt", "fp8_row"): lambda t: scaled(t(""), t("_scale")[:, None]),
    ("modelopt", "fp8_128x128"): lambda t: scaled(t(""), t("_scale")[:, 0, :, 0], 128),
    ("gpt-oss", "mxfp4"): lambda t: scaled(fp4(t("_blocks")).reshape(128, 256), powers(t("_scales"))),
    ("deepseek", "fp8_128x128"): lambda t: scaled(t(""), t("_scale_inv"), 128),
}


@pytest.mark.parametrize(("layout", "format"), DECODERS)
def test_each_layout_holds_the_quantisers_values(llama, tmp_path, layout, format):
    report = convert(llama, tmp_path / "out", format, layout)
    stored, name = read(tmp_path / "out"), ATTENTION[3]
    expected = ny.fake_quantize(TENSORS[name], format, dtype=ny.f32)
    assert_allclose(DECODERS[layout, format](lambda suffix: stored[name + suffix]), expected, rtol=3e-7)
    error = expected.astype(float) - TENSORS[name].astype(float)
    found = next(each.deviation for each in report.converted if each.name == name)
    assert found.snr == pytest.approx(
        10 * np.log10((TENSORS[name].astype(float) ** 2).sum() / (error**2).sum())
    )
    assert found.worst == pytest.approx(abs(error).max())

    index = json.loads((tmp_path / "out/model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == stored.keys()
    assert index["metadata"]["total_size"] == sum(each.nbytes for each in stored.values())
    # Its tensors alone tell the layout too.
    for with_config in True, False:
        loaded = load(tmp_path / "out")
        assert loaded.keys() == TENSORS.keys()
        assert_allclose(ny.dequantize(loaded[name]), expected, rtol=3e-7)
        if with_config:
            assert (inspect(tmp_path / "out").layout, loaded[name].format) == (layout, format)
            for file in (tmp_path / "out").glob("*config.json"):
                file.unlink()


OWN = ny.block_format(ny.float_format(2, 2, specials="none"), ny.bf16, (3, 7), tensor_scale=True)


@pytest.mark.parametrize("format", ["mxfp6_e2m3", "mxint8", "mxfp8_e5m2", OWN])
def test_other_formats_go_to_a_versioned_layout(tmp_path, format):
    weight = gaussian(50, 45)
    report = convert(write(tmp_path / "in.safetensors", {Q: weight}), tmp_path / "out.safetensors", format)
    assert report.layout == "nybble" and "nybble's own layout, version 1" in str(report)
    convert(tmp_path / "out.safetensors", tmp_path / "back", ny.f32)
    assert_array_equal(read(tmp_path / "back")[Q], ny.fake_quantize(weight, format, dtype=ny.f32))
    data = (tmp_path / "out.safetensors").read_bytes()
    (tmp_path / "later.safetensors").write_bytes(data.replace(b'version\\":1', b'version\\":2'))
    with pytest.raises(ny.FileError, match="version 2 of nybble's layout"):
        inspect(tmp_path / "later.safetensors")


@pytest.mark.parametrize("format", ["nvfp4", "fp8_128x128", "float8_e4m3fn:f32:allxall"])
def test_a_tensor_of_several_slabs(tmp_path, format):
    weight = gaussian(4300, 1024)
    weight[-1, 0] = 1
    convert(write(tmp_path / "in.safetensors", {Q: weight}), tmp_path / "out", format)
    found = load(tmp_path / "out")[Q]
    expected = ny.quantize(weight, found.format)
    assert_array_equal(found.qdata, expected.qdata)
    assert found.scale.tobytes() == expected.scale.tobytes()


def test_by_default_only_linear_weights_and_it_says_what_it_left(llama, tmp_path):
    (llama / "pytorch_model.bin").write_text("the same weights")
    (llama / "pooling").mkdir()
    (llama / "pooling/settings.json").symlink_to(llama / "tokenizer.json")
    output = nybble("convert", llama, tmp_path / "out", "--to", "mxfp4")
    for said in (
        "Converted 7 tensors",
        "(an embedding): model.embed_tokens",
        "tied to the embedding): lm_head",
    ):
        assert said in output
    assert "pytorch_model.bin" in output and "Against the source: SNR 1" in output
    assert (tmp_path / "out/pooling/settings.json").read_text() == (
        tmp_path / "out/tokenizer.json"
    ).read_text()
    assert_array_equal(read(tmp_path / "out")["lm_head.weight"], TENSORS["lm_head.weight"])
    config = config_of(tmp_path / "out")
    assert config["model_type"] == "llama" and config["quantization_config"]["ignore"] == ["lm_head"]

    convert(tmp_path / "out", tmp_path / "back", "f32")
    assert config_of(tmp_path / "back") == config_of(llama) | {"torch_dtype": "float32"}
    assert {each.dtype for each in read(tmp_path / "back").values()} == {np.dtype(np.float32)}


def test_routers_conv1d_and_ragged_rows_are_left(tmp_path):
    names = ["h.0.attn.c_attn.weight", "h.0.mlp.gate.weight", "wte.weight", "h.0.fc.weight"]
    write(tmp_path / "in/model.safetensors", {name: gaussian(8, 64) for name in names} | {Q: gaussian(8, 40)})
    (tmp_path / "in/config.json").write_text('{"model_type": "gpt2"}')
    report = convert(tmp_path / "in", tmp_path / "out", "mxfp4")
    assert [each.name for each in report.converted] == ["h.0.fc.weight"]
    for left, word in zip(report.left, ["Conv1D", "router", "whole blocks of 32", "embedding"], strict=True):
        assert word in left.reason
    with pytest.raises(ny.Error, match="no tensor would be quantised"):
        convert(tmp_path / "in", tmp_path / "none", "mxfp4", exclude="fc")


def test_patterns(llama, tmp_path):
    report = convert(llama, tmp_path / "out", "fp8_row", include=["mlp", "*embed*"], exclude="*.down_proj")
    assert {each.name for each in report.converted} == {*MLP[:2], "model.embed_tokens.weight"}
    config = config_of(tmp_path / "out")["quantization_config"]
    assert config["config_groups"]["group_0"]["targets"] == ["Linear", "model.embed_tokens"]
    assert set(config["ignore"]) == {name[:-7] for name in [*ATTENTION, MLP[2], "lm_head.weight"]}
    with pytest.raises(ny.Error, match='"mpl" includes no tensor'):
        convert(llama, tmp_path / "other", "fp8_row", include="mpl")


def test_fused_projections_share_a_tensor_scale_across_shards(llama, tmp_path):
    convert(llama, tmp_path / "out", "nvfp4", "modelopt")
    stored = read(tmp_path / "out")
    for group in ATTENTION[:3], ATTENTION[3:], MLP[:2], MLP[2:]:
        amax = np.float32(max(abs(TENSORS[name]).max() for name in group))
        assert {float(stored[name + "_scale_2"]) for name in group} == {float(amax / np.float32(6 * 448))}


def test_a_change_of_layout_keeps_the_bytes_and_the_activations_scales(llama, tmp_path):
    convert(llama, tmp_path / "one.safetensors", "nvfp4", "modelopt")
    before = read(tmp_path / "one.safetensors") | {
        name[:-6] + "input_scale": np.float32(0.25) for name in LINEAR
    }
    report = convert(write(tmp_path / "calibrated.safetensors", before), tmp_path / "out", "nvfp4")
    after = read(tmp_path / "out")
    assert_array_equal(after[Q + "_packed"], before[Q])
    assert after[Q[:-6] + "input_global_scale"].tolist() == [4] and report.deviation.worst == 0
    assert config_of(tmp_path / "out")["quantization_config"]["config_groups"]["group_0"]["input_activations"]
    assert "Dropped 7 scales" in str(convert(tmp_path / "out", tmp_path / "plain", "bf16"))
    assert read(tmp_path / "plain").keys() == TENSORS.keys()


@pytest.mark.parametrize(
    ("name", "joint"), [("mlp.experts.gate_up_proj", "_"), ("block.0.mlp.mlp1_weight", ".")]
)
def test_the_experts_of_gpt_oss(tmp_path, name, joint):
    random = np.random.default_rng(0)
    blocks = random.integers(0, 256, (3, 10, 2, 16), np.uint8)
    scales = random.integers(120, 126, (3, 10, 2), np.uint8)
    tensors = {f"{name}{joint}blocks": blocks, f"{name}{joint}scales": scales, Q: gaussian(8, 64)}
    source = write(tmp_path / "in.safetensors", tensors)
    values = scaled(fp4(blocks).reshape(3, 10, 64), powers(scales))
    values = values.swapaxes(1, 2) if joint == "_" else values  # As transformers holds them.
    assert_array_equal(ny.dequantize(load(source)[name]), values)
    convert(source, tmp_path / "plain", "bf16")
    assert_array_equal(read(tmp_path / "plain")[name].astype(np.float32), values)

    assert convert(tmp_path / "plain", tmp_path / "again", "mxfp4").layout == "gpt-oss"
    assert read(tmp_path / "again").keys() == tensors.keys()
    assert compare(source, tmp_path / "again", threshold=np.inf).passed
    assert convert(source, tmp_path / "wide", "mxfp8").layout == "nybble"
    assert_array_equal(ny.dequantize(load(tmp_path / "wide")[name]), values)


def test_deepseeks_ragged_tiles_and_a_scale_in_another_shard(tmp_path):
    weight, scales = (gaussian(200, 300) * 1000).astype(E4M3), np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    write(tmp_path / "in/a.safetensors", {Q: weight, "gate.bias": np.ones(3, np.float32)})
    write(tmp_path / "in/b.safetensors", {Q + "_scale_inv": scales})
    convert(tmp_path / "in", tmp_path / "out", "bf16")
    stored = read(tmp_path / "out")
    assert_array_equal(stored[Q], scaled(weight, scales, 128, 128).astype(BF16))
    assert stored["gate.bias"].dtype == np.float32


def write_gguf(path, tensors, heads=2):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_head_count(heads)
    writer.add_token_list(["a", "b"])
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_reads_as_its_own_package_does(tmp_path):
    kinds, values = gguf.GGMLQuantizationType, gaussian(2, 6, 128).astype(np.float32)
    tensors = {
        f"{kind.name}.weight": (gguf.quantize(values, kind), kind)
        for kind in (kinds.F32, kinds.F16, kinds.BF16, kinds.Q8_0, kinds.MXFP4)
    }
    tensors["NVFP4.weight"] = np.random.default_rng(0).integers(0, 127, (2, 6, 72), np.uint8), kinds.NVFP4
    expected = {name: gguf.dequantize(*each) for name, each in tensors.items()}
    tensors["NVFP4.scale"] = np.float32([0.5, 4]), None
    expected["NVFP4.weight"] *= np.float32([0.5, 4])[:, None, None]
    convert(write_gguf(tmp_path / "in.gguf", tensors), tmp_path / "out", "f32")
    found = read(tmp_path / "out")
    assert found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name])

    data = (tmp_path / "in.gguf").read_bytes()
    for size in [*range(1, 600, 7), len(data) - 40]:
        (tmp_path / "cut.gguf").write_bytes(data[:size])
        with pytest.raises(ny.FileError, match="truncated"):
            inspect(tmp_path / "cut.gguf")
    other = write_gguf(tmp_path / "other.gguf", {"w": (gguf.quantize(values, kinds.Q4_0), kinds.Q4_0)})
    assert inspect(other).tensors[0].bits_per_weight == 4.5
    with pytest.raises(ny.FileError, match='"w": it is Q4_0'):
        convert(other, tmp_path / "refused", "f32")


def test_gguf_compares_with_the_model_that_it_came_from(tmp_path):
    weight = TENSORS[Q].astype(np.float32)
    interleaved = weight.reshape(2, 2, 32, 256).swapaxes(1, 2).reshape(128, 256)
    kind = gguf.GGMLQuantizationType.Q8_0
    made = write_gguf(tmp_path / "in.gguf", {"blk.0.attn_q.weight": (gguf.quantize(interleaved, kind), kind)})
    (tensor,) = compare(write(tmp_path / "in.safetensors", {Q: weight}), made).tensors
    assert tensor.name == Q and tensor.deviation.snr > 40


def test_save_and_load(tmp_path):
    values = {
        Q: ny.quantize(TENSORS[Q], "mxfp4"),
        "columns": ny.quantize(TENSORS[Q], "fp8_128x128", axis=0),
        "mask": np.array([[True, False]]),
        "step": np.array(7),
        "empty": np.zeros((0, 3), np.float32),
        "fp4": np.array([[1, -6]], ml_dtypes.float4_e2m1fn),
    }
    save(values, tmp_path / "out", shard_bytes=20_000)
    assert len(inspect(tmp_path / "out").files) == 3
    for name, found in load(tmp_path / "out").items():
        decode = ny.dequantize if isinstance(found, ny.Quantized) else np.asarray
        assert_array_equal(decode(found), decode(values.pop(name)), strict=True)
    assert not values
    save({Q: ny.quantize(TENSORS[Q], "nvfp4")}, tmp_path / "one.safetensors", "modelopt")
    assert read(tmp_path / "one.safetensors").keys() == {Q, Q + "_scale", Q + "_scale_2"}


def test_a_config_as_python_and_windows_write_it(llama, tmp_path):
    (llama / "config.json").write_bytes(
        b'\xef\xbb\xbf{\r\n"limit": [-Infinity, Infinity], "say": "NaN \\" ["}'
    )
    convert(llama, tmp_path / "out", "f32")
    assert config_of(tmp_path / "out") == {"limit": [-np.inf, np.inf], "say": 'NaN " ['}


def test_any_executor_gives_the_same_files(llama, tmp_path):
    seen = []
    here = convert(llama, tmp_path / "here", "nvfp4", progress=lambda *counts: seen.append(counts))
    assert seen == sorted(seen) and seen[-1][0] == seen[-1][1] > 0
    with ThreadPoolExecutor(2) as pool:
        there = convert(llama, tmp_path / "there", "nvfp4", executor=pool)
    assert there.deviation.snr == here.deviation.snr
    for file in (tmp_path / "here").iterdir():
        assert file.read_bytes() == (tmp_path / "there" / file.name).read_bytes()


def test_a_dask_cluster_takes_shards_kernels_and_quantized_values(llama, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", str(ny.__path__[0].rpartition("/")[0]))
    gain = np.float32(3)

    @ny.kernel
    def project(x, weights):
        return ny.quantize(ny.linear(x, weights) * gain, OWN)

    x, weights = gaussian(6, 256), ny.quantize(TENSORS[Q], "nvfp4")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(local_directory=tmp_path / "dask", **options) as client:
        convert(llama, tmp_path / "there", "nvfp4", executor=client.get_executor())
        result = client.submit(project, x, weights).result()
    assert_array_equal(ny.dequantize(result), ny.dequantize(project(x, weights)))
    convert(llama, tmp_path / "here", "nvfp4")
    assert compare(tmp_path / "here", tmp_path / "there", threshold=np.inf).passed


def test_kernels_and_modules_pickle():
    module = ny.compile("def twice(x):\n    return x + x")
    for kernel in pickle.loads(pickle.dumps(module)).twice, pickle.loads(pickle.dumps(module.twice)):
        assert kernel(np.arange(3)).tolist() == [0, 2, 4]
    assert pickle.loads(pickle.dumps(ny.sum))(np.arange(3)) == 3


# Bad input

SHARD = "model-00002-of-00002.safetensors"


def replace_in(file, old, new):
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))


def with_offsets(folder, first, second):
    entries = {
        name: {"dtype": "U8", "shape": [4], "data_offsets": at} for name, at in [("a", first), ("b", second)]
    }
    text = json.dumps(entries).encode()
    (folder / SHARD).write_bytes(struct.pack("<Q", len(text)) + text + bytes(8))


def with_shard_named(folder, name):
    shutil.copy(folder / SHARD, folder.parent / "outside.safetensors")
    replace_in(folder / "model.safetensors.index.json", SHARD.encode(), name.encode())


DAMAGE = {
    "truncated": lambda folder: (folder / SHARD).write_bytes((folder / SHARD).read_bytes()[:-100]),
    '"b" overlaps tensor "a"': lambda folder: with_offsets(folder, [0, 4], [2, 6]),
    '"b" needs "data_offsets"': lambda folder: with_offsets(folder, [0, 4], [2**64 - 2, 2**64 + 2]),
    f'"{SHARD}" is missing': lambda folder: (folder / SHARD).unlink(),
    '"../outside.safetensors" leaves': lambda folder: with_shard_named(folder, "../outside.safetensors"),
    "leaves the folder": lambda folder: with_shard_named(folder, str(folder.parent / "outside.safetensors")),
    "which the index lists": lambda folder: write(folder / SHARD, {"other": gaussian(2)}),
    "Git LFS pointer": lambda folder: (folder / SHARD).write_text("version 1 of a pointer\n"),
    'unknown layout: its quant_method is "gptq"': lambda folder: (folder / "config.json").write_text(
        '{"quantization_config": {"quant_method": "gptq"}}'
    ),
    "config.json: it is not JSON": lambda folder: (folder / "config.json").write_text("{"),
    "nests more than": lambda folder: (folder / "config.json").write_text(
        '{"a":' + "[" * 10**5 + "]" * 10**5 + "}"
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_checkpoint_is_refused_before_anything_is_written(llama, tmp_path, message):
    DAMAGE[message](llama)
    before = set(tmp_path.iterdir())
    assert message in nybble("convert", llama, tmp_path / "new/out", "--to", "mxfp4", status=1)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--to", "mxfp4", "--layout", "deepseek"],
            "layouts for mxfp4 are: compressed-tensors, gpt-oss, nybble",
        ),
        (["--to", "bf16", "--layout", "modelopt"], "layouts for bf16 are: plain"),
        (["--to", "mxfp4", "--layout", "awq"], 'unknown layout "awq"'),
        (["--to", "fp4"], '"fp4" is not a format'),
        (["--to", "u4:f16:32"], "cannot be an element"),
        (["--to", "nvfp4", "--scaling-mode", "floor"], "no power-of-two scales"),
    ],
)
def test_a_bad_request_names_what_works(llama, tmp_path, options, message):
    assert message in nybble("convert", llama, tmp_path / "out", *options, status=1)
    assert list(tmp_path.iterdir()) == [llama]


@pytest.mark.parametrize(("part", "message"), [("_scale", "missing scales"), ("_zero_point", "zero points")])
def test_a_weight_that_cannot_be_decoded_is_refused(tmp_path, part, message):
    save({Q: ny.quantize(TENSORS[Q], "int4_g32")}, tmp_path / "in")
    edit(tmp_path / "in", lambda t: t.pop(Q + part) if Q + part in t else t.update({Q + part: np.int32([1])}))
    with pytest.raises(ny.FileError, match=message):
        convert(tmp_path / "in", tmp_path / "out", "bf16")


def test_the_source_and_an_existing_destination_are_kept(llama, tmp_path):
    (tmp_path / "link").symlink_to(llama)
    for destination in llama, llama / "inner", llama / SHARD, tmp_path, tmp_path / "link":
        with pytest.raises(ny.FileError, match="the source is never changed"):
            convert(llama, destination, "mxfp4", force=True)
    kept = write(tmp_path / "out/model-old.safetensors", {})
    assert "use --force" in nybble("convert", llama, kept.parent, "--to", "mxfp4", status=1)
    assert kept.exists()
    nybble("convert", llama, kept.parent, "--to", "mxfp4", "--force")
    assert not kept.exists() and compare(llama, kept.parent).passed


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_force_keeps_all_that_is_no_part_of_the_old_checkpoint(llama, tmp_path):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    save({"a": TENSORS[Q], "b": ny.quantize(TENSORS[Q], "nvfp4")}, out, "modelopt", shard_bytes=1)
    theirs = {"notes.txt": b"1", "adapter.safetensors": b"2", ".git/HEAD": b"3", "docs/mine.md": b"4"}
    for path, data in [*((out / name, data) for name, data in theirs.items()), (llama / "docs/a.md", b"5")]:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    convert(llama, fresh, "mxfp4")
    for _ in range(2):
        report = convert(llama, out, "mxfp4", force=True)
        assert files_of(out) == files_of(fresh) | theirs
        assert report.notes[-1].endswith(": .git, adapter.safetensors, notes.txt.")
    assert set(tmp_path.iterdir()) == {llama, out, fresh}


def test_force_knows_old_weights_by_the_new_name_or_by_the_index(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    save({Q: TENSORS[Q]}, source / "weights.safetensors")
    for format in "mxfp4", "mxfp8":
        convert(source, out, format, force=True)
    assert load(out)[Q].format == "mxfp8"
    (out / "weights.safetensors").rename(out / "part.safetensors")
    (out / "big.gguf").write_text("mine")
    index = {"weight_map": {"a": "part.safetensors", "b": "big.gguf"}}
    (out / "part.safetensors.index.json").write_text(json.dumps(index))
    convert(source, out, "mxfp4", force=True)
    assert files_of(out).keys() == {"big.gguf", "config.json", "weights.safetensors"}


@pytest.mark.parametrize(
    ("names", "destination"),
    [
        (["out/notes.txt", "out/config.json"], "out"),
        (["out/llama-70b.gguf", "out/config.json"], "out"),
        (["out/model.gguf"], "out"),
        (["out/lora_adapter.safetensors", "out/config.json"], "out"),
        (["out/one.safetensors", "out/another.safetensors"], "out"),
        (["out/model.safetensors", "out/config.json/notes.txt"], "out"),
        (["notes.txt"], "notes.txt"),
        (["out.safetensors/notes.txt"], "out.safetensors"),
    ],
)
def test_force_replaces_nothing_but_a_checkpoint(llama, tmp_path, names, destination):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = files_of(tmp_path)
    with pytest.raises(ny.FileError, match=r"replaces only a checkpoint|in the way"):
        convert(llama, tmp_path / destination, "mxfp4", force=True)
    assert files_of(tmp_path) == before


def test_a_full_disk_or_an_interruption_leaves_what_was_there(llama, tmp_path):
    kept = write(tmp_path / "out/model-old.safetensors", {})

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    def interrupt(done, total):
        assert kept.exists() and not list(tmp_path.glob("*/config.json"))[1:]  # All that a kill would leave.
        if done == total:
            raise KeyboardInterrupt

    assert "cannot write" in nybble(
        "convert", llama, kept.parent, "--to", "f32", "--force", status=1, preexec_fn=fill_disk
    )
    with pytest.raises(KeyboardInterrupt):
        convert(llama, kept.parent, "f32", force=True, progress=interrupt)
    assert set(tmp_path.iterdir()) == {llama, kept.parent} and list(kept.parent.iterdir()) == [kept]
