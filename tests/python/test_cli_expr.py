"""`nybble expr`, on a kernel laid out as rocRoller saves them."""

import subprocess

import numpy as np
import pytest

from nybble import rocroller as rr
from test_cli import PROGRAM


def line(expression):
    return expression.dumps().splitlines()[1]


ROWS, GROUP = rr.command_argument("rows", "Int64", 8), rr.command_argument("WGM", "Int32", 16)
MAGIC = rr.kernel_argument("MagicMultiple_2", rr.node("MagicMultiple", GROUP * 7))
COUNT = rr.convert((rr.kernel_argument("rows_1", ROWS) + np.uint32(31)) >> 5, "Int32") * np.uint32(128)
METADATA = f"""\
---
custom.config:
  threads: [128, 1, 1]
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: gemm
    .workgroup_size: [128, 1, 1]
    .wavefront_size: 64
    .workitem_count: [{line(COUNT)}, {line(rr.literal(3))}, {{is-null: true}}]
    .dynamic_sharedmemory_bytes: {line(rr.literal(0))}
    .args:
      - {{.name: a, .size: 8, .offset: 0, .expression: {line(rr.command_argument("a", "Half*", 0) + ROWS)}}}
      - {{.name: MagicMultiple_2, .size: 4, .offset: 8, .expression: {line(MAGIC.operands[0])}}}
      - {{.name: stripped, .size: 4, .offset: 12}}
    .kernel_graph:
      control:
        elements:
          - {{id: 1, type: Node.Assign, expressionStr: x, expression: {line(rr.data_flow_tag(4) + MAGIC)}}}
    .command:
      commandArgs:
        - {{size: 4, offset: 20, name: unused, variableType: {{dataType: Float, pointerType: Value}},
            direction: read_only}}
...
"""
ASSEMBLY = f"""\
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
s_endpgm // The .amdgpu_metadata follows.
.amdgpu_metadata
{METADATA}
.end_amdgpu_metadata
"""


@pytest.fixture
def expr(tmp_path):
    def run(text, *options, status=0):
        (tmp_path / "k.s").write_bytes(text.encode())
        done = subprocess.run(
            [PROGRAM, "expr", "k.s", *options], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_formulas(expr):
    expected = """\
kernel gemm
  workgroup size: 128 x 1 x 1
  work-items x: Int32((rows + 31u) >> 5) * 128u
  work-items y: 3
  dynamic shared memory: 0
  arguments, by offset:
      0  a = a + rows
      8  MagicMultiple_2 = MagicMultiple(WGM * 7)
     12  stripped = (the file has no expression)
  command arguments, by offset:
     20  unused: Float
  graph:
    control.elements[0].expression = tag_4 + MagicMultiple_2 where MagicMultiple_2 = MagicMultiple(WGM * 7)
"""
    assert expr(ASSEMBLY) == expr(METADATA) == expr("\ufeff" + ASSEMBLY.replace("\n", "\r\n")) == expected


def test_values(expr):
    text = expr(ASSEMBLY, "--arg", "rows=1000", "--arg", "a=0x1000", "--arg=unused=0.5")
    assert "  work-items: 4096 x 3 x 1\n  workgroups: 32 x 3 x 1\n" in text
    assert "a = 0x17d0\n" in text and "MagicMultiple_2 = (needs WGM)\n" in text
    assert f"MagicMultiple_2 = {2**34 // 7 + 1 - 2**32}\n" in expr(ASSEMBLY, "--arg", "WGM=1")


def test_one_expression(expr):
    assert expr(COUNT.dumps(), "--arg", "rows=33") == "Int32((rows + 31u) >> 5) * 128u\n= 256\n"
    assert expr(rr.literal(1.5, "FP8").dumps(), "--f8-mode", "nanoo") == "FP8(0.75)\n= 0.75\n"
    assert expr((-rr.positional_argument(0)).dumps(), "--arg", "slot_0=2.5:Half") == "-slot_0\n= -2.5\n"


def test_faults(expr):
    assert 'no argument "row"' in expr(ASSEMBLY, "--arg", "row=1", status=1)
    assert "is not a number" in expr(ASSEMBLY, "--arg", "rows=many", status=1)
    assert "`rows`" in expr(ASSEMBLY, "--arg", "rows=1.5", status=1)
    assert "needs --arg for WGM" in expr((ROWS + GROUP).dumps(), "--arg", "rows=1", status=1)
    assert "k.s:3: `.amdgpu_metadata` has no" in expr(ASSEMBLY[:400], status=1)
    error = expr(ASSEMBLY.replace("Multiply", "Times"), status=1)
    assert 'k.s:12:30: amdhsa.kernels[0].workitem_count[0].type: "Times" is unknown' in error
