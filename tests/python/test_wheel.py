"""The wheel that `make wheel` left in dist/, installed in a new environment outside the checkout."""

import importlib.metadata
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
WHEEL = next(ROOT.glob("dist/*manylinux*.whl"), None)

pytestmark = pytest.mark.skipif(WHEEL is None, reason="run `make wheel` first")

USERS_FILE = """\
# mypy: disable-error-code="name-defined, valid-type"
import numpy as np

import nybble as ny
from nybble import f32


@ny.kernel
def scaled(x: f32["m", "n"], gain: f32 = 2.0) -> f32["m", "n"]:
    return ny.softmax(x * gain, axis=-1)


x = np.ones((2, 32), np.float32)
q: ny.Quantized = ny.quantize(scaled(x), "mxfp4")
rows: int = len(q) + q.shape[0] + ny.statistics().live_bytes
text: str = scaled.explain(x) + ny.sum.type
ny.exp(x, out=x)
ny.softmax(x, axes=1)  # type: ignore[call-arg]
ny.sofmax(x)  # type: ignore[attr-defined]
"""


def run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """It borrows the wheel's two dependencies, so that nothing is downloaded."""
    folder = tmp_path_factory.mktemp("home")
    venv.create(folder / "env", symlinks=True)
    packages = next(folder.glob("env/lib/python*/site-packages"))
    for needed in map(importlib.metadata.distribution, ["numpy", "ml_dtypes"]):
        for name in {file.parts[0] for file in needed.files} - {".."}:
            (packages / name).symlink_to(needed.locate_file(name))
    run(sys.executable, "-m", "pip", "--python", "env", "install", "--no-index", WHEEL, cwd=folder)
    return folder


def test_it_is_small_and_needs_only_the_systems_c_and_cpp_libraries(home):
    assert WHEEL.stat().st_size < 40_000_000
    assert "manylinux_2_34" in WHEEL.name
    package = next(home.glob("env/lib/python*/site-packages/nybble"))
    listed = run("ldd", package / "nybble", *package.glob("*.so"), cwd=home)
    needed = set(re.findall(r"(\S+)\.so\S* => /", listed))
    assert needed == {"libnybble", "libstdc++", "libgcc_s", "libm", "libc"}
    assert str(ROOT) not in listed


def test_it_has_the_notices():
    with zipfile.ZipFile(WHEEL) as wheel:
        notices = {
            Path(name).stem: wheel.read(name)
            for name in wheel.namelist()
            if re.search(r"-info/licenses/.", name)
        }
    linked = "LLVM CLI11 DLPack fmt libffi libyaml nanobind nlohmann-json NumPy robin-map zlib zstd"
    for name in linked.split():
        assert b"copyright" in notices[name].lower()


def test_it_runs_the_readmes_job(home):
    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    (home / "job.py").write_text(example + "print(out.shape, out.dtype, np.isfinite(out).all(), ny.__file__)")
    assert run("env/bin/python", "job.py", cwd=home).startswith(f"(16, 1024) float32 True {home}")


def test_it_has_the_command_line(home):
    (home / "k.py").write_text("import nybble as ny\ndef twice(x: ny.f32['n']): return x + x")
    np.save(home / "x.npy", np.arange(3, dtype=np.float32))
    run("env/bin/nybble", "run", "k.py", "twice", "x.npy", "-o", "y.npy", cwd=home)
    assert np.load(home / "y.npy").tolist() == [0, 2, 4]
    assert "libk.so" in run("env/bin/python", "-m", "nybble", "build", "k.py", cwd=home)


def test_a_users_file_type_checks(home):
    (home / "user.py").write_text(USERS_FILE)
    options = ["--strict", "--python-executable", "env/bin/python"]
    assert "Success" in run(sys.executable, "-m", "mypy", *options, "user.py", cwd=home)
