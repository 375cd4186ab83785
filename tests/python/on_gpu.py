"""A pytest plug-in, `-p on_gpu`, that sends the numerical tests' calls to a GPU. `gpus.py` says which.

NumPy arguments go to the device and the results come back, so the tests' own oracles judge them.
"""

import numpy as np

import nybble as ny
from gpus import moved

_counts = {"GPU": 0, "CPU": 0}


def _parts(value):
    return [part for item in value for part in _parts(item)] if isinstance(value, tuple | list) else [value]


def _suits_gpu(kernel, arguments, options):
    parts = _parts([arguments, list(options.values())])
    if "out" in options or kernel is ny.repack or any(getattr(part, "is_repacked", False) for part in parts):
        return False
    tensors = [part.qdata if isinstance(part, ny.Quantized) else part for part in parts]
    tensors = [each for each in tensors if hasattr(each, "__dlpack__")]
    return bool(tensors) and all(isinstance(each, np.ndarray | ny.Tensor) for each in tensors)


def _call(kernel, *arguments, **options):
    native = super(ny.Kernel, kernel).__call__
    suits = _suits_gpu(kernel, arguments, options)
    _counts["GPU" if suits else "CPU"] += 1
    if not suits:
        return native(*arguments, **options)
    result = native(
        *moved(arguments, "cuda"), **{name: moved(each, "cuda") for name, each in options.items()}
    )
    ny.synchronize()
    return moved(result, "cpu")


def pytest_configure():
    ny.Kernel.__call__ = _call


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{_counts['GPU']} calls ran on the GPU, and {_counts['CPU']} on the CPU.")
