#pragma once

// These functions pass tensors between Python and C++ without copying them.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

#include "core/fail.h"
#include "lanewise/tensor.h"

namespace lanewise::python {

namespace nb = nanobind;
using detail::Name;

// This names the library that results go to. Other DLPack producers get NumPy.
enum class Framework : std::uint8_t { numpy, torch };

// This says what an operator does with a tensor argument.
struct Usage {
  bool written = false;
  // The result has no gradient anyway, so a tensor that requires one loses nothing.
  bool ignores_grad = false;
  // Only bits are moved: any numeric dtype will do, and is viewed as a known one of its width.
  bool bits_only = false;
  // An earlier tensor of the same call has shown that no tracer is recording.
  bool untraced = false;
};

// This identifies the argument that is being converted.
struct Argument {
  const char* op;
  Name name;
  Usage usage;
};

struct TensorArg {
  // GCC clears an aggregate before it fills it, which would take a fifth of a conversion's time.
  TensorArg(TensorView memory, nb::object keeper, Framework library)
      : view(std::move(memory)), owner(std::move(keeper)), framework(library) {}

  TensorView view;
  nb::object owner;  // This keeps the memory alive.
  Framework framework;
};

// Tells a tensor from a number or anything else. Python code asks this too, as `_core.is_tensor`.
bool is_tensor(nb::handle object);

// Views a NumPy array, a PyTorch tensor or anything with DLPack.
TensorArg tensor_arg(const char* op, Name name, nb::handle object, Usage usage = {});

// This holds the views of a list or tuple of tensors.
struct TensorListArg {
  Framework framework(std::size_t i) const;

  nb::tuple items;  // These are the objects that were passed.
  std::vector<TensorView> views;
  std::vector<nb::object> owners;  // These keep the memory that the items themselves do not.
};

TensorListArg tensor_list_arg(const char* op, const char* name, nb::handle list, Usage usage = {});

// Raises the version counters of PyTorch tensors. Call it after writing them.
void mark_written(const TensorArg& tensor);
void mark_written(const TensorListArg& tensors);

// Hands a result to Python. With `dtype_from`, which was viewed with `bits_only`, the result gets
// that argument's own dtype.
nb::object to_python(const Tensor& tensor, Framework framework,
                     const TensorArg* dtype_from = nullptr);

}  // namespace lanewise::python
