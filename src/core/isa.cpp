#include "core/isa.h"

#include <algorithm>
#include <cstdlib>

#include "core/fail.h"
#include "core/once.h"

namespace lanewise {
namespace detail {
namespace {

std::vector<Isa> detect_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the registers. Every CPU with AVX2 and FMA
  // has F16C.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
      isas.push_back(Isa::avx512);
    }
    isas.push_back(Isa::avx2);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::neon);
#endif
  isas.push_back(Isa::portable);
  return isas;
}

constinit Once<std::vector<Isa>> detected;
constinit Once<Isa> chosen;

const std::vector<Isa>& available_isas() { return detected.get(detect_isas); }

[[noreturn]] void fail_unavailable(const char* source, std::string_view name) {
  std::string names = "auto";
  for (const Isa isa : available_isas()) (names += ", ") += name_of(isa);
  fail_value(source, "'", name, "' is no instruction set of this machine; choose from ", names);
}

Isa default_isa() {
  return chosen.get([] {
    const char* name = std::getenv("LANEWISE_ISA");
    const Isa isa = parse_isa("LANEWISE_ISA", name != nullptr && *name != '\0' ? name : "auto");
    return isa == Isa::automatic ? available_isas().front() : isa;
  });
}

}  // namespace

Isa parse_isa(const char* source, std::string_view name) {
  if (name == name_of(Isa::automatic)) return Isa::automatic;
  for (const Isa isa : available_isas()) {
    if (name == name_of(isa)) return isa;
  }
  fail_unavailable(source, name);
}

Isa resolve_isa(const char* op, const Context& context) {
  if (context.isa == Isa::automatic) return default_isa();
  const std::vector<Isa>& isas = available_isas();
  if (std::find(isas.begin(), isas.end(), context.isa) == isas.end()) {
    fail_unavailable(op, name_of(context.isa));
  }
  return context.isa;
}

Isa& last_kernel_isa() {
  thread_local Isa isa = Isa::automatic;
  return isa;
}

}  // namespace detail

const char* name_of(Isa isa) noexcept {
  switch (isa) {
    case Isa::automatic:
      return "auto";
    case Isa::portable:
      return "portable";
    case Isa::neon:
      return "neon";
    case Isa::avx2:
      return "avx2";
    case Isa::avx512:
      return "avx512";
  }
  return "unknown";
}

RuntimeInfo runtime_info() {
  return {LANEWISE_VERSION, detail::default_isa(), detail::available_isas(), get_num_threads()};
}

}  // namespace lanewise
