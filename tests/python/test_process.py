"""Threads, fork, start-up and exit."""

import concurrent.futures
import importlib.util
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import nybble as ny
from processes import run_script

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

PRELUDE = """
import os, sys
from pathlib import Path
import numpy as np
import nybble as ny
ones = np.ones(1 << 20, np.float32)
def workers():
    return sum(name.read_text() == "nybble\\n" for name in Path("/proc/self/task").glob("*/comm"))
"""

FORK = """
assert ny.sum(ones) == 1 << 20
if os.fork() == 0:
    print(int(ny.sum(ones)), int(ny.max(ones)), flush=True)
    os._exit(0)
os.wait()
print(int(ny.sum(ones)))
"""


def run_python(*parts, **variables):
    return run_script(PRELUDE, *parts, **variables).split()


def test_import_is_light():
    assert run_python("ny.exp(ones); print(*{'torch', 'jax'} & set(sys.modules))") == []


def test_the_thread_count():
    assert run_python("print(ny.thread_count())", NYBBLE_THREADS="5") == ["5"]
    pinned = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(ny.thread_count())"
    assert run_python(pinned) == ["1"]
    with pytest.raises(ny.Error, match="256"):
        ny.set_thread_count(-1)


def test_a_forked_child_runs_and_compiles():
    assert run_python(FORK, NYBBLE_THREADS="3") == ["1048576", "1", "1048576"]


@needs_torch
def test_torchs_pool_is_used_until_a_fork():
    uses_torch = """
        import torch
        torch.set_num_threads(3)
        ny.sum(ones)
        print(ny.thread_count(), workers(), flush=True)
    """
    assert run_python(uses_torch, FORK) == ["3", "0", "1048576", "1", "1048576"]


def test_exports_may_outlive_the_interpreter():
    release_at_exit = """
        import ctypes
        from dlpack_abi import claim
        for source in ones, ny.exp(ones):
            managed = claim(ny.Tensor(source).__dlpack__(max_version=(1, 3)))
            getattr(ctypes.CDLL(None), "__cxa_atexit")(managed.deleter, ctypes.byref(managed), None)
        kept = np.from_dlpack(ny.Tensor(ny.exp(ones)))
        print("done")
    """
    assert run_python(release_at_exit) == ["done"]


def test_many_threads_define_compile_and_call_at_once():
    @ny.kernel
    def total(x, k):
        return ny.sum(x * k)

    def work(k):
        x = np.ones(1 << 17, [np.float32, np.float64, np.int32][k % 3])
        start.wait()
        return {total(x, k).item() for _ in range(50)}

    start = threading.Barrier(8)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{k << 17} for k in range(8)]


def test_the_gil_is_released_during_a_call():
    """With switching off, the other thread can only run if the call lets go."""
    x = np.ones(1 << 20, np.float32)
    ny.exp(x)
    go, ran = threading.Event(), threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=lambda: (go.wait(), ran.set())).start()
        go.set()
        assert any(ny.exp(x) is not None and ran.is_set() for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)


def test_the_library_exports_no_symbol_of_llvm():
    library = Path(ny.__file__).with_name("libnybble.so")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert "Kernel" in symbols
    assert "llvm" not in symbols.lower()
