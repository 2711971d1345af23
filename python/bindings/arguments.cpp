#include "bindings/arguments.h"

#include <unistd.h>

#include <cmath>

#include "bindings/interop.h"
#include "bindings/testing/hooks.h"

namespace lanewise::python {
namespace {

Scalar integer_scalar(PyObject* integer, bool saturate) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(integer);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  const double rounded = PyLong_AsDouble(integer);
  const bool fits = PyErr_Occurred() == nullptr;
  PyErr_Clear();
  return fits && !saturate ? rounded : overflow * HUGE_VAL;
}

}  // namespace

Scalar scalar_arg(const char* op, Name name, nb::handle object, bool saturate_integers) {
  const nb::object number = !PyFloat_Check(object.ptr()) && is_numpy_scalar(object)
                                ? object.attr("item")()
                                : nb::borrow(object);
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  if (PyLong_Check(number.ptr())) return integer_scalar(number.ptr(), saturate_integers);
  detail::fail_type(op, name, " is of type ", Py_TYPE(object.ptr())->tp_name,
                    ", expected a real number");
}

std::size_t choice_index(const char* op, Name name, nb::handle object,
                         std::initializer_list<const char*> choices) {
  for (std::size_t i = 0; PyUnicode_Check(object.ptr()) && i < choices.size(); ++i) {
    if (PyUnicode_CompareWithASCIIString(object.ptr(), choices.begin()[i]) == 0) return i;
  }
  std::string wanted;
  for (const char* choice : choices)
    wanted += (wanted.empty() ? "'" : ", '") + std::string(choice) + "'";
  detail::fail_value(op, name, " is ", nb::repr(object).c_str(), ", expected one of ", wanted);
}

Context context_for(Device device) {
  if (device.type == DeviceType::cpu) return {.isa = forced_isa()};
  return {.stream = torch_stream(device), .allocate = allocate_with_torch};
}

// Once the interpreter is exiting, Python before 3.14 ends a daemon thread that asks for the GIL by
// unwinding its stack, which aborts the process in our frames. The thread sleeps forever instead.
[[gnu::noinline]] ReleasedGil::~ReleasedGil() noexcept(false) {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      if (!unwinding) return;
      for (;;) pause();
    }
  } sleeper;
  PyEval_RestoreThread(state_);
  sleeper.unwinding = false;
}

}  // namespace lanewise::python
