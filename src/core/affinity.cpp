#include "core/affinity.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace lanewise::detail {
namespace {

bool same(const CpuSet& a, const CpuSet& b) { return CPU_EQUAL_S(sizeof a, a.data(), b.data()); }

bool openmp_may_pin() {
  return std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
      [](const char* name) { return std::getenv(name) != nullptr; });
}

// Each wheel brings a runtime of its own, with a name such as libgomp-a34b3233.so.1.
std::vector<std::string> openmp_runtimes() {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        if (std::strstr(library->dlpi_name, "omp") != nullptr) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        }
        return 0;
      },
      &names);
  return names;
}

// Calls `visit` with the CPUs of each place of each runtime. A runtime makes its places from the
// mask that it found, so they respect `taskset`.
void for_each_place(const auto& visit) {
  for (const std::string& name : openmp_runtimes()) {
    void* const library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
    const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
    const auto list =
        reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
    const int count = places != nullptr && size != nullptr && list != nullptr ? places() : 0;
    for (int place = 0; place < count; ++place) {
      std::vector<int> ids(size(place));
      list(place, ids.data());
      CpuSet cpus{};
      for (const int id : ids) CPU_SET_S(id, sizeof cpus, cpus.data());
      visit(cpus);
    }
    dlclose(library);
  }
}

}  // namespace

CpuSet allowed_cpus() {
  CpuSet own{};
  if (sched_getaffinity(0, sizeof own, own.data()) != 0 || !openmp_may_pin()) return own;
  // Asking the runtimes is slow, so a thread asks again only when its mask has changed.
  thread_local CpuSet asked_with{};
  thread_local CpuSet answer{};
  if (!same(own, asked_with)) {
    CpuSet all{};
    bool pinned = false;
    for_each_place([&](const CpuSet& place) {
      pinned = pinned || same(place, own);
      CPU_OR_S(sizeof all, all.data(), all.data(), place.data());
    });
    asked_with = own;
    answer = pinned ? all : own;
  }
  return answer;
}

}  // namespace lanewise::detail
