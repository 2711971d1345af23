// This file implements the tests' device on a real GPU. compute-sanitizer guards the ends of its
// memory.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <vector>

#include "device.h"

namespace lanewise::test {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// It does not wait for the default stream, so work that went there by mistake comes too late.
cudaStream_t stream() {
  static const cudaStream_t made = [] {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }();
  return made;
}

}  // namespace

std::shared_ptr<void> device_memory(std::int64_t bytes, bool /*guard_start*/) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

void copy_bytes(void* to, const void* from, std::int64_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  check(cudaStreamSynchronize(stream()));
}

Context device_context() { return {.stream = stream()}; }

bool survives_assertions() { return false; }

// In the global mode, CUDA fails the capture on any wait and on any allocation outside the stream.
Graph capture(const std::function<void()>& calls) {
  cudaGraph_t recorded = nullptr;
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  try {
    calls();
  } catch (...) {
    if (cudaStreamEndCapture(stream(), &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream(), &recorded));
  const std::shared_ptr<CUgraph_st> owner(recorded, cudaGraphDestroy);

  Graph graph{};
  std::size_t count = 0;
  check(cudaGraphGetNodes(recorded, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) check(cudaGraphGetNodes(recorded, nodes.data(), &count));
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type));
    graph.steps += type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemset;
    graph.allocations += type == cudaGraphNodeTypeMemAlloc;
  }
  // A result that was allocated during the capture outlives a replay, so the next one frees it.
  cudaGraphExec_t made = nullptr;
  check(cudaGraphInstantiateWithFlags(&made, recorded, cudaGraphInstantiateFlagAutoFreeOnLaunch));
  graph.replay = [owner, ready = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
    check(cudaGraphLaunch(ready.get(), stream()));
  };
  return graph;
}

}  // namespace lanewise::test
