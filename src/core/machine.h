#pragma once

// These functions report what the operating system says about this machine.

#include <cstdint>
#include <optional>
#include <string>

namespace lanewise::detail {

inline constexpr std::int64_t kCacheLine = 64;

inline std::int64_t offset_in_line(const void* address) {
  return reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
}

// Returns the distance, from 0 to 63 bytes, from `address` up to the start of a cache line.
inline std::int64_t bytes_to_line_start(const void* address) {
  return -reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
}

// The sizes are in bytes. Tile sizes and streaming thresholds derive from these.
struct CacheSizes {
  std::int64_t l1;
  std::int64_t l2;
  std::int64_t last_level;  // This is the part of that cache that one call can count on.
};

const CacheSizes& cache_sizes();

// Lets tests reach the paths for large inputs with small ones. No operator may be running.
void set_cache_sizes(const CacheSizes& sizes);

// Returns whether a call that touches this many bytes should use streaming stores.
inline bool exceeds_cache(std::int64_t bytes) { return bytes > cache_sizes().last_level; }

// Returns whether to read a long array from memory at four places at once. Older cores, which a
// small L2 betrays, fetch only a few lines ahead for each place, so Zen 3 gains more from this than
// from prefetching. Zen 5 loses up to half its speed.
inline bool splits_reads() { return cache_sizes().l2 <= 512 << 10; }

// Returns the number of cores that allowed_cpus() and the cgroup quota allow. Affinity is read at
// each call.
int usable_cores();

// Returns the size of physical memory, or the cgroup's limit if that is less.
std::int64_t usable_memory();

struct CgroupLimits {
  std::optional<int> cores;
  std::optional<std::int64_t> memory;
};

// Returns the tightest limits of the cgroups that the file `membership` lists, and of their
// parents. `mount` is the path of the mountinfo file.
CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount);

}  // namespace lanewise::detail
