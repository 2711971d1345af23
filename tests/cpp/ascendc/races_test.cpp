// These tests cover the checks for cores that access the same memory without synchronising.

#include <memory>
#include <thread>

#include "findings.h"

namespace lanewise::test {
namespace {

// Core 0 does `first`, and then core 1 `second`, but the checker cannot see what orders them.
std::function<void()> in_turn(const std::function<void()>& first,
                              const std::function<void()>& second) {
  return [=, done = std::make_shared<std::atomic<bool>>(false)] {
    if (GetBlockIdx() == 0) {
      first();
      *done = true;
    } else {
      while (!*done) std::this_thread::yield();
      second();
    }
  };
}

TEST(AscendCChecks, CoresThatShareBytes) {
  const Gm<int32_t> x(64, 0);
  const auto write = [&] { DataCopy(x[0], ramp<int32_t>(16), 16); };
  const auto read = [&] { DataCopy(blank<int32_t>(16), x[0], 16); };
  const auto add = [&] {
    SetAtomicAdd<int32_t>();
    FAULTY(DataCopy(x[8], ramp<int32_t>(8), 8));
    SetAtomicNone();
  };
  const auto overwrite = [&] { FAULTY(DataCopy(x[15], ramp<int32_t>(8, 100), 8)); };
  fails({Check::race, "DataCopy", "byte 60 of an allocation, and core 0 writes it too", 2, 1},
        in_turn(write, overwrite));
  fails({Check::race, "DataCopy", "without atomics", 2, 1}, in_turn(write, add));
  fails({Check::race, "DataCopy", "updates it atomically", 2, 1}, in_turn(add, overwrite));
  warns({Check::race, "DataCopy", "the same value", 2, 1},
        in_turn(write, [&] { FAULTY(DataCopy(x[8], ramp<int32_t>(8, 8), 8)); }));
  warns({Check::race, "GetValue", "core 0 writes it with no SyncAll", 2, 1},
        in_turn(write, [&] { FAULTY(x[0].GetValue(3)); }));
  warns({Check::race, "DataCopy", "core 0 reads it with no SyncAll", 2, 1},
        in_turn(read, overwrite));
  const auto read_all = [&] { DataCopy(blank<int32_t>(64), x[0], 64); };
  fails({Check::race, "DataCopy", "core 0 reads it with no SyncAll", 2, 1},
        in_turn(read_all, overwrite));
  fails({Check::race, "DataCopy", "core 0 writes it with no SyncAll", 2, 1},
        in_turn(write, [&] { FAULTY(DataCopy(blank<int32_t>(64), x[0], 64)); }));
  run(2, in_turn(add, add));
  run(2, in_turn(write, [&] { DataCopy(x[16], ramp<int32_t>(8), 8); }));
  run(2, [&] {
    if (GetBlockIdx() == 0) write();
    SyncAll();
    if (GetBlockIdx() == 1) overwrite();
  });
}

TEST(AscendCChecks, CoresThatShareAScalarCacheLine) {
  const Gm<int32_t> x(64, 0);
  const auto set_first = [&] { x[0].SetValue(0, 1); };
  const auto set_last = [&] { FAULTY(x[0].SetValue(15, 2)); };
  const auto copy = [&] { FAULTY(DataCopy(x[4], ramp<int32_t>(8), 8)); };
  fails({Check::race, "SetValue", "same 64-byte line", 2, 1}, in_turn(set_first, set_last));
  fails({Check::race, "SetValue", "same 64-byte line", 2, 1}, in_turn(copy, set_last));
  fails({Check::race, "DataCopy", "same 64-byte line", 2, 1}, in_turn(set_first, copy));
  run(2, in_turn(set_first, [&] { x[0].SetValue(16, 2); }));

  const auto publish = [&](bool cleans) {
    if (GetBlockIdx() == 0) set_first();
    if (cleans) DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(x[0]);
    SyncAll();
    if (GetBlockIdx() == 1) FAULTY(x[0].GetValue(0));
  };
  warns({Check::race, "GetValue", "has not written that cache line back", 2, 1},
        [&] { publish(false); });
  run(2, [&] { publish(true); });
}

}  // namespace
}  // namespace lanewise::test
