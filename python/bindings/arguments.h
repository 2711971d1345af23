#pragma once

// These functions convert arguments other than tensors, and prepare the context of a call.

#include <initializer_list>
#include <optional>

#include "bindings/tensors.h"
#include "lanewise/context.h"
#include "lanewise/scalar.h"

namespace lanewise::python {

// Converts a Python or NumPy number. An integer beyond 64 bits becomes a double, or with
// `saturate_integers` an infinity, which compares with every 64-bit integer as the original would.
Scalar scalar_arg(const char* op, Name name, nb::handle object, bool saturate_integers = false);

std::size_t choice_index(const char* op, Name name, nb::handle object,
                         std::initializer_list<const char*> choices);

// Returns the enumerator that a string names. `choices` are in the order of the enumerators.
template <class Enum>
Enum choice_arg(const char* op, Name name, nb::handle object,
                std::initializer_list<const char*> choices) {
  return static_cast<Enum>(choice_index(op, name, object, choices));
}

// Returns the Context for a call on tensors of this device.
Context context_for(Device device);

// Calls set_num_threads(), but the default in a worker of PyTorch's DataLoader is one thread.
void choose_threads(int threads);

// At its first call in such a worker, this replaces the inherited thread count by that default.
void notice_loader_worker();

// Releases the GIL while it lives. Unlike nanobind's, it survives the interpreter's exit.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() noexcept(false);
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};

// Runs `work` without the GIL, unless it is so short that acquiring the GIL again would cost more.
template <class Work>
auto without_gil(std::int64_t elements, const Work& work) {
  std::optional<ReleasedGil> released;
  if (elements > 2048) {
    notice_loader_worker();
    released.emplace();
  }
  return work();
}

}  // namespace lanewise::python
