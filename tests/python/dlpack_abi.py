"""DLPack's structures in ctypes, to make tensors that no framework would and to read what nybble exports."""

import ctypes as c

READ_ONLY, COPIED, PADDED = 1, 2, 4
F32 = (2, 32, 1)

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Legacy(c.Structure):
    name = b"dltensor"
    _fields_ = (("tensor", DLTensor), ("context", c.c_void_p), ("deleter", Deleter))


class Versioned(c.Structure):
    name = b"dltensor_versioned"
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


def _python_api(name, result, *parameters):
    return c.PYFUNCTYPE(result, *parameters)((name, c.pythonapi))


_new_capsule = _python_api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
_get_pointer = _python_api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
_set_name = _python_api("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)
_USED = b"used_dltensor_versioned"


def read(capsule, kind=Versioned):
    managed = kind.from_address(_get_pointer(capsule, kind.name))
    managed.capsule = capsule
    return managed


def claim(capsule):
    """Takes the tensor, so that the caller must run its deleter."""
    managed = read(capsule)
    _set_name(capsule, _USED)
    return managed


class Producer:
    """Exports the memory of a NumPy array under any description, and counts the deleter's calls."""

    def __init__(
        self, memory, shape, dtype=F32, *, strides=None, offset=0, flags=0, device=(1, 0), version=(1, 3)
    ):
        self.memory, self.deleted = memory, 0
        self._arrays = [None if each is None else (c.c_int64 * len(each))(*each) for each in (shape, strides)]
        tensor = DLTensor(memory.ctypes.data, device, len(shape), *dtype, *self._arrays, offset)
        self._deleter = Deleter(self._delete)
        if version:
            self._managed = Versioned(version, None, self._deleter, flags, tensor)
        else:
            self._managed = Legacy(tensor, None, self._deleter)

    def _delete(self, _):
        self.deleted += 1

    def __dlpack__(self, **options):
        if options and isinstance(self._managed, Legacy):
            raise TypeError("__dlpack__() takes no keyword arguments")
        return _new_capsule(c.addressof(self._managed), self._managed.name, None)
