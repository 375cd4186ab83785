# Kernels from model and quantisation code, written once. NumPy, PyTorch and JAX run this same text, with
# their own functions standing for `ny`'s.
import nybble as ny


def rotary_halves(x, cos, sin):
    half = x.shape[-1] // 2
    v = ny.f32(x)
    turned = ny.concatenate([-v[..., half:], v[..., :half]], -1)
    return ny.bf16(v * cos + turned * sin)


def rotary_pairs(x, cos, sin):
    even, odd = x[..., 0::2], x[..., 1::2]
    return ny.stack([even * cos - odd * sin, even * sin + odd * cos], -1).reshape(x.shape)


def causal_scores(scores):
    positions = ny.arange(scores.shape[-1])
    return ny.softmax(ny.where(positions[None, :] <= positions[:, None], scores * 0.125, -ny.inf), -1)


def masked_attention(q, k, keep):
    return ny.softmax(ny.where(keep, q @ ny.swapaxes(k, -1, -2) * 0.125, -1e9), -1)


def cross_entropy(logits, labels):
    shifted = logits - ny.max(logits, axis=-1, keepdims=True)
    chosen = ny.take_along_axis(shifted, labels[:, None], -1)[:, 0]
    return ny.log(ny.sum(ny.exp(shifted), axis=-1)) - chosen


def greedy_token(logits):
    return ny.argmax(logits, axis=-1)


def cumulative_mass(probabilities):
    return ny.cumsum(probabilities, axis=-1)


def int4_zero_point(w):
    groups = w.reshape(w.shape[0], -1, 128)
    low = ny.min(groups, axis=-1, keepdims=True)
    scale = (ny.max(groups, axis=-1, keepdims=True) - low) / 15
    zero = ny.round(-low / scale)
    codes = ny.u8(ny.clip(ny.round(groups / scale) + zero, 0, 15)).reshape(w.shape)
    return codes[:, 0::2] | (codes[:, 1::2] << 4), scale, zero


def int4_decode(packed, scale, zero):
    codes = ny.stack([packed & 15, packed >> 4], -1).reshape(packed.shape[0], -1, 128)
    return ny.bf16((ny.f32(codes) - zero) * scale).reshape(packed.shape[0], -1)


def awq_decode(words, scale):
    codes = (words[..., None] >> (4 * ny.i32(ny.arange(8)))) & 15
    return ny.f32(codes - 8).reshape(words.shape[0], -1) * scale


def kv_per_token(kv):
    v = ny.f32(kv)
    scale = ny.max(ny.abs(v), axis=-1, keepdims=True) / 127
    return ny.i8(ny.round(v / scale)), scale


def kv_per_channel(kv):
    v = ny.f32(kv)
    scale = ny.max(ny.abs(v), axis=-2, keepdims=True) / 448
    return ny.float8_e4m3fn(v / scale), scale


def kv_append(cache, step):
    return ny.concatenate([cache, step], -2)


def column_statistics(x):
    mean = ny.mean(x, axis=0)
    return mean, ny.mean((x - mean) * (x - mean), axis=0), ny.max(ny.abs(x), axis=0)


def smooth_activations(x, w):
    factor = ny.sqrt(ny.max(ny.abs(x), axis=0) / ny.max(ny.abs(w), axis=0))
    return x / factor, w * factor


def per_tensor_int8(x):
    scale = ny.max(ny.abs(x)) / 127
    return ny.i8(ny.round(x / scale)), scale


def tile_scales(w):
    return ny.max(ny.abs(w.reshape(w.shape[0] // 128, 128, -1, 128)), axis=(1, 3))


def signal_to_noise(x, y):
    return ny.sum(x * x) / ny.sum((x - ny.f32(y)) * (x - ny.f32(y)))


def embedding(table, tokens):
    return ny.f32(ny.take(table, tokens, axis=0))


def packed_embedding(table, scale, tokens):
    rows = ny.take(table, tokens, axis=0)
    codes = ny.stack([rows & 15, rows >> 4], -1).reshape(tokens.shape[0], -1)
    return (ny.f32(codes) - 8) * ny.take(scale, tokens, axis=0)


def codebook(values, codes):
    return ny.take(values, ny.i32(codes), axis=0)


def short_softmax(x):
    return ny.softmax(x, -1)


def short_norms(x):
    return ny.sqrt(ny.sum(x * x, axis=-1))


def short_affine(x, weight, bias):
    return x * weight + bias


def tall_sum(x):
    return ny.sum(x, axis=0)


def long_softmax(x):
    return ny.softmax(x, -1)


def long_sum(x):
    return ny.sum(x, axis=0)


def mean_pool(hidden, keep):
    return ny.sum(hidden * keep[..., None], axis=1) / ny.sum(keep, axis=1, keepdims=True)


def mix_experts(outputs, gates):
    return ny.sum(ny.f32(outputs) * gates[..., None], axis=1)


def middle_softmax(x):
    return ny.softmax(x, 1)


def batch_norm(x):
    mean = ny.mean(x, axis=(0, 2, 3), keepdims=True)
    return (x - mean) / ny.sqrt(ny.mean((x - mean) * (x - mean), axis=(0, 2, 3), keepdims=True) + 1e-5)


def normalise_image(pixels, mean, deviation):
    return (ny.f32(pixels) / 255 - mean) / deviation


def max_pool(x):
    return ny.max(x.reshape(x.shape[0], x.shape[1], x.shape[2] // 2, 2, -1, 2), axis=(3, 5))


def gated_halves(x):
    half = x.shape[-1] // 2
    gate = ny.f32(x[:, :half])
    return ny.bf16(gate * ny.sigmoid(gate) * ny.f32(x[:, half:]))


def merge_heads(x):
    return ny.bf16(ny.swapaxes(x, 1, 2).reshape(x.shape[0], x.shape[2], -1))


def add_and_norm(x, residual, weight):
    total = ny.f32(x) + ny.f32(residual)
    normed = total / ny.sqrt(ny.mean(total * total, axis=-1, keepdims=True) + 1e-6) * weight
    return ny.bf16(total), ny.bf16(normed)


def adam(weight, gradient, first, second):
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient * gradient
    return weight - 1e-3 * first / (ny.sqrt(second) + 1e-8), first, second


def vector_by_matrix(x, w):
    return x @ w


def channel_gate(x, gate):
    return x * ny.sigmoid(gate)[..., None, None]


def sliced_head_norm(queries, weight):
    v = ny.f32(queries)
    return ny.bf16(v / ny.sqrt(ny.mean(v * v, axis=-1, keepdims=True) + 1e-6) * weight)


def sliced_cache_scores(keys, scale, query):
    return ny.sum(ny.f32(keys) * query, axis=-1) * scale


def sliced_relu6(x):
    return ny.clip(x, 0, 6)


# These two only end chains.


def int8_decode(codes, scale):
    return ny.f32(codes) * scale


def nucleus_size(mass):
    return ny.sum(mass < 0.9, axis=-1)
