#pragma once

// A Core holds the state of the vector core that runs one block.

#include <cstdint>
#include <vector>

#include "lanewise/ascendc/copies.h"
#include "lanewise/ascendc/pipe.h"
#include "log.h"
#include "order.h"
#include "unified_buffer.h"

namespace lanewise::ascendc::detail {

class Device;
class GlobalMemory;

// A queue orders pipes as a flag does, in one direction from EnQue to DeQue, and in the other from
// FreeTensor to the AllocTensor that takes that buffer again. An EnQue may name other pipes, but
// the reverse pair is always the queue's own.
struct QueueState {
  struct Item {
    Local tensor;
    pipe_t waiter;
    Clock signal;
    Step step;
  };

  AscendC::TPosition position;
  bool is_tbuf;
  int first_buffer;
  int buffers;
  int next = 0;  // Buffers are handed out in turn, starting here.
  std::vector<Item> queued{};
  std::vector<Clock> freed{};  // There is one for each buffer.
};

struct Flag {
  // This counts SetFlag calls minus WaitFlag calls. It is negative while a pipe waits.
  int sets = 0;
  bool reserved = false;
  Step last;
  std::vector<Clock> signals;  // There is one for each SetFlag that awaits its WaitFlag.
};

struct MaskRegister {
  std::uint64_t low = ~std::uint64_t{0};  // In counter mode, this holds the count.
  std::uint64_t high = ~std::uint64_t{0};
  bool counts = false;
};

struct AtomicMode {
  Atomic kind = Atomic::none;
  Type type = Type::other;
  Step set_by;
};

struct Core {
  static constexpr int kEventKinds = 16;
  static constexpr int kEventIds = 8;

  // The new core is this thread's current core until it is destroyed.
  Core(Device& shared, std::int64_t index);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  // Returns this thread's core, and attributes its next findings to the given call, which
  // runs on `pipe`.
  static Core& enter(const char* call, Site site, pipe_t pipe = PIPE_V);
  static Core* current();

  View view(const char* name, const Local& tensor, std::int64_t alignment = kBlockBytes) {
    return {ub, name, tensor, alignment};
  }
  // Stops this block if another has failed, because it may be polling for a value from that block.
  GlobalMemory& global_memory();
  // Reports unmatched flags, and an atomic mode that the kernel left on.
  void check_at_end();
  // Reports the tensors that are still in the queues of buffers that were retired, and drops them.
  void check_retired_queues();

  Device& device;
  Log log;
  Order order;
  UnifiedBuffer ub;
  AscendC::TPipe* pipe = nullptr;
  std::vector<QueueState> queues;
  std::vector<Region> pools;
  Flag flags[kEventKinds][kEventIds];
  MaskRegister mask;
  AtomicMode atomic;
  std::uint16_t merged[4] = {};
  std::uint8_t* system_workspace = nullptr;
  Step key_test;  // This is the first TILING_KEY_IS.
  bool key_matched = false;
};

}  // namespace lanewise::ascendc::detail
