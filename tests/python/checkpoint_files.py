"""Small checkpoints for the tests, and a reader of safetensors files that owes nothing to nybble."""

import json
import struct
import subprocess

import ml_dtypes
import numpy as np

from built import PROGRAM

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
DTYPES = {
    "BF16": BF16, "F16": np.float16, "F32": np.float32, "F8_E4M3": E4M3, "U8": np.uint8, "I8": np.int8,
    "U16": np.uint16, "I32": np.int32, "I64": np.int64, "BOOL": np.bool_,
}  # fmt: skip
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)

ATTENTION = [f"model.layers.0.self_attn.{name}_proj.weight" for name in "qkvo"]
MLP = [f"model.layers.0.mlp.{name}_proj.weight" for name in ("gate", "up", "down")]
LINEAR = ATTENTION + MLP
Q = ATTENTION[0]


def nybble(*arguments, status=0, **options):
    done = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def read(path):
    """Every tensor of a file, or of a folder's files."""
    if path.is_dir():
        return {name: each for file in path.glob("*.safetensors") for name, each in read(file).items()}
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        .copy()
        for name, entry in json.loads(data[8:start]).items()
        if name != "__metadata__"
    }


def write(path, tensors, metadata=None):
    """With no padding, so that most tensors are misaligned."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, tensor in tensors.items():
        dtype = next(key for key, each in DTYPES.items() if each == tensor.dtype)
        header[name] = {
            "dtype": dtype,
            "shape": tensor.shape,
            "data_offsets": [len(data), len(data) + tensor.nbytes],
        }
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def edit(folder, change):
    tensors = read(folder / "model.safetensors")
    change(tensors)
    write(folder / "model.safetensors", tensors)
    return folder


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, shape).astype(BF16)


def llama_tensors():
    tensors = {name: (gaussian(128, 256, seed=i) * (1 + i)).astype(BF16) for i, name in enumerate(LINEAR)}
    tensors["model.embed_tokens.weight"] = tensors["lm_head.weight"] = gaussian(40, 256, seed=9)
    tensors["model.norm.weight"] = np.ones(256, BF16)
    return tensors


def write_llama(folder):
    """Two shards, which part the projections that servers fuse."""
    tensors = llama_tensors()
    shards = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        write(folder / shard, {name: tensors[name] for name in tensors if shards[name] == shard})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    config = {"model_type": "llama", "tie_word_embeddings": True, "torch_dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text("{}")
    return folder


def nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def packed(codes):
    return codes[..., 0::2] | codes[..., 1::2] << 4


def powers(codes):
    return np.ldexp(np.float32(1), codes.astype(np.int32) - 127)


def scaled(elements, scales, rows=1, length=None):
    """Elements times the scales of their blocks."""
    n, k = elements.shape[-2:]
    spread = scales.astype(np.float32).repeat(rows, -2).repeat(length or k // scales.shape[-1], -1)
    return elements.astype(np.float32) * spread[..., :n, :k]
