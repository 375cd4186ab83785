"""What nybble has of `numpy.linalg`."""

from ._kernel import library_kernel

__all__ = ["norm"]

norm = library_kernel("norm")
