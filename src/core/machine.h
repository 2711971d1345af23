#pragma once

// What the operating system says about this machine.

#include <cstdint>
#include <optional>
#include <string>

namespace lanewise::detail {

inline constexpr std::int64_t kCacheLine = 64;

// How far it is from `address` up to a multiple of the cache line: 0 to 63.
inline std::int64_t bytes_to_line_start(const void* address) {
  return -reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
}

// The sizes are in bytes. Tile sizes and streaming thresholds derive from these.
struct CacheSizes {
  std::int64_t l1;
  std::int64_t l2;
  std::int64_t last_level;  // The part that one call can count on.
};

const CacheSizes& cache_sizes();

// Lets tests reach the paths for large inputs with small ones. No operator may be running.
void set_cache_sizes(const CacheSizes& sizes);

// Whether a call that touches this many bytes should use streaming stores.
inline bool exceeds_cache(std::int64_t bytes) { return bytes > cache_sizes().last_level; }

// The cores that CPU affinity and the cgroup quota allow. Affinity is read at each call.
int usable_cores();

// Physical memory, or the cgroup's limit if that is less.
std::int64_t usable_memory();

struct CgroupLimits {
  std::optional<int> cores;
  std::optional<std::int64_t> memory;
};

// The tightest limits of the cgroups in `membership` and their parents. `mount` is the mountinfo.
CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount);

}  // namespace lanewise::detail
