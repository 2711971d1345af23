#pragma once

#include <sched.h>

#include <array>

namespace lanewise::detail {

// Holds a set of up to 8192 CPUs, which is the kernel's maximum.
using CpuSet = std::array<cpu_set_t, 8>;

// Returns the CPUs for work that the calling thread starts, or none if the system will not say.
// They are those of the thread's affinity mask. If OpenMP has pinned the thread to one of its
// places, they are those of all the places.
CpuSet allowed_cpus();

}  // namespace lanewise::detail
