"""The quick share of `make sweep`: seeded runs of consecutive f32 patterns through each built-in cast."""

import numpy as np
import pytest

import nybble as ny
import sweep_casts
from cast_model import F32
from sweep_casts import CHUNK, CHUNKS, CPUS, DTYPES, Expected, casts_to, faults_of
from targets import runs_here


def some_chunks(seed):
    """Those of zero and infinity, some near 1, where the narrow formats lie, and some from anywhere."""
    random = np.random.default_rng(seed)
    near_one = 2.0 ** random.normal(0, 6, 24) * random.choice([-1, 1], 24)
    patterns = np.array([0, -0.0, np.inf, -np.inf, *near_one], np.float32).view(np.uint32)
    return np.union1d(patterns // CHUNK, random.integers(0, CHUNKS, 8))


def test_the_sweep_has_every_real_dtype():
    real = [each for each in ny._native.built_in_dtypes() if each.kind not in ("complex", "handle")]
    assert {each.name for each in real} == set(DTYPES)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(DTYPES)))
def test_runs_of_patterns_round_exactly(seed, name):
    cpus = list(filter(runs_here, CPUS))
    assert faults_of(DTYPES[name], some_chunks(seed), [cpus[seed % len(cpus)]]) == []


@pytest.mark.parametrize("name", ["f16", "float8_e8m0fnu", "i8", "i32", "u64", "f64"])
def test_the_shortcuts_agree_with_the_model(name):
    target, chunks = DTYPES[name], some_chunks(0)
    expected, places = Expected(target, chunks), np.arange(0, CHUNK, 1021)
    for chunk in chunks.tolist():
        encode = target.encoder(F32.decode(chunk * CHUNK + places))
        for cast, codes in zip(casts_to(target), expected.of_chunk(chunk), strict=True):
            np.testing.assert_array_equal(codes[places], encode(*cast))


def test_one_wrong_tie_is_found(monkeypatch):
    make = sweep_casts.cast_kernel

    def ties_go_away(source, casts):
        return make(source, [(to, mode.replace("even", "away"), saturate) for to, mode, saturate in casts])

    monkeypatch.setattr(sweep_casts, "cast_kernel", ties_go_away)
    faults = faults_of(DTYPES["i8"], np.array([0x40200000 // CHUNK]), ["native"])
    assert faults == ["i8, nearest_even, saturate=False, on native: 0x40200000 gives 0x3, not 0x2"]
