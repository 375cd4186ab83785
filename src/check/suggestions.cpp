#include "check/suggestions.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace nybble::check {
namespace {

/// The shorter names of NumPy and `math`, and the common ones of PyTorch. None is a misspelling, and its
/// neighbour means something else: `tan` is not `tanh`, nor `mod` `fmod`.
constexpr std::string_view established_names =
    " abs absolute acos acosh add addmm all allclose amax amin aminmax angle any append arange arccos "
    "arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argpartition argsort argwhere around array "
    "array2string array_equal array_equiv array_repr array_split array_str asanyarray asarray asin asinh "
    "asmatrix astype atan atan2 atanh atleast_1d atleast_2d atleast_3d average bartlett base base_repr "
    "binary_repr bincount bits bitwise_and bitwise_not bitwise_or bitwise_xor blackman block bmat bmm bool "
    "broadcast broadcast_to busday_count byte byteswap can_cast cbrt cdouble ceil celu char character "
    "choose chunk clip clongdouble column_stack comb common_type complex128 complex256 complex64 compress "
    "concat concatenate conj conjugate convolve copy copysign copyto core corrcoef correlate cos cosh cov "
    "cross csingle ctypes ctypeslib cummax cummin cumprod cumsum data datetime64 deg2rad degrees delete "
    "device diag diag_indices diagflat diagonal diff digamma digitize dist div divide divmod dot double "
    "dropout dsplit dstack dtype dtypes dump dumps e ediff1d einsum einsum_path elu emath empty empty_like "
    "eps epsneg eq equal erf erfc erfinv errstate euler_gamma exceptions exp exp2 expand expand_dims expm1 "
    "extract eye f2py fabs factorial fft fill finfo fix flags flat flatiter flatnonzero flatten flexible "
    "flip fliplr flipud float128 float16 float32 float64 float_power floating floor floor_divide fmax fmin "
    "fmod frac frexp from_dlpack frombuffer fromfile fromfunction fromiter frompyfunc fromregex fromstring "
    "fsum full full_like gamma gather gcd ge generic genfromtxt geomspace get_include getbufsize geterr "
    "geterrcall getfield glu gradient greater gt half hamming hanning hardswish hardtanh heaviside "
    "histogram histogram2d histogramdd hsplit hstack hypot i0 identity iexp iinfo imag index_exp indices "
    "inexact inf info inner insert int16 int32 int64 int8 intc integer interp intersect1d intp invert "
    "is_busday isclose iscomplex iscomplexobj isdtype isfinite isfortran isin isinf isnan isnat isneginf "
    "isposinf isqrt isreal isrealobj isscalar issubdtype item itemsize iterable kaiser kron lcm ldexp le "
    "leaky_relu left_shift lerp less less_equal lexsort lgamma lib linalg linspace load loadtxt log log10 "
    "log1p log2 log_softmax logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logit "
    "logspace logsumexp long longdouble longlong lt mT ma machep mask_indices masked_fill matmul matrix "
    "matvec max maxexp maximum mean median memmap meshgrid mgrid min minexp minimum mintypecode mish mm mod "
    "modf moveaxis mul multiply mv nan nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean "
    "nanmedian nanmin nanprod nanquantile nanstd nansum nanvar narrow nbytes ndarray ndenumerate ndim "
    "ndindex nditer ne neg negative negep nested_iters newaxis nexp nextafter nmant nonzero norm normalize "
    "not_equal number numel ogrid ones ones_like outer packbits pad partition percentile perm permute "
    "permute_dims pi piecewise place poly poly1d polyadd polyder polydiv polyfit polyint polymul polynomial "
    "polysub polyval positive pow power precision prelu printoptions prod ptp put putmask quantile rad2deg "
    "radians rand randn random ravel real rec recarray reciprocal record relu relu6 remainder repeat "
    "require reshape resize resolution result_type right_shift rint roll rollaxis roots rot90 round "
    "row_stack save savetxt savez scatter sctypeDict searchsorted select selu setbufsize setdiff1d seterr "
    "seterrcall setfield setflags setxor1d sgn shape short show_config show_runtime sign signbit sin sinc "
    "single sinh size softmin softplus softsign sort sort_complex spacing split sqrt square squeeze stack "
    "std strides strings sub subtract sum swapaxes take tan tanh tau tensordot test testing tile "
    "timedelta64 tiny to_device tobytes tofile tolist topk trace transpose trapezoid tri tril tril_indices "
    "trim_zeros triu triu_indices true_divide trunc typecodes typename typing ubyte ufunc uint uint16 "
    "uint32 uint64 uint8 uintc uintp ulong ulonglong ulp unbind unflatten union1d unique unique_all "
    "unpackbits unsqueeze unstack unwrap ushort vander var vdot vecdot vecmat vectorize view void vsplit "
    "vstack where xlogy zeros zeros_like ";

/// Other libraries' names for what nybble has.
constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
    {"cat", "concatenate"}, {"clamp", "clip"},        {"dim", "axis"},
    {"numel", "size"},      {"permute", "transpose"}, {"unsqueeze", "expand_dims"},
    {"to", "astype"}};

/// An exchange of neighbours counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> table((a.size() + 1) * (b.size() + 1));
  const auto at = [&](size_t i, size_t j) -> size_t& { return table[i * (b.size() + 1) + j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      at(i, j) = i == 0 || j == 0 ? i + j
                                  : std::min({at(i - 1, j) + 1, at(i, j - 1) + 1,
                                              at(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

size_t most_edits(std::string_view name) {
  constexpr size_t longest_compared = 64;
  if (name.size() < 2 || name.size() > longest_compared) return 0;
  if (established_names.find(fmt::format(" {} ", name)) != std::string_view::npos) return 0;
  return name.size() < 8 ? 1 : 2;
}

}  // namespace

std::string suggestion(std::string_view name, std::span<const std::string> candidates,
                       std::string_view fallback) {
  std::string_view best;
  size_t most = most_edits(name);
  for (const std::string& candidate : candidates) {
    if (most == 0) break;
    if (std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size()) > most) continue;
    if (const size_t distance = edit_distance(name, candidate); distance <= most) {
      best = candidate;
      most = distance > 0 ? distance - 1 : 0;
    }
  }
  for (const auto& [theirs, ours] : synonyms) {
    if (name == theirs && std::ranges::count(candidates, ours) > 0) best = ours;
  }
  return best.empty() ? std::string(fallback) : fmt::format("did you mean `{}`?", best);
}

}  // namespace nybble::check
