#include "aclnnop/aclnn_foreach_addcdiv_scalar.h"
#include "aclnnop/aclnn_foreach_addcdiv_scalar_v2.h"
#include "lanewise/foreach.h"
#include "runtime.h"
#include "types.h"

namespace lanewise::ascend {
namespace {

constexpr std::size_t kMostAxes = 8;
constexpr std::array kListNames{"x1", "x2", "x3", "out"};

using Lists = std::array<const aclTensorList*, kListNames.size()>;
using Views = std::array<std::vector<TensorView>, kListNames.size()>;

void check_first(const Descriptor& tensor) {
  if (tensor.type != ACL_FLOAT && tensor.type != ACL_FLOAT16 && tensor.type != ACL_BF16) {
    fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "x1[0] has dtype ", spelling(tensor.type),
         ", expected ACL_FLOAT, ACL_FLOAT16 or ACL_BF16");
  }
}

// `x1` is the tensor at the same position in the first list.
void check_member(Name name, const Descriptor& tensor, aclDataType type, const Descriptor& x1) {
  if (tensor.type != type) {
    fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, name, " has dtype ", spelling(tensor.type),
         " but x1[0] has dtype ", spelling(type));
  }
  constexpr std::array kPlain{ACL_FORMAT_ND, ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NHWC,
                              ACL_FORMAT_NCDHW};
  if (std::find(kPlain.begin(), kPlain.end(), tensor.format) == kPlain.end()) {
    fail(ACL_ERROR_FORMAT_NOT_MATCH, name, " has format ", spelling(tensor.format),
         ", expected ACL_FORMAT_ND or another that is not blocked");
  }
  if (tensor.shape.size() > kMostAxes) {
    fail(ACL_ERROR_INVALID_PARAM, name, " has rank ", tensor.shape.size(), ", expected at most ",
         kMostAxes);
  }
  if (tensor.shape != x1.shape) {
    fail(ACL_ERROR_INVALID_PARAM, name, " has shape ", tensor.shape, " but ",
         Name("x1", name.index), " has shape ", x1.shape);
  }
}

Views check_lists(Runtime& runtime, const Lists& lists, Uses& uses) {
  Views views;
  std::vector<const Descriptor*> x1;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    const auto& members = runtime.lists.at(kListNames[list], lists[list]);
    if (list > 0 && members.size() != x1.size()) {
      fail(ACL_ERROR_INVALID_PARAM, kListNames[list], " has ", members.size(),
           " tensors but x1 has ", x1.size());
    }
    views[list].reserve(members.size());
    for (std::int64_t i = 0; i < std::ssize(members); ++i) {
      const Name name(kListNames[list], i);
      const Descriptor& tensor = runtime.tensors.at(name, members[i]);
      if (x1.empty()) check_first(tensor);
      if (list == 0) x1.push_back(&tensor);
      check_member(name, tensor, x1[0]->type, *x1[i]);
      views[list].push_back(tensor.view(name, runtime.heap, uses));
    }
  }
  return views;
}

void check_real(aclDataType type) {
  if (type == ACL_COMPLEX64 || type == ACL_COMPLEX128) {
    fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "scalar has dtype ", spelling(type),
         ", expected a real one");
  }
}

// Each overload of scalar_reader returns a function that reads the scalar when the work runs.

auto scalar_reader(Runtime& runtime, const aclScalar* handle, Uses& /*uses*/) {
  const Number number = runtime.scalars.at("scalar", handle);
  check_real(number.type);
  return [number] { return read_real(number.bytes.data(), number.type); };
}

// The tensor cannot be read yet, because earlier work on the stream may still write to it.
auto scalar_reader(Runtime& runtime, const aclTensor* handle, Uses& uses) {
  const Descriptor& tensor = runtime.tensors.at("scalar", handle);
  check_real(tensor.type);
  if (tensor.elements != 1) {
    fail(ACL_ERROR_INVALID_PARAM, "scalar has shape ", tensor.shape, ", expected one element");
  }
  const void* from = tensor.view("scalar", runtime.heap, uses).data();
  return [from, type = tensor.type] { return read_real(from, type); };
}

template <class Scalar>
aclnnStatus prepare(const char* function, const char* second_function, const Lists& lists,
                    const Scalar* scalar, std::uint64_t* workspace_size, aclOpExecutor** executor) {
  return enter<Codes::aclnn>(function, [&](Runtime& runtime) {
    check_not_null("workspaceSize", workspace_size);
    check_not_null("executor", executor);
    Work work;
    Views views = check_lists(runtime, lists, work.uses);
    work.body = [views = std::move(views), read = scalar_reader(runtime, scalar, work.uses)] {
      // The operator's accuracy standard has a golden that rounds after each step.
      foreach_addcdiv(views[0], views[1], views[2], read(), Rounding::stepwise, views[3]);
    };
    *executor =
        static_cast<aclOpExecutor*>(runtime.executors.add({second_function, std::move(work)}));
    *workspace_size = 0;
  });
}

aclnnStatus launch(const char* function, void* workspace, std::uint64_t workspace_size,
                   aclOpExecutor* handle, aclrtStream stream) {
  return enqueue<Codes::aclnn>(function, stream, [&](Runtime& runtime) {
    Executor executor = runtime.executors.take("executor", handle);
    if (executor.function != function) {
      fail(ACL_ERROR_INVALID_PARAM, "executor was made for ", executor.function);
    }
    runtime.heap.check("workspace", workspace, workspace_size, executor.work.uses);
    executor.work.uses.pin();  // Refuses memory that was freed between the two calls.
    return std::move(executor.work);
  });
}

}  // namespace
}  // namespace lanewise::ascend

using namespace lanewise::ascend;

aclnnStatus aclnnForeachAddcdivScalarGetWorkspaceSize(
    const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,
    const aclTensor* scalar, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return prepare(__func__, "aclnnForeachAddcdivScalar", {x1, x2, x3, out}, scalar, workspaceSize,
                 executor);
}

aclnnStatus aclnnForeachAddcdivScalar(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return launch(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,
    const aclScalar* scalar, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return prepare(__func__, "aclnnForeachAddcdivScalarV2", {x1, x2, x3, out}, scalar, workspaceSize,
                 executor);
}

aclnnStatus aclnnForeachAddcdivScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return launch(__func__, workspace, workspaceSize, executor, stream);
}
