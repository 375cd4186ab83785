# Written by tools/write_stubs.py.
from collections.abc import Callable
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import Any, Generic, ParamSpec

from . import checkpoint as checkpoint
from . import futhark as futhark
from . import rocroller as rocroller
from ._build import BuildReport as BuildReport
from ._build import build as build
from ._data import Data as Data
from ._dtypes import TensorType as TensorType
from ._dtypes import TypeVar as TypeVar
from ._dtypes import dtype as dtype
from ._generics import ForAll as ForAll
from ._generics import Ref as Ref
from ._generics import Unique as Unique
from ._hooks import from_dlpack as from_dlpack
from ._hooks import type_of as type_of
from ._kernel import Kernel as Kernel
from ._kernel import Module as Module
from ._kernel import compile as compile
from ._kernel import kernel as kernel
from ._kernel import types_of as types_of
from ._native import CallError as CallError
from ._native import CompileError as CompileError
from ._native import DataType as DataType
from ._native import DType as DType
from ._native import Error as Error
from ._native import FileError as FileError
from ._native import InternalError as InternalError
from ._native import Kind as Kind
from ._native import Quantized as Quantized
from ._native import Tensor as Tensor
from ._native import Type as Type
from ._native import cuda_stream as cuda_stream
from ._native import release_cached_memory as release_cached_memory
from ._native import set_cuda_stream as set_cuda_stream
from ._native import set_thread_count as set_thread_count
from ._native import synchronize as synchronize
from ._native import thread_count as thread_count
from ._notebook import CompileWarning as CompileWarning
from ._quantized import QuantizedType as QuantizedType
from ._saving import dumps as dumps
from ._saving import load as load
from ._saving import loads as loads
from ._saving import save as save
from ._statistics import Statistics as Statistics
from ._statistics import statistics as statistics

__version__: str
linalg: Any
newaxis: None
ops: Any
torch: Any

_P = ParamSpec("_P")

class _Function(Kernel, Generic[_P]):
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...  # type: ignore[override]

def _library(function: Callable[_P, Any]) -> _Function[_P]: ...

# These stand in annotations too, where a type checker takes no variable but one of type Any.
BlockFormat: Any
FloatInfo: Any
IntegerInfo: Any
List: Any
Option: Any
Tree: Any
bf16: Any
bfloat16: Any
bool: Any
complex128: Any
complex64: Any
f16: Any
f32: Any
f64: Any
float16: Any
float32: Any
float4_e2m1fn: Any
float64: Any
float6_e2m3fn: Any
float6_e3m2fn: Any
float8_e3m4: Any
float8_e4m3: Any
float8_e4m3b11fnuz: Any
float8_e4m3fn: Any
float8_e4m3fnuz: Any
float8_e5m2: Any
float8_e5m2fnuz: Any
float8_e5m3fnu: Any
float8_e8m0fnu: Any
float8_ue4m3: Any
handle: Any
i16: Any
i32: Any
i4: Any
i64: Any
i8: Any
int16: Any
int32: Any
int4: Any
int64: Any
int8: Any
u16: Any
u32: Any
u4: Any
u64: Any
u8: Any
uint16: Any
uint32: Any
uint4: Any
uint64: Any
uint8: Any

@_library
def abs(x: Any, *, out: Any = None) -> Any:
    """The magnitude."""

@_library
def absolute(x: Any, *, out: Any = None) -> Any:
    """`abs`."""

@_library
def add(x: Any, y: Any, *, out: Any = None) -> Any:
    """x + y."""

