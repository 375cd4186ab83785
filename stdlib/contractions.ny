# Products over any axes. Each is transposes and sums around `linear`, whose dtypes and accuracy it has.
#
# A term is a tensor with a label for each axis: a letter, or a negative number for an axis under `...`.
import nybble as ny

_ALPHABET = _letters("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", "")


def outer(a, b):
    """Each element of a times each of b, as a matrix."""
    return ny.ravel(a)[:, None] * ny.ravel(b)


def dot(a, b):
    """The sums over a's last axis and b's second last, or its only one. With a scalar it is `*`."""
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return ny.matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def tensordot(a, b, axes=2):
    """The sums over a's last `axes` axes and b's first, or over the pairs that (a's axes, b's axes) names."""
    if not isinstance(axes, tuple):
        count = _constant(axes, "`axes`")
        assert count >= 0, f"cannot sum over {count} axes; give a count, or the axes of each side"
        axes = tuple(range(-count, 0)), tuple(range(count))
    assert len(axes) == 2, f"{axes} is not a pair; write (a's axes, b's axes)"
    ours, theirs = _axes(axes[0], a.ndim), _axes(axes[1], b.ndim)
    assert len(ours) == len(theirs), f"cannot pair the axes {axes[0]} with {axes[1]}; give as many of each"
    for i, j in zip(ours, theirs):
        detail = f"axis {i} of the first and axis {j} of the second, " + "{} and {}, must match"
        _require_equal(a.shape[i], b.shape[j], f"cannot multiply {a} and {b}", detail)
    first = _axes(None, a.ndim)
    second = [ours[_position_in(theirs, j)] if j in theirs else a.ndim + j for j in range(b.ndim)]
    return _contraction(((a, first), (b, second)), _without(first + second, ours))


def einsum(subscripts, *operands):
    """The sums of products that subscripts such as "bik,bjk->bij" describe, multiplied from left to right."""
    written, output = _parsed(subscripts)
    assert len(written) == len(operands), (
        f'"{subscripts}" does not suit {len(operands)} operands; give subscripts for each, between commas'
    )
    terms = [(x, _labels(letters, x)) for x, letters in zip(operands, written)]
    used = [label for _, labels in terms for label in labels]
    run = tuple(range(min((0, *[label for label in used if isinstance(label, int)])), 0))
    if output is None:
        output = ("...", *[letter for letter in _ALPHABET if _occurrences(used, letter) == 1])
    assert "..." in output or not run, (
        f'the result of "{subscripts}" lacks the axes under `...`; add it there'
    )
    output = _expanded(output, run)
    for label in output:
        assert label in used and _occurrences(output, label) == 1, (
            f"the result cannot have the subscript {label}; each must come from an operand, and stand once"
        )
    return _contraction([_without_repeats(*term) for term in terms], output)


def _parsed(subscripts):
    """The letters and ellipses of each operand, and those of the result or None."""
    rest = [letter for letter in _letters(subscripts, "the subscripts") if letter != " "]
    operands, current, has_arrow = (), (), False
    for _ in rest:
        if rest[:3] == (".", ".", ".") and "..." not in current:
            current, rest = (*current, "..."), rest[3:]
        elif (rest[:1] == (",",) or rest[:2] == ("-", ">")) and not has_arrow:
            has_arrow = rest[0] == "-"
            operands, current, rest = (*operands, current), (), rest[2 if has_arrow else 1 :]
        elif rest:
            assert rest[0] in _ALPHABET, (
                f'cannot read "{subscripts}"; write subscripts as in "...ik,jk->...ij"'
            )
            current, rest = (*current, rest[0]), rest[1:]
    return (operands, current) if has_arrow else ((*operands, current), None)


def _expanded(letters, run):
    return [label for letter in letters for label in (run if letter == "..." else (letter,))]


def _labels(letters, x):
    labels = _expanded(letters, tuple(range(len(letters) - 1 - x.ndim, 0)))
    assert len(labels) == x.ndim, f"the subscripts {letters} do not suit {x}; give one for each axis"
    return labels


def _occurrences(labels, label):
    return len([each for each in labels if each == label])


def _without(labels, others):
    return [label for label in labels if label not in others]


def _require_one_size(m, n, label):
    subject = "an axis under `...`" if isinstance(label, int) else f"the subscript {label}"
    _require_equal(m, n, f"{subject} has two sizes", "{} and {} must match")


def _without_repeats(x, labels):
    """The term, with a diagonal for each label that stands twice."""
    for second, label in enumerate(labels):
        first = _position_in(labels, label)
        if first < second:
            _require_one_size(x.shape[first], x.shape[second], label)
            others = labels[:first] + labels[first + 1 : second] + labels[second + 1 :]
            return _without_repeats(ny.diagonal(x, 0, first, second), (*others, label))
    return x, labels


def _arranged(term, order):
    """The tensor with its axes in this order, and a unit axis for each label that it lacks."""
    x, labels = term
    x = _transpose(x, [_position_in(labels, label) for label in order if label in labels])
    return ny.expand_dims(x, [place for place, label in enumerate(order) if label not in labels])


def _summed(term, kept, dtype):
    """The term, with only these labels."""
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return ny.sum(x, axes, dtype) if axes else x, [label for label in labels if label in kept]


def _size_of(term, label):
    return term[0].shape[_position_in(term[1], label)]


def _unstretched(term, other):
    """The term without the unit axes that would broadcast against the other's."""
    x, labels = term
    units = [
        label
        for label, size in zip(labels, x.shape)
        if label in other[1] and _is_constant(size) and size == 1
    ]
    return ny.squeeze(x, [_position_in(labels, label) for label in units]), _without(labels, units)


def _pair_product(a, b, kept, dtype):
    """One term for two, with only the labels that are kept."""
    a = _unstretched(a, b)
    b = _unstretched(b, a)
    a, b = _summed(a, kept + b[1], dtype), _summed(b, kept + a[1], dtype)
    rows, columns = _without(a[1], b[1]), _without(b[1], a[1])
    shared = _without(a[1], rows)
    for label in shared:
        _require_one_size(_size_of(a, label), _size_of(b, label), label)
    depth = _without(shared, kept)
    if not depth or not (rows or columns):  # No element is used in several sums.
        order = a[1] + columns
        return _summed((dtype(_arranged(a, order)) * dtype(_arranged(b, order)), order), kept, dtype)
    batch = _without(shared, depth)

    def sizes(term, labels):
        return [_size_of(term, label) for label in labels]

    def matrices(term, lines):
        shape = (*sizes(term, batch), _math_prod(sizes(term, lines)), _math_prod(sizes(term, depth)))
        return _reshape(_arranged(term, batch + lines + depth), shape)

    sums = ny.linear(matrices(a, rows), matrices(b, columns), dtype=dtype)
    return _reshape(sums, sizes(a, batch + rows) + sizes(b, columns)), batch + rows + columns


def _contraction(terms, output):
    if len(terms) == 1 and len(terms[0][1]) == len(output):
        return _arranged(terms[0], output)
    dtype = _product_dtype(*[x for x, _ in terms])
    total = terms[0]
    for i, term in enumerate(terms[1:], 2):
        later = [label for _, labels in terms[i:] for label in labels]
        total = _pair_product(total, term, output + later, _native(dtype))
    return dtype(_arranged(_summed(total, output, _native(dtype)), output))


_method_dot = dot
