"""Ctrl-C. Each call here would run for days, so a test that ends shows that it was stopped."""

import contextlib
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import nybble as ny
from checkpoint_files import PROGRAM

SOURCE = """
import nybble as ny
from nybble import List, f32

def spin(n: int):
    while n != 0:
        n = n | 1
    return n

def nested(n: int):
    total = 0
    for a in range(n):
        for b in range(n):
            for c in range(n):
                for d in range(n):
                    for e in range(n):
                        total = total * 3 + e
    return total

def fibonacci(n: int):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def descend(depth: int, cells: List[int]):
    return fibonacci(depth + 90) if depth == 0 else descend(depth - 1, List.Cons(depth, cells)) + 1

def smooth(x: f32["n"]):
    while x[0] == x[0]:
        x = ny.roll(x, 1) * 0.5
    return x

def distances(x: f32["n"], y: f32["m"]):
    return ny.sum(ny.sin(x[:, None] - y), axis=1)

def product(a, b):
    return a @ b

def pick(x: f32["n"], y: f32["m"], places):
    return ny.sum(x[:, None] * y, axis=1) + x[places]
"""
MODULE = ny.compile(SOURCE)


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


@contextlib.contextmanager
def signals_every(seconds, handler):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def interrupt(work, *arguments):
    """Sends Ctrl-C once the work holds the processor. A signal that came before would prove nothing."""

    def press(_signal, frame):
        if frame.f_code is interrupt.__code__ and is_working:
            signal.default_int_handler(signal.SIGINT, frame)

    is_working = False
    with signals_every(0.02, press), pytest.raises(KeyboardInterrupt):
        is_working = True
        try:
            work(*arguments)
        finally:
            is_working = False


@pytest.mark.parametrize(
    ("kernel", "arguments"),
    [
        (MODULE.spin, [1]),
        (MODULE.nested, [900]),
        (MODULE.fibonacci, [90]),
        (MODULE.descend, [90_000, ny.List.Nil()]),
        (MODULE.smooth, [ones(1 << 22)]),
        (MODULE.distances, [ones(1 << 24), ones(1 << 22)]),
        (MODULE.product, [ones(1 << 13, 1 << 17), ones(1 << 17, 1 << 15)]),
        (MODULE.spin.interpret, [1]),
        (MODULE.fibonacci.interpret, [90]),
        (MODULE.product.interpret, [ones(1 << 13, 1 << 9), ones(1 << 9, 1 << 13)]),
    ],
)
def test_a_long_call_stops_and_frees_what_it_held(kernel, arguments):
    before = ny.statistics().live_bytes
    interrupt(kernel, *arguments)
    assert ny.statistics().live_bytes <= before
    assert MODULE.fibonacci(20) == 6765
    assert ny.sum(ones(1 << 20)) == 1 << 20


def test_a_handler_that_returns_lets_the_call_go_on():
    """It may even call kernels. The work is enough to run in rounds, whose faults must still be raised."""
    x, y, totals = np.arange(1 << 17, dtype=np.float32) % 7, ones(1 << 15), []
    places = np.zeros(len(x), np.int32)
    with signals_every(0.02, lambda *_: totals.append(ny.softmax(ones(64, 4096)).sum())):
        assert np.array_equal(MODULE.pick(x, y, places), x * len(y))
        places[5] = len(x)
        with pytest.raises(ny.CallError, match="out of range"):
            MODULE.pick(x, y, places)
    assert set(totals) == {64}


def test_other_threads_finish_their_calls():
    results = []
    thread = threading.Thread(target=lambda: results.append(MODULE.fibonacci(36)))
    thread.start()
    interrupt(MODULE.spin, 1)
    thread.join()
    assert results == [14930352]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.002)


def write_sparse_checkpoint(path, tensors=64):
    """16 GiB of zeros that take no room."""
    size = 2 << 27
    entries = ", ".join(
        f'"layers.{i}.proj.weight": '
        f'{{"dtype": "BF16", "shape": [16384, 8192], "data_offsets": [{i * size}, {(i + 1) * size}]}}'
        for i in range(tensors)
    )
    header = f"{{{entries}}}".encode().ljust(1 << 14)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + tensors * size)


def test_a_conversion_stops_and_leaves_no_file(tmp_path):
    source = tmp_path / "model.safetensors"
    write_sparse_checkpoint(source)

    def press(*_):
        if any(tmp_path.glob(".nybble-*")):
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    with signals_every(0.02, press), pytest.raises(KeyboardInterrupt):
        ny.checkpoint.convert(source, tmp_path / "out", "mxfp4")
    assert list(tmp_path.iterdir()) == [source]

    for number in signal.SIGINT, signal.SIGTERM:
        with launch("convert", source, tmp_path / "out", "--to", "mxfp4") as process:
            wait_for(lambda: any(tmp_path.glob(".nybble-*")), process)
            process.send_signal(number)
            assert "nothing was written" in process.stderr.read()
        assert process.returncode == -number
        assert list(tmp_path.iterdir()) == [source]


def launch(*words):
    """A shell would have left SIGINT ignored, if the tests run in the background."""
    return subprocess.Popen(
        ["env", "--default-signal=INT", PROGRAM, *words], stderr=subprocess.PIPE, text=True
    )


def processor_ticks(process):
    return int(Path(f"/proc/{process.pid}/stat").read_text().split()[13])


@pytest.mark.parametrize("words", [["run", "spin", "1"], ["run", "spin", "1", "--interpret"], ["build"]])
def test_a_command_ends_by_the_signal_and_leaves_no_file(tmp_path, words):
    source = tmp_path / "kernels.py"
    slow = 'def k{0}(a: f32["m", "k"], b: f32["k", "n"]): return a @ b + {0}\n'
    source.write_text(SOURCE + "".join(map(slow.format, range(20))))
    with launch(words[0], source, *words[1:], "-o", tmp_path / "out.npy") as process:
        wait_for(lambda: processor_ticks(process) > 10, process)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == -signal.SIGINT
    assert list(tmp_path.iterdir()) == [source]
