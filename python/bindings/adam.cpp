// Reads the parameter groups and the state of a PyTorch optimizer for adam_step().

#include "lanewise/adam.h"

#include <cmath>
#include <cstring>

#include "bindings/arguments.h"
#include "bindings/interop.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

constexpr const char* kOp = "adam_step";

// Adam treats the real and the imaginary part of a complex number as two parameters.
TensorView parts_of(const TensorView& complex) {
  const DType part = complex.dtype() == DType::complex64 ? DType::float32 : DType::float64;
  Dims shape = complex.shape();
  Dims strides = complex.byte_strides();
  shape.push_back(2);
  strides.push_back(size_of(part));
  return TensorView::from_byte_strides(complex.data(), part, shape, strides, complex.device());
}

// PyTorch keeps each step count in a float tensor of one element.
class StepCount {
 public:
  StepCount(const TensorView& tensor, Name name)
      : data_(tensor.data()), wide_(tensor.dtype() == DType::float64) {
    detail::require_cpu(kOp, name, tensor);
    if (tensor.size() != 1 || (!wide_ && tensor.dtype() != DType::float32)) {
      detail::fail_type(kOp, name, " has dtype ", tensor.dtype(), " and shape ", tensor.shape(),
                        ", expected one float32 or float64");
    }
    const double count = wide_ ? load<double>() : load<float>();
    if (!(count >= 0 && count < 0x1p53) || count != std::floor(count)) {
      detail::fail_value(kOp, name, " is ", count, ", expected a whole number of at least 0");
    }
    value_ = static_cast<std::int64_t>(count);
  }

  std::int64_t value() const { return value_; }
  void store(std::int64_t count) const { wide_ ? save<double>(count) : save<float>(count); }

 private:
  template <class T>
  T load() const {
    T count;
    std::memcpy(&count, data_, sizeof(T));
    return count;
  }
  template <class T>
  void save(std::int64_t count) const {
    const auto rounded = static_cast<T>(count);
    std::memcpy(data_, &rounded, sizeof(T));
  }

  void* data_;
  bool wide_;
  std::int64_t value_;
};

// A key of a parameter's state.
struct Key {
  explicit Key(const char* name)
      : name(name), object(nb::steal(PyUnicode_InternFromString(name))) {}
  const char* name;
  nb::object object;
};

class Step {
 public:
  Step(std::size_t count, bool master_weights) : master_weights_(master_weights) {
    parameters_.reserve(count);
    counts_.reserve(count);
    owners_.reserve(7 * count);
  }

  void add(nb::handle param, nb::handle grad, nb::handle state, const AdamSettings& settings,
           bool amsgrad) {
    AdamParameter& parameter =
        parameters_.emplace_back(AdamParameter{.param = view("param", param, true),
                                               .grad = view("grad", grad, false),
                                               .exp_avg = entry(state, exp_avg_),
                                               .exp_avg_sq = entry(state, exp_avg_sq_),
                                               .settings = settings});
    if (amsgrad) parameter.max_exp_avg_sq = entry(state, max_exp_avg_sq_);
    if (master_weights_ && size_of(parameter.param.dtype()) == 2) {
      parameter.master = entry(state, master_);
    }
    parameter.step = counts_.emplace_back(entry(state, step_), Name(step_.name, index_)).value();
    elements_ = std::min(elements_ + parameter.param.size(), detail::kMaxBytes);
    ++index_;
  }

  AdamResult run(const AdamOptions& options) {
    const Context context = context_for({});
    const AdamResult result =
        without_gil(elements_, [&] { return adam_step(parameters_, options, context); });
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i].store(parameters_[i].step);
    return result;
  }

 private:
  TensorView view(const char* name, nb::handle object, bool written) {
    const Usage usage{.written = written, .ignores_grad = true, .untraced = !owners_.empty()};
    TensorArg tensor = tensor_arg(kOp, {name, index_}, object, usage);
    owners_.push_back(std::move(tensor.owner));
    if (detail::is_complex(tensor.view.dtype())) return parts_of(tensor.view);
    return std::move(tensor.view);
  }

  TensorView entry(nb::handle state, const Key& key) {
    const nb::object tensor = nb::steal(PyObject_GetItem(state.ptr(), key.object.ptr()));
    if (!tensor.is_valid()) throw nb::python_error();
    return view(key.name, tensor, true);
  }

  const Key step_{"step"};
  const Key exp_avg_{"exp_avg"};
  const Key exp_avg_sq_{"exp_avg_sq"};
  const Key max_exp_avg_sq_{"max_exp_avg_sq"};
  const Key master_{"master"};
  bool master_weights_;
  std::vector<AdamParameter> parameters_;
  std::vector<StepCount> counts_;
  std::vector<nb::object> owners_;
  std::int64_t index_ = 0;
  std::int64_t elements_ = 0;
};

// Each group is a tuple of its parameters, their gradients, their states and its hyperparameters.
// The result says whether the step was skipped, and gives the norm or None.
nb::tuple adam_binding(const nb::list& groups, bool master_weights, nb::handle max_grad_norm,
                       double grad_scale) {
  const auto part = [](nb::handle group, int i) { return nb::tuple(nb::object(group[i])); };
  std::size_t count = 0;
  for (const nb::handle group : groups) count += nb::len(nb::object(group[0]));
  Step step(count, master_weights);
  nb::list written;
  for (const nb::handle group : groups) {
    const nb::tuple params = part(group, 0);
    const nb::tuple grads = part(group, 1);
    const nb::tuple states = part(group, 2);
    const nb::tuple values = part(group, 3);
    const auto number = [&](int i) { return nb::cast<double>(values[i]); };
    const auto flag = [&](int i) { return nb::cast<bool>(values[i]); };
    const AdamSettings settings{number(0), number(1), number(2), number(3),
                                number(4), flag(5),   flag(6)};
    const bool amsgrad = flag(7);
    for (std::size_t i = 0; i < params.size(); ++i) {
      step.add(params[i], grads[i], states[i], settings, amsgrad);
    }
    written.extend(params);
  }
  AdamOptions options{.skip_non_finite = master_weights, .grad_scale = grad_scale};
  if (!max_grad_norm.is_none()) options.max_grad_norm = nb::cast<double>(max_grad_norm);
  const AdamResult result = step.run(options);
  if (!result.skipped) raise_torch_versions(written);
  return nb::make_tuple(result.skipped,
                        result.grad_norm ? nb::object(nb::float_(*result.grad_norm)) : nb::none());
}

}  // namespace

void bind_adam(nb::module_& module) {
  const nb::arg arg;
  module.def("adam_step", adam_binding, arg, arg, nb::arg().none(), arg);
}

}  // namespace lanewise::python
