// This binding reads the parameter groups and the state of a PyTorch optimizer for adam_step().

#include "lanewise/adam.h"

#include <cmath>
#include <cstring>

#include "bindings/arguments.h"
#include "bindings/interop.h"
#include "bindings/mapped_memory.h"
#include "bindings/torch_stable.h"
#include "core/check.h"
#include "core/machine.h"
#include "core/prefetch.h"

namespace lanewise::python {
namespace {

constexpr const char* kOp = "adam_step";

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
    __builtin_prefetch(data_);
  }

  std::int64_t load(Name name) const {
    const double count = wide_ ? load_as<double>() : load_as<float>();
    if (!(count >= 0 && count < 0x1p53) || count != std::floor(count)) {
      detail::fail_value(kOp, name, " is ", count, ", expected a whole number of at least 0");
    }
    return static_cast<std::int64_t>(count);
  }

  void store(std::int64_t count) const { wide_ ? store_as<double>(count) : store_as<float>(count); }

 private:
  template <class T>
  T load_as() const {
    T count;
    std::memcpy(&count, data_, sizeof(T));
    return count;
  }
  template <class T>
  void store_as(std::int64_t count) const {
    const auto rounded = static_cast<T>(count);
    std::memcpy(data_, &rounded, sizeof(T));
  }

  void* data_;
  bool wide_;
};

// Converting small tensors waits mostly for cache misses. So a step first collects all the objects,
// and then converts them in order while it prefetches those that follow.
class Step {
 public:
  // A group is a tuple of its parameters, their gradients, their states and its hyperparameters.
  void collect(nb::handle group) {
    const auto part = [&](int i) { return nb::tuple(nb::object(group[i])); };
    const nb::tuple params = part(0);
    const nb::tuple grads = part(1);
    const nb::tuple states = part(2);
    const nb::tuple values = part(3);
    const auto number = [&](int i) { return nb::cast<double>(values[i]); };
    const auto flag = [&](int i) { return nb::cast<bool>(values[i]); };
    const AdamSettings settings{number(0), number(1), number(2), number(3),
                                number(4), flag(5),   flag(6)};
    const bool amsgrad = flag(7);
    const bool master_weights = flag(8);
    groups_.push_back({settings, amsgrad, master_weights, params.size()});
    count_ += params.size();

    std::vector<nb::str> keys;
    for (const char* key : {"exp_avg", "exp_avg_sq", "step", "max_exp_avg_sq", "master"}) {
      keys.push_back(nb::steal<nb::str>(PyUnicode_InternFromString(key)));
    }
    for (std::size_t i = 0; i < params.size(); ++i) {
      const auto state = nb::cast<nb::dict>(states[i]);
      const auto entry = [&](int key) {
        return nb::handle(PyDict_GetItem(state.ptr(), keys[key].ptr()));
      };
      objects_.push_back(params[i]);
      objects_.push_back(grads[i]);
      for (int key = 0; key < (amsgrad ? 4 : 3); ++key) add(entry(key));
      if (master_weights) add(entry(4));
    }
  }

  AdamResult run(const AdamOptions& options) {
    parameters_.reserve(count_);
    counts_.reserve(count_);
    for (const Group& group : groups_) {
      for (std::size_t i = 0; i < group.size; ++i) convert_parameter(group);
    }
    std::int64_t elements = 0;
    for (std::int64_t i = 0; i < index_; ++i) {
      parameters_[i].step = counts_[i].load({"step", i});
      elements = std::min(elements + parameters_[i].param.size(), detail::kMaxBytes);
    }
    const Context context = context_for({});
    const AdamResult result =
        without_gil(elements, [&] { return adam_step(parameters_, options, context); });
    if (result.skipped) return result;
    for (std::int64_t i = 0; i < index_; ++i) counts_[i].store(parameters_[i].step);
    try {
      raise_torch_versions(versioned_);
    } catch (const nb::python_error&) {
      // That is the first Python code after the step, so a pending Ctrl-C is raised in it.
      raise_torch_versions(versioned_);
      throw;
    }
    return result;
  }

 private:
  struct Group {
    AdamSettings settings;
    bool amsgrad;
    bool master_weights;
    std::size_t size;
  };

  // A missing entry of the state becomes None, which the conversion refuses by name.
  void add(nb::handle object) { objects_.push_back(object ? nb::borrow(object) : nb::none()); }

  void convert_parameter(const Group& group) {
    // The next parameter's entry is about to be written, and is rarely still in the cache.
    for (std::size_t at = 0; at < sizeof(AdamParameter); at += detail::kCacheLine) {
      detail::prefetch(parameters_.data(), (index_ + 1) * sizeof(AdamParameter) + at);
    }
    if (is_torch_tensor(objects_[next_])) versioned_.append(objects_[next_]);
    AdamParameter& parameter =
        parameters_.emplace_back(AdamParameter{.param = convert("param"),
                                               .grad = convert("grad", false),
                                               .exp_avg = convert("exp_avg"),
                                               .exp_avg_sq = convert("exp_avg_sq"),
                                               .settings = group.settings});
    counts_.emplace_back(convert("step"), Name("step", index_));
    if (group.amsgrad) parameter.max_exp_avg_sq = convert("max_exp_avg_sq");
    if (group.master_weights && size_of(parameter.param.dtype()) == 2) {
      parameter.master = convert("master");
    } else if (group.master_weights) {
      ++next_;
    }
    ++index_;
  }

  TensorView convert(const char* name, bool written = true) {
    if (next_ + 10 < objects_.size()) __builtin_prefetch(objects_[next_ + 10].ptr());
    // The first tensor has been checked for tracers, so a plain one needs only its view.
    if (next_ > 0 && has_plain_type(objects_[next_])) {
      if (const auto plain = describe_plain_tensor(objects_[next_]))
        return view_in_place(*plain, written);
    }
    const Usage usage{.written = written, .ignores_grad = true, .untraced = next_ > 0};
    TensorArg tensor = tensor_arg(kOp, {name, index_}, objects_[next_], usage);
    objects_[next_++] = std::move(tensor.owner);
    return std::move(tensor.view);
  }

  TensorView view_in_place(const PlainTensor& plain, bool written) {
    TensorView view = plain.view();
    mark_if_mapped(view, objects_[next_++], written);
    return view;
  }

  std::vector<Group> groups_;
  std::size_t count_ = 0;
  std::vector<nb::object> objects_;  // Once an object is converted, this keeps its memory alive.
  std::size_t next_ = 0;             // This is the next object to convert.
  std::int64_t index_ = 0;           // This is the parameter that the object belongs to.
  std::vector<AdamParameter> parameters_;
  std::vector<StepCount> counts_;
  nb::list versioned_;  // Autograd saves parameters, but never the state of an optimizer.
};

// The result says whether the step was skipped, and gives the norm or None.
nb::tuple adam_binding(const nb::list& groups, bool skip_non_finite, nb::handle max_grad_norm,
                       double grad_scale) {
  Step step;
  for (const nb::handle group : groups) step.collect(group);
  AdamOptions options{.skip_non_finite = skip_non_finite, .grad_scale = grad_scale};
  if (!max_grad_norm.is_none()) options.max_grad_norm = nb::cast<double>(max_grad_norm);
  const AdamResult result = step.run(options);
  return nb::make_tuple(result.skipped,
                        result.grad_norm ? nb::object(nb::float_(*result.grad_norm)) : nb::none());
}

}  // namespace

void bind_adam(nb::module_& module) {
  const nb::arg arg;
  module.def("adam_step", adam_binding, arg, arg, nb::arg().none(), arg);
}

}  // namespace lanewise::python
