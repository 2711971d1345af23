#pragma once

#include <cstdint>
#include <vector>

#include "lanewise/export.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Names an instruction set. `automatic` is LANEWISE_ISA if that is set, or else the widest
/// available.
enum class Isa : std::uint8_t { automatic, portable, neon, avx2, avx512 };

/// Returns "auto", "portable", "neon", "avx2" or "avx512".
LANEWISE_API const char* name_of(Isa isa) noexcept;

/// Says how a call runs. No setting here changes a result.
struct Context {
  /// The call uses at most this many threads, counting the caller's. The value 0 means
  /// get_num_threads().
  int threads = 0;
  Isa isa = Isa::automatic;
  /// Work on CUDA tensors is queued on this cudaStream_t.
  void* stream = nullptr;
  /// Allocates results and scratch memory on a GPU, and must return a contiguous tensor that is
  /// aligned to 16 bytes. Scratch memory is released while work on it is still queued, so memory
  /// may be reused only in the order of `stream`. If this is null, Lanewise uses CUDA's
  /// stream-ordered allocator, or cudaMalloc on a device without memory pools. In both cases the
  /// stream must outlive the results.
  Tensor (*allocate)(DType dtype, const Dims& shape, Device device, void* stream) = nullptr;
};

/// Sets the process's default thread count, from 1 to 1024. The value 0 restores the initial
/// default, which is LANEWISE_NUM_THREADS, or else OMP_NUM_THREADS, or else the cores that CPU
/// affinity and the cgroup quota allow.
LANEWISE_API void set_num_threads(int threads);
LANEWISE_API int get_num_threads();

struct RuntimeInfo {
  const char* version;
  Isa isa;                          ///< `automatic` chooses this instruction set.
  std::vector<Isa> available_isas;  ///< The widest comes first.
  int threads;
};

LANEWISE_API RuntimeInfo runtime_info();

}  // namespace lanewise
