#include "asdsip.h"

#include "lanewise/swap.h"
#include "runtime.h"
#include "types.h"

namespace lanewise::ascend {
namespace {

constexpr std::int64_t kMostElements = 3'600'000'000;
// The operator needs no workspace, but programs pass the size to aclrtMalloc, which refuses 0.
constexpr std::size_t kWorkspaceBytes = 64;

const Descriptor& complex_tensor(Runtime& runtime, Name name, const aclTensor* handle) {
  const Descriptor& tensor = runtime.tensors.at(name, handle);
  if (tensor.type != ACL_COMPLEX64) {
    fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, name, " has dtype ", spelling(tensor.type),
         ", expected ACL_COMPLEX64");
  }
  if (tensor.format != ACL_FORMAT_ND) {
    fail(ACL_ERROR_FORMAT_NOT_MATCH, name, " has format ", spelling(tensor.format),
         ", expected ACL_FORMAT_ND");
  }
  return tensor;
}

struct Operands {
  const Descriptor& in;
  const Descriptor& out;
};

Operands check_operands(Runtime& runtime, const aclTensor* in_handle, const aclTensor* out_handle) {
  const Descriptor& in = complex_tensor(runtime, "inTensor", in_handle);
  const Descriptor& out = complex_tensor(runtime, "outTensor", out_handle);
  const std::size_t rank = in.shape.size();
  if (rank != 2 && rank != 3) {
    fail(ACL_ERROR_OP_INPUT_NOT_MATCH, "inTensor has shape ", in.shape, ", expected rank 2 or 3");
  }
  if (in.elements > kMostElements) {
    fail(ACL_ERROR_OP_INPUT_NOT_MATCH, "inTensor has ", in.elements, " elements, expected at most ",
         kMostElements);
  }
  Dims swapped = in.shape;
  std::swap(swapped[rank - 2], swapped[rank - 1]);
  if (out.shape != swapped) {
    fail(ACL_ERROR_OP_OUTPUT_NOT_MATCH, "outTensor has shape ", out.shape, ", expected ", swapped);
  }
  return {in, out};
}

// Reports an overlap of contiguous tensors immediately. The operator finds every other overlap when
// it runs.
void check_separate(const TensorView& in, const TensorView& out) {
  if (!in.contiguous() || !out.contiguous()) return;
  const auto a = reinterpret_cast<std::uintptr_t>(in.data());
  const auto b = reinterpret_cast<std::uintptr_t>(out.data());
  if (std::max(a, b) - std::min(a, b) < in.size() * sizeof(std::complex<float>)) {
    fail(ACL_ERROR_INVALID_PARAM, "outTensor overlaps inTensor; they must be separate memory");
  }
}

void report_workspace(std::size_t* size) {
  check_not_null("size", size);
  *size = kWorkspaceBytes;
}

}  // namespace
}  // namespace lanewise::ascend

namespace AsdSip {

using namespace lanewise::ascend;

AspbStatus swapLast2AxesGetWorkspaceSize(const aclTensor* inTensor, aclTensor* outTensor,
                                         size_t* size) {
  return enter(__func__, [&](Runtime& runtime) {
    check_operands(runtime, inTensor, outTensor);
    report_workspace(size);
  });
}

AspbStatus swapLast2AxesGetWorkspaceSize(size_t* size) {
  return enter(__func__, [&](Runtime& /*runtime*/) { report_workspace(size); });
}

AspbStatus swapLast2Axes(const aclTensor* inTensor, aclTensor* outTensor, void* stream,
                         void* workspace) {
  return enqueue(__func__, stream, [&](Runtime& runtime) {
    const Operands operands = check_operands(runtime, inTensor, outTensor);
    Uses uses;
    const auto in = operands.in.view("inTensor", runtime.heap, uses);
    const auto out = operands.out.view("outTensor", runtime.heap, uses);
    check_separate(in, out);
    if (workspace != nullptr) runtime.heap.check("workspace", workspace, kWorkspaceBytes, uses);
    return Work{std::move(uses), [in, out] { lanewise::swap_last2_axes(in, out); }};
  });
}

}  // namespace AsdSip
