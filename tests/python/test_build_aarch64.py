"""Libraries built for AArch64, run under qemu-user, against exact arithmetic."""

import numpy as np
import pytest

import nybble as ny
from built import ON_X86, SOURCES, run
from cast_model import F32, MODES, NARROW_FLOATS

pytestmark = [
    pytest.mark.skipif(not ON_X86, reason="here every other test runs AArch64 code"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    program = tmp_path_factory.mktemp("aarch64") / "run_entry"
    run("aarch64-linux-gnu-gcc", SOURCES / "run_entry.c", "-o", program)
    return program


def on_aarch64(runner, bodies, calls):
    """Each body gives a u8 matrix. Gives the bytes of all `calls`, which are a body's number and its `x`."""
    functions = "".join(f'def f{i}(x: ny.f32["m", "n"]):\n    {body}\n' for i, body in enumerate(bodies))
    kernels = ny.compile(f"import nybble as ny\n{functions}")
    ny.build(kernels, runner.parent / "k", target="aarch64")
    arguments = [word for i, x in calls for word in (f"f{i}", *x.shape)]
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", runner, runner.parent / "libk.so", *arguments]
    output = run(*command, data=b"".join(x.tobytes() for _, x in calls), NYBBLE_THREADS="2")
    return list(kernels), np.frombuffer(output, np.uint8)


def test_casts_round_exactly(runner):
    # Every bf16, which takes in each narrow value and midpoint, and the f32 on either side.
    codes = ((np.arange(0, 1 << 16, dtype=np.uint32) << 16) + np.uint32([[0], [1], [0xFFFFFFFF]]))[
        :, :-3
    ].copy()
    targets = [each for each in NARROW_FLOATS if each.bits <= 8]
    casts = [(target, "nearest_even", False) for target in targets]
    casts += [(target, MODES[i % len(MODES)], True) for i, target in enumerate(targets)]
    cast = "return ny.bitcast(ny.cast(x, ny.dtype({!r}), rounding={!r}, saturate={}), ny.u8)"
    bodies = [cast.format(target.name, mode, saturate) for target, mode, saturate in casts]
    _, output = on_aarch64(runner, bodies, [(i, codes) for i in range(len(casts))])
    values = F32.decode(codes.ravel())
    encoders = {target.name: target.encoder(values) for target in targets}
    for (target, mode, saturate), found in zip(casts, output.reshape(len(casts), -1), strict=True):
        expected = encoders[target.name](mode, saturate)
        np.testing.assert_array_equal(target.canonical(found), expected, f"{target.name} {mode} {saturate}")


def test_quantisers_and_products_give_the_bits_of_this_machine(runner):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, np.float32) * 3 for shape in [(3, 256), (130, 97)]]
    inputs[0][0, [3, 40]] = np.nan, 1e-40
    # The codes of the elements, and the values, which also show the scales and the decoder.
    quantise = (
        "q = ny.quantize(x, {!r}); d = ny.dequantize(q); v = ny.bitcast(ny.where(d == d, d, 0), ny.u32);"
        " return ny.concatenate([q.qdata, *[ny.u8(v >> shift) for shift in (0, 8, 16, 24)]], axis=1)"
    )
    bodies = [quantise.format(name) for name in ny.block_format_names()]
    whole = "w = ny.where(x == x, ny.clip(ny.rint(x), -4, 4), 0); q = ny.quantize(w, 'mxfp4'); "
    bodies += [whole + f"return ny.u8(ny.i32(ny.linear({side}, q)))" for side in ("w[:1]", "q")]
    calls = [(i, x) for i in range(len(bodies)) for x in inputs]
    kernels, output = on_aarch64(runner, bodies, calls)
    for i, x in calls:
        expected = kernels[i](x).ravel()
        found, output = np.split(output, [expected.size])
        np.testing.assert_array_equal(found, expected, bodies[i])