@_library
def all(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """Whether no element is zero."""

@_library
def allclose(
    x: Any, y: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False, *, out: Any = None
) -> Any:
    """Whether `isclose` holds everywhere."""

@_library
def amax(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """`max`."""

@_library
def amin(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """`min`."""

@_library
def any(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """Whether some element is not zero."""

@_library
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, out: Any = None) -> Any:
    """start, start + step and so on, up to but without stop. With one argument it starts from 0."""

@_library
def argmax(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The index of the first largest element, or of the first NaN, along an axis or in row-major order."""

@_library
def argmin(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The index of the first smallest element, or of the first NaN, along an axis or in row-major order."""

@_library
def argwhere(x: Any, dtype: Any = ..., *, out: Any = None) -> Any:
    """The index of each element that is not zero, as a row, in row-major order."""

@_library
def array(items: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """A tensor of nested tuples or lists, whose items are numbers or tensors."""

@_library
def array_equal(x: Any, y: Any, equal_nan: Any = False, *, out: Any = None) -> Any:
    """Whether the two have one shape and equal elements."""

@_library
def array_split(x: Any, sections: Any, axis: Any = 0, *, out: Any = None) -> Any:
    """`split`, but the parts need not be equal: the first ones are one longer."""

@_library
def asarray(items: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """`array`. Tensors are values, so no copy is made."""

@_library
def ascontiguousarray(items: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """`array`, with at least one axis. Returned from a kernel, it is in row-major order."""

@_library
def astype(x: Any, dtype: Any, copy: Any = True, *, out: Any = None) -> Any:
    """x in another dtype, with the default rounding. Tensors are values, so `copy` changes nothing."""

@_library
def bitcast(x: Any, dtype: Any, *, out: Any = None) -> Any:
    """The bits of x, read as a dtype of the same width in bytes. A sub-byte code is in the low bits."""

@_library
def bitfield_extract(x: Any, offset: Any, width: Any, *, out: Any = None) -> Any:
    """The `width` bits of x from bit `offset` up. A signed dtype extends the field's top bit."""

@_library
def bitfield_insert(x: Any, value: Any, offset: Any, width: Any, *, out: Any = None) -> Any:
    """x with the `width` bits from bit `offset` up replaced by the low bits of `value`."""

@_library
def bitwise_and(x: Any, y: Any, *, out: Any = None) -> Any:
    """x & y."""

@_library
def bitwise_count(x: Any, *, out: Any = None) -> Any:
    """How many bits of the magnitude are one, as u8."""

@_library
def bitwise_or(x: Any, y: Any, *, out: Any = None) -> Any:
    """x | y."""

@_library
def bitwise_xor(x: Any, y: Any, *, out: Any = None) -> Any:
    """x ^ y."""

@_library
def block_format(
    element: Any,
    scale: Any = None,
    block: Any = 32,
    tensor_scale: Any = False,
    fraction_bits: Any = 0,
    *,
    out: Any = None,
) -> Any:
    """A block-scaled format of your own; or, given only a name, the description of that format.

    `block` is a length or (rows, length), in which None is a whole axis. With `tensor_scale`, one f32
    multiplies every block. An integer element stands for itself times 2**-fraction_bits.
    """

@_library
def block_format_names(*, out: Any = None) -> Any:
    """The names that `quantize` takes."""

@_library
def broadcast_to(x: Any, shape: Any, *, out: Any = None) -> Any:
    """x repeated along new leading axes and along its unit axes."""

@_library
def cast(
    x: Any, dtype: Any, rounding: Any = None, saturate: Any = False, seed: Any = None, *, out: Any = None
) -> Any:
    """x in another dtype, correctly rounded.

    The modes are "nearest_even" (the default to a float), "toward_zero" (the default to an integer),
    "nearest_away", "up", "down", "odd" and "stochastic", which needs a seed. With `saturate`, what is too
    large becomes the largest finite value. With a tensor of seeds, each element rounds as it would alone.
    """

@_library
def ceil(x: Any, *, out: Any = None) -> Any:
    """The least integer that is not below x."""

@_library
def clip(
    x: Any, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None, out: Any = None
) -> Any:
    """x limited to [min, max], which NumPy also calls `a_min` and `a_max`. NaN stays NaN."""

@_library
def complex(real: Any, imag: Any, *, out: Any = None) -> Any:
    """real + imag * 1j."""

@_library
def concat(tensors: Any, axis: Any = 0, *, out: Any = None) -> Any:
    """`concatenate`."""

@_library
def concatenate(tensors: Any, axis: Any = 0, *, out: Any = None) -> Any:
    """The tensors joined along an axis that they have. With axis=None they are flattened first."""

@_library
def conj(x: Any, *, out: Any = None) -> Any:
    """The complex conjugate."""

@_library
def copysign(x: Any, y: Any, *, out: Any = None) -> Any:
    """The magnitude of x with the sign of y."""

@_library
def cos(x: Any, *, out: Any = None) -> Any:
    """The cosine of an angle in radians, within 3 ulps however large the angle is."""

@_library
def count_leading_zeros(x: Any, *, out: Any = None) -> Any:
    """How many bits above the highest one are zero, in x's dtype."""

@_library
def count_nonzero(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """How many elements are not zero."""

@_library
def cumprod(x: Any, axis: Any = None, dtype: Any = None, *, out: Any = None) -> Any:
    """The running product along an axis, or of the flattened tensor."""

@_library
def cumsum(x: Any, axis: Any = None, dtype: Any = None, *, out: Any = None) -> Any:
    """The running sum along an axis, or of the flattened tensor."""

@_library
def dequantize(q: Any, dtype: Any = ..., *, out: Any = None) -> Any:
    """The values of a `Quantized`: element * scale * tensor scale in f32 (or f64), and then in `dtype`.

    In f16 and narrower floats, a value under twice the largest becomes the largest, and not infinity.
    """

@_library
def diag(x: Any, k: Any = 0, *, out: Any = None) -> Any:
    """The diagonal of a matrix that is k places above the main one, or the matrix with a vector there."""

@_library
def diagonal(x: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, out: Any = None) -> Any:
    """The elements at i on one axis and i + offset on another, on a new last axis in place of those."""

@_library
def diff(
    x: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None, *, out: Any = None
) -> Any:
    """Each element less the one before it along an axis, n times over. For bools, whether they differ."""

@_library
def divide(x: Any, y: Any, *, out: Any = None) -> Any:
    """x / y."""

@_library
def dot(a: Any, b: Any, *, out: Any = None) -> Any:
    """The sums over a's last axis and b's second last, or its only one. With a scalar it is `*`."""

@_library
def einsum(subscripts: Any, *operands: Any, out: Any = None) -> Any:
    """The sums of products that subscripts such as "bik,bjk->bij" describe, multiplied from left to right."""

@_library
def empty(shape: Any, dtype: Any = ..., *, out: Any = None) -> Any:
    """A tensor to fill in. It holds zeros."""

@_library
def empty_like(x: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """A tensor to fill in, with the shape of x and by default its dtype. It holds zeros."""

@_library
def equal(x: Any, y: Any, *, out: Any = None) -> Any:
    """x == y."""

@_library
def erf(x: Any, *, out: Any = None) -> Any:
    """The error function, within 3 ulps."""

@_library
def exp(x: Any, *, out: Any = None) -> Any:
    """e**x, within 2.5 ulps."""

@_library
def exp2(x: Any, *, out: Any = None) -> Any:
    """2**x, within 2.5 ulps, and exact at integers."""

@_library
def expand_dims(x: Any, axis: Any, *, out: Any = None) -> Any:
    """x with new unit axes at these places of the result."""

@_library
def expm1(x: Any, *, out: Any = None) -> Any:
    """e**x - 1, within 2.5 ulps even near zero."""

@_library
def eye(n: Any, m: Any = None, dtype: Any = ..., k: Any = 0, *, out: Any = None) -> Any:
    """An n by m matrix with ones on a diagonal: the main one, or the one k places above it."""

@_library
def fake_quantize(
    x: Any,
    format: Any,
    axis: Any = -1,
    scaling_mode: Any = None,
    per_tensor_scale: Any = None,
    rounding: Any = None,
    seed: Any = None,
    preset: Any = None,
    dtype: Any = None,
    *,
    out: Any = None,
) -> Any:
    """`dequantize(quantize(x, ...), dtype)` in one pass. The dtype is by default that of x."""

@_library
def finfo(dtype: Any, *, out: Any = None) -> Any:
    """The limits of a float dtype."""

@_library
def flip(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """x reversed along these axes, or along all."""

@_library
def float_format(
    exponent_bits: Any,
    mantissa_bits: Any,
    bias: Any = None,
    *,
    specials: Any = "ieee",
    signed: Any = True,
    has_zero: Any = True,
    out: Any = None,
) -> Any:
    """A binary float of your own. f32 must hold all its values."""

@_library
def floor(x: Any, *, out: Any = None) -> Any:
    """The greatest integer that is not above x."""

@_library
def floor_divide(x: Any, y: Any, *, out: Any = None) -> Any:
    """x // y."""

@_library
def fma(x: Any, y: Any, z: Any, *, out: Any = None) -> Any:
    """x * y + z, rounded once."""

@_library
def fmod(x: Any, y: Any, *, out: Any = None) -> Any:
    """The remainder with the sign of x, as in C."""

@_library
def frexp(x: Any, *, out: Any = None) -> Any:
    """The pair (m, e) with x = m * 2**e and 0.5 <= abs(m) < 1; e is i32. Zero, inf and NaN give (x, 0)."""

@_library
def from_gguf(rows: Any, format: Any = "mxfp4", per_tensor_scale: Any = None, *, out: Any = None) -> Any:
    """The `Quantized` in the u8 rows of a GGUF tensor. NVFP4's tensor scale is 1 unless it is given."""

@_library
def full(shape: Any, fill_value: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """A tensor of one value."""

@_library
def full_like(x: Any, fill_value: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """A tensor of one value, with the shape of x and by default its dtype."""

@_library
def gelu(x: Any, approximate: Any = "none", *, out: Any = None) -> Any:
    """x times the normal distribution function of x, or with approximate="tanh" its usual estimate."""

@_library
def greater(x: Any, y: Any, *, out: Any = None) -> Any:
    """x > y."""

@_library
def greater_equal(x: Any, y: Any, *, out: Any = None) -> Any:
    """x >= y."""

@_library
def hstack(tensors: Any, *, out: Any = None) -> Any:
    """The tensors joined along axis 1, or end to end if they are vectors."""

@_library
def hypot(x: Any, y: Any, *, out: Any = None) -> Any:
    """sqrt(x * x + y * y), within 2 ulps and without overflow on the way."""

@_library
def iinfo(dtype: Any, *, out: Any = None) -> Any:
    """The limits of an integer dtype."""

@_library
def imag(x: Any, *, out: Any = None) -> Any:
    """The imaginary part."""

@_library
def invert(x: Any, *, out: Any = None) -> Any:
    """~x."""

@_library
def isclose(
    x: Any, y: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False, *, out: Any = None
) -> Any:
    """Whether abs(x - y) <= atol + rtol * abs(y). An infinity is close only to itself."""

@_library
def isfinite(x: Any, *, out: Any = None) -> Any:
    """Whether x is neither infinite nor NaN."""

@_library
def isinf(x: Any, *, out: Any = None) -> Any:
    """Whether x is infinite."""

@_library
def isnan(x: Any, *, out: Any = None) -> Any:
    """Whether x is NaN."""

@_library
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-05, *, out: Any = None) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the last axis, in x's dtype."""

@_library
def ldexp(x: Any, n: Any, *, out: Any = None) -> Any:
    """x * 2**n for an integer n, rounded once."""

@_library
def left_shift(x: Any, y: Any, *, out: Any = None) -> Any:
    """x << y."""

@_library
def less(x: Any, y: Any, *, out: Any = None) -> Any:
    """x < y."""

@_library
def less_equal(x: Any, y: Any, *, out: Any = None) -> Any:
    """x <= y."""

@_library
def linear(
    x: Any, weights: Any, bias: Any = None, dtype: Any = None, accumulate: Any = None, *, out: Any = None
) -> Any:
    """x @ weights.T + bias: `matmul` for weights whose rows, and so their blocks, run along the depth."""

@_library
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None, out: Any = None
) -> Any:
    """`num` evenly spaced values from start to stop, on a new first axis. Integers are their floors."""

@_library
def log(x: Any, *, out: Any = None) -> Any:
    """The natural logarithm, within 1.5 ulps."""

@_library
def log10(x: Any, *, out: Any = None) -> Any:
    """The logarithm to base 10, within 2.5 ulps, and exact at powers of ten."""

@_library
def log1p(x: Any, *, out: Any = None) -> Any:
    """log(1 + x), within 2 ulps even near zero."""

@_library
def log2(x: Any, *, out: Any = None) -> Any:
    """The logarithm to base 2, within 2 ulps, and exact at powers of two."""

@_library
def log_softmax(x: Any, axis: Any = -1, *, out: Any = None) -> Any:
    """log(softmax(x)) along an axis, finite even where the softmax underflows."""

@_library
def logaddexp(x: Any, y: Any, *, out: Any = None) -> Any:
    """log(exp(x) + exp(y)), without overflow."""

@_library
def logical_and(x: Any, y: Any, *, out: Any = None) -> Any:
    """Whether neither is zero."""

@_library
def logical_not(x: Any, *, out: Any = None) -> Any:
    """Whether x is zero."""

@_library
def logical_or(x: Any, y: Any, *, out: Any = None) -> Any:
    """Whether either is not zero."""

@_library
def logical_xor(x: Any, y: Any, *, out: Any = None) -> Any:
    """Whether exactly one is not zero."""

@_library
def logsumexp(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """log(sum(exp(x))) along these axes or all, without overflow. An empty axis gives -inf."""

@_library
def matmul(
    a: Any, b: Any, c: Any = None, dtype: Any = None, accumulate: Any = None, *, out: Any = None
) -> Any:
    """a @ b + c, with NumPy's rules for vectors and batch axes. Either side may be narrow or `Quantized`.

    Floats are summed in f32, or in f64 if an operand is or `accumulate=ny.f64` asks. The result is f32 for
    narrow or quantised operands and i32 for small integers, unless `dtype` says otherwise.
    """

@_library
def max(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The largest element. NaN wins, and +0 is above -0."""

@_library
def maximum(x: Any, y: Any, *, out: Any = None) -> Any:
    """The larger of each pair. NaN wins, and +0 is above -0."""

@_library
def mean(x: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The sum over the count. Integers give f64."""

@_library
def meshgrid(*vectors: Any, indexing: Any = "xy", sparse: Any = False, out: Any = None) -> Any:
    """Each vector spread along its own axis of a grid. Unlike "ij", "xy" exchanges the first two."""

@_library
def min(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The smallest element. NaN wins, and -0 is below +0."""

@_library
def minimum(x: Any, y: Any, *, out: Any = None) -> Any:
    """The smaller of each pair. NaN wins, and -0 is below +0."""

@_library
def mod(x: Any, y: Any, *, out: Any = None) -> Any:
    """x % y."""

@_library
def moveaxis(x: Any, source: Any, destination: Any, *, out: Any = None) -> Any:
    """x with an axis, or a tuple of them, moved. The others keep their order."""

@_library
def multiply(x: Any, y: Any, *, out: Any = None) -> Any:
    """x * y."""

@_library
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None, out: Any = None) -> Any:
    """x with NaN and the infinities replaced: by default by 0, and by the largest finite values."""

@_library
def nanmax(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The largest element that is not NaN, or NaN if there is none."""

@_library
def nanmin(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The smallest element that is not NaN, or NaN if there is none."""

@_library
def negative(x: Any, *, out: Any = None) -> Any:
    """-x."""

@_library
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """NumPy's `linalg.norm`: by default the root of the sum of squares, along these axes or all.

    Along one axis `ord` may be any number. Over two it is "fro", 1, -1, inf or -inf. Integers give f64.
    """

@_library
def not_equal(x: Any, y: Any, *, out: Any = None) -> Any:
    """x != y."""

@_library
def ones(shape: Any, dtype: Any = ..., *, out: Any = None) -> Any:
    """A tensor of ones."""

@_library
def ones_like(x: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """Ones with the shape of x, and by default its dtype."""

@_library
def outer(a: Any, b: Any, *, out: Any = None) -> Any:
    """Each element of a times each of b, as a matrix."""

@_library
def pack(x: Any, *, out: Any = None) -> Any:
    """Elements of under 8 bits as u8, along the last axis: low bits first, and each row starts on a byte."""

@_library
def packbits(x: Any, axis: Any = None, bitorder: Any = "big", *, out: Any = None) -> Any:
    """Whether each element is not zero, as bits of u8, along an axis or flattened. Zeros pad the end."""

@_library
def pad(x: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0, *, out: Any = None) -> Any:
    """x with (before, after) more elements on each axis.

    They are constants; or with mode="edge" its end elements; or with "reflect" its mirror image about those.
    """

@_library
def pow(x: Any, y: Any, *, out: Any = None) -> Any:
    """x**y. For floats it is within 1 ulp, with the special cases of C's pow."""

@_library
def power(x: Any, y: Any, *, out: Any = None) -> Any:
    """x**y."""

@_library
def prod(x: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The product. Floats accumulate in f32 or wider, and integers in 64 bits."""

@_library
def ptp(x: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The largest element less the smallest. Integers wrap."""

@_library
def quantize(
    x: Any,
    format: Any,
    axis: Any = -1,
    scaling_mode: Any = None,
    per_tensor_scale: Any = None,
    rounding: Any = None,
    seed: Any = None,
    preset: Any = None,
    *,
    out: Any = None,
) -> Any:
    """x as narrow elements, with a scale for each block along an axis.

    `format` is a name such as "mxfp4", or an `ny.block_format`. `scaling_mode` chooses power-of-two scales:
    "fit" (the default), "floor", "rceil", "ceil" or "even". A format with a tensor scale finds it in an extra
    pass, unless it is given. `rounding` and `seed` are as in `ny.cast`. `preset` gives another tool's bytes:
    "torchao", "microxcaling", "ggml" or "deepseek".
    """

@_library
def random_bits(shape: Any, seed: Any, *, out: Any = None) -> Any:
    """A u32 for each element: a function of the seed and of the element's row-major position modulo 2**32."""

@_library
def ravel(x: Any, *, out: Any = None) -> Any:
    """The elements in row-major order, on one axis."""

@_library
def real(x: Any, *, out: Any = None) -> Any:
    """The real part."""

@_library
def reciprocal(x: Any, *, out: Any = None) -> Any:
    """1 / x."""

@_library
def reduce(f: Any, init: Any, x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """Combines `init` and the elements along an axis, or all of them, by an associative f(a, b) of scalars.

    The elements keep their order, and `init` comes once, first. Both may be tuples, as for an argmax.
    """

@_library
def relu(x: Any, *, out: Any = None) -> Any:
    """maximum(x, 0). NaN stays NaN."""

@_library
def remainder(x: Any, y: Any, *, out: Any = None) -> Any:
    """x % y."""

@_library
def repack(weights: Any, *, out: Any = None) -> Any:
    """The same `Quantized` in a layout for `ny.linear`, for weights that are used many times."""

@_library
def repeat(x: Any, repeats: Any, axis: Any = None, *, out: Any = None) -> Any:
    """Each element `repeats` times in a row, along an axis or in the flattened tensor."""

@_library
def reshape(x: Any, shape: Any, *, out: Any = None) -> Any:
    """The same elements in row-major order under another shape, in which one size may be -1."""

@_library
def result_type(*operands: Any, out: Any = None) -> Any:
    """The dtype in which tensors, numbers or dtypes meet."""

@_library
def right_shift(x: Any, y: Any, *, out: Any = None) -> Any:
    """x >> y."""

@_library
def rint(x: Any, *, out: Any = None) -> Any:
    """The nearest integer, with ties to even."""

@_library
def rms_norm(x: Any, weight: Any = None, eps: Any = 1e-06, *, out: Any = None) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight along the last axis, in x's dtype."""

@_library
def roll(x: Any, shift: Any, axis: Any = None, *, out: Any = None) -> Any:
    """x shifted along an axis or several, or in row-major order. What leaves one end enters the other."""

@_library
def round(x: Any, decimals: Any = 0, *, out: Any = None) -> Any:
    """The nearest multiple of 10**-decimals, with ties to even: as in NumPy, by scaling there and back."""

@_library
def rsqrt(x: Any, *, out: Any = None) -> Any:
    """1 / sqrt(x), within 1.5 ulps."""

@_library
def scan(f: Any, init: Any, x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """What `reduce` gives for each prefix of an axis, or of the flattened tensor, with its last element."""

@_library
def searchsorted(ordered: Any, values: Any, side: Any = "left", *, out: Any = None) -> Any:
    """For each value, how many elements of a sorted vector are below it; with side="right", not above it."""

@_library
def sigmoid(x: Any, *, out: Any = None) -> Any:
    """1 / (1 + e**-x), within 4 ulps."""

@_library
def sign(x: Any, *, out: Any = None) -> Any:
    """-1, 0 or 1, and NaN for NaN."""

@_library
def signbit(x: Any, *, out: Any = None) -> Any:
    """Whether the sign is negative, as it is for -0."""

@_library
def silu(x: Any, *, out: Any = None) -> Any:
    """x * sigmoid(x)."""

@_library
def sin(x: Any, *, out: Any = None) -> Any:
    """The sine of an angle in radians, within 3 ulps however large the angle is."""

@_library
def softmax(x: Any, axis: Any = -1, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along an axis, without overflow. An element of -inf gives exactly 0."""

@_library
def split(x: Any, sections: Any, axis: Any = 0, *, out: Any = None) -> Any:
    """A tuple of this many equal parts, or of the parts between these positions."""

@_library
def sqrt(x: Any, *, out: Any = None) -> Any:
    """The square root, correctly rounded."""

@_library
def square(x: Any, *, out: Any = None) -> Any:
    """x * x."""

@_library
def squeeze(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """x without these unit axes, or without all: then one that is 1 only as the kernel runs is refused."""

@_library
def stack(tensors: Any, axis: Any = 0, *, out: Any = None) -> Any:
    """The tensors joined along a new axis."""

@_library
def std(
    x: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: Any = False, *, out: Any = None
) -> Any:
    """The square root of the variance."""

@_library
def subtract(x: Any, y: Any, *, out: Any = None) -> Any:
    """x - y."""

@_library
def sum(x: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False, *, out: Any = None) -> Any:
    """The sum. Floats accumulate in f32 or wider, and integers in 64 bits."""

@_library
def swapaxes(x: Any, axis1: Any, axis2: Any, *, out: Any = None) -> Any:
    """x with two axes exchanged."""

@_library
def swizzle_scales(scale: Any, *, out: Any = None) -> Any:
    """Scales [..., rows, columns], or a `Quantized`'s, as the flat 128x4 tiles that Blackwell GPUs read."""

@_library
def tabulate(shape: Any, f: Any, *, out: Any = None) -> Any:
    """The tensor whose element at (i, j, ...) is f(i, j, ...). If f gives tensors or tuples, so does this."""

@_library
def take(x: Any, indices: Any, axis: Any = None, *, out: Any = None) -> Any:
    """The elements at these indices along an axis, or in the flattened tensor."""

@_library
def take_along_axis(x: Any, indices: Any, axis: Any = -1, *, out: Any = None) -> Any:
    """For each place on the other axes, the elements at that place's own indices."""

@_library
def tanh(x: Any, *, out: Any = None) -> Any:
    """The hyperbolic tangent, within 3 ulps."""

@_library
def tensordot(a: Any, b: Any, axes: Any = 2, *, out: Any = None) -> Any:
    """The sums over a's last `axes` axes and b's first, or over the pairs that (a's axes, b's axes) names."""

@_library
def tile(x: Any, reps: Any, *, out: Any = None) -> Any:
    """x repeated as a whole, this many times along each of the last axes."""

@_library
def to_gguf(q: Any, *, out: Any = None) -> Any:
    """The u8 rows of a GGUF tensor of type MXFP4 or NVFP4. NVFP4's tensor scale is not in them."""

@_library
def trace(
    x: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, *, out: Any = None
) -> Any:
    """The sum of a `diagonal`."""

@_library
def transpose(x: Any, axes: Any = None, *, out: Any = None) -> Any:
    """x with its axes in the given order, or reversed."""

@_library
def tril(x: Any, k: Any = 0, *, out: Any = None) -> Any:
    """Each matrix with zeros above a diagonal: the main one, or the one k places above it."""

@_library
def triu(x: Any, k: Any = 0, *, out: Any = None) -> Any:
    """Each matrix with zeros below a diagonal: the main one, or the one k places above it."""

@_library
def trunc(x: Any, *, out: Any = None) -> Any:
    """The nearest integer toward zero."""

@_library
def unpack(bytes: Any, dtype: Any, count: Any = None, *, out: Any = None) -> Any:
    """The reverse of `pack`. Each row gives `count` elements, or as many as it holds."""

@_library
def unpackbits(x: Any, axis: Any = None, count: Any = None, bitorder: Any = "big", *, out: Any = None) -> Any:
    """The reverse of `packbits`, as u8: all the bits, `count` of them, or all but the last -`count`."""

@_library
def unswizzle_scales(tiles: Any, shape: Any, *, out: Any = None) -> Any:
    """The reverse of `swizzle_scales`. `shape` is that of the scales."""

@_library
def var(
    x: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: Any = False, *, out: Any = None
) -> Any:
    """The sum of squared distances from the mean, over the count less `ddof`."""

@_library
def vstack(tensors: Any, *, out: Any = None) -> Any:
    """The tensors joined along axis 0, with each vector as a row."""

@_library
def where(condition: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """x where the condition is true, and y elsewhere."""

@_library
def zeros(shape: Any, dtype: Any = ..., *, out: Any = None) -> Any:
    """A tensor of zeros."""

@_library
def zeros_like(x: Any, dtype: Any = None, *, out: Any = None) -> Any:
    """Zeros with the shape of x, and by default its dtype."""

__all__ = [  # noqa: RUF022
    "BlockFormat", "BuildReport", "CallError", "CompileError", "CompileWarning", "DType", "Data",
    "DataType", "Error", "FileError", "FloatInfo", "ForAll", "IntegerInfo", "InternalError", "Kernel",
    "Kind", "List", "Module", "Option", "Quantized", "QuantizedType", "Ref", "Statistics", "Tensor",
    "TensorType", "Tree", "Type", "TypeVar", "Unique", "absolute", "add", "allclose", "amax", "amin",
    "arange", "argmax", "argmin", "argwhere", "array", "array_equal", "array_split", "asarray",
    "ascontiguousarray", "astype", "bf16", "bfloat16", "bitcast", "bitfield_extract", "bitfield_insert",
    "bitwise_and", "bitwise_count", "bitwise_or", "bitwise_xor", "block_format", "block_format_names",
    "broadcast_to", "build", "cast", "ceil", "checkpoint", "clip", "compile", "complex128", "complex64",
    "concat", "concatenate", "conj", "copysign", "cos", "count_leading_zeros", "count_nonzero",
    "cuda_stream", "cumprod", "cumsum", "dequantize", "diag", "diagonal", "diff", "divide", "dot", "dtype",
    "dumps", "e", "einsum", "empty", "empty_like", "equal", "erf", "exp", "exp2", "expand_dims", "expm1",
    "eye", "f16", "f32", "f64", "fake_quantize", "finfo", "flip", "float16", "float32", "float4_e2m1fn",
    "float64", "float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e5m3fnu",
    "float8_e8m0fnu", "float8_ue4m3", "float_format", "floor", "floor_divide", "fma", "fmod", "frexp",
    "from_dlpack", "from_gguf", "full", "full_like", "futhark", "gelu", "greater", "greater_equal",
    "handle", "hstack", "hypot", "i16", "i32", "i4", "i64", "i8", "iinfo", "imag", "inf", "int16", "int32",
    "int4", "int64", "int8", "invert", "isclose", "isfinite", "isinf", "isnan", "kernel", "layer_norm",
    "ldexp", "left_shift", "less", "less_equal", "linear", "linspace", "load", "loads", "log", "log10",
    "log1p", "log2", "log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logsumexp", "matmul", "maximum", "mean", "meshgrid", "minimum", "mod", "moveaxis", "multiply", "nan",
    "nan_to_num", "nanmax", "nanmin", "negative", "newaxis", "norm", "not_equal", "ones", "ones_like",
    "outer", "pack", "packbits", "pad", "pi", "power", "prod", "ptp", "quantize", "random_bits", "ravel",
    "real", "reciprocal", "reduce", "release_cached_memory", "relu", "remainder", "repack", "repeat",
    "reshape", "result_type", "right_shift", "rint", "rms_norm", "rocroller", "roll", "rsqrt", "save",
    "scan", "searchsorted", "set_cuda_stream", "set_thread_count", "sigmoid", "sign", "signbit", "silu",
    "sin", "softmax", "split", "sqrt", "square", "squeeze", "stack", "statistics", "std", "subtract",
    "swapaxes", "swizzle_scales", "synchronize", "tabulate", "take", "take_along_axis", "tanh", "tensordot",
    "thread_count", "tile", "to_gguf", "trace", "transpose", "tril", "triu", "trunc", "type_of", "types_of",
    "u16", "u32", "u4", "u64", "u8", "uint16", "uint32", "uint4", "uint64", "uint8", "unpack", "unpackbits",
    "unswizzle_scales", "var", "vstack", "where", "zeros", "zeros_like"
]  # fmt: skip
