#pragma once

#include <cstdint>
#include <vector>

#include "lanewise/export.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// An instruction set. `automatic` is LANEWISE_ISA if that is set, or else the widest available.
enum class Isa : std::uint8_t { automatic, portable, neon, avx2, avx512 };

/// "auto", "portable", "neon", "avx2" or "avx512".
LANEWISE_API const char* name_of(Isa isa) noexcept;

/// How a call runs. Nothing here changes a result.
struct Context {
  /// The most threads to use, counting the caller's. 0 means get_num_threads().
  int threads = 0;
  Isa isa = Isa::automatic;
  /// The cudaStream_t that work on CUDA tensors is queued on.
  void* stream = nullptr;
  /// Provides results and scratch memory on a GPU: a contiguous tensor, aligned to 16 bytes.
  /// Scratch is dropped while work on it is still queued, so memory may be reused only in the order
  /// of `stream`. Null means CUDA's stream-ordered allocator; the stream must then outlive the
  /// results.
  Tensor (*allocate)(DType dtype, const Dims& shape, Device device, void* stream) = nullptr;
};

/// Sets the process's default thread count, from 1 to 1024. 0 restores the initial default:
/// LANEWISE_NUM_THREADS, or else the cores that CPU affinity and the cgroup quota allow.
LANEWISE_API void set_num_threads(int threads);
LANEWISE_API int get_num_threads();

struct RuntimeInfo {
  const char* version;
  Isa isa;                          ///< What `automatic` chooses.
  std::vector<Isa> available_isas;  ///< The widest comes first.
  int threads;
};

LANEWISE_API RuntimeInfo runtime_info();

}  // namespace lanewise
