#include <cstring>
#include <string>

#include "bridge.h"

namespace nybble::python {
namespace {

struct {
  PyObject* error;
  PyObject* compile;
  PyObject* call;
  PyObject* file;
  PyObject* internal;
} classes;

/// A message may quote a source line cut in the middle of a character.
void set_error(PyObject* type, const std::exception& error) {
  auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
  PyErr_SetObject(type, nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace")).ptr());
}

/// Throws on what is not nybble's.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const CompileError& error) {
    set_error(classes.compile, error);
  } catch (const CallError& error) {
    set_error(classes.call, error);
  } catch (const FileError& error) {
    set_error(classes.file, error);
  } catch (const Error& error) {
    set_error(classes.error, error);
  } catch (const InternalError& error) {
    set_error(classes.internal, error);
  }
}

}  // namespace

void bind_errors(nb::module_& module) {
  auto define = [&](const char* name, PyObject* base, const char* doc) {
    PyObject* type = PyErr_NewExceptionWithDoc((std::string("nybble.") + name).c_str(), doc, base, nullptr);
    module.attr(name) = nb::handle(type);
    return type;
  };
  classes.error = define("Error", PyExc_Exception, "Everything that bad input can raise.");
  classes.compile = define("CompileError", classes.error, "The source of a kernel is wrong.");
  classes.call =
      define("CallError", classes.error, "The arguments of a call, or the data in them, are wrong.");
  classes.file = define("FileError", classes.error, "A file is missing or malformed.");
  classes.internal = define("InternalError", PyExc_RuntimeError, "A fault of nybble's own.");
  nb::register_exception_translator(translate);
}

void raise_in_python() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(classes.internal, error);
  }
}

void rethrow(nb::python_error& error) {
  if (error.matches(classes.call)) throw CallError(nb::str(error.value()).c_str());
  throw std::move(error);
}

}  // namespace nybble::python
