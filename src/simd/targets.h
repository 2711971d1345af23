#pragma once

// This header chooses Highway's targets and dispatches among them. Include it before any Highway
// header.
//
// Lanewise uses Highway's headers and not its library: dispatch follows the Context of each call
// rather than one global choice, and nothing that links Lanewise needs Highway.

#define HWY_IS_DEBUG_BUILD 0  // Highway's assertions call into its library.
#define HWY_DISABLE_PCLMUL_AES
#define HWY_COMPILE_ALL_ATTAINABLE
#ifndef LANEWISE_HWY_AVX3  // A sanitized build sets this to 0 on a machine that could not run it.
#define LANEWISE_HWY_AVX3 HWY_AVX3
#endif
#define HWY_DISABLED_TARGETS (~(LANEWISE_HWY_AVX3 | HWY_AVX2 | LANEWISE_HWY_NEON | HWY_SCALAR))
// Highway has two portable targets, and chooses by its own version and the compiler's. We always
// take the one with a single lane. On the other, EMU128, a float divided by zero is zero since
// Highway 1.1, and GCC miscompiles it.
#define HWY_BROKEN_EMU128 1
// Since Highway 1.0.4, plain HWY_NEON needs the optional cryptography extension.
#define LANEWISE_HWY_NEON (HWY_NEON_WITHOUT_AES != 0 ? HWY_NEON_WITHOUT_AES : HWY_NEON)

#include <hwy/detect_targets.h>

#ifdef HWY_NEON_WITHOUT_AES
#define LANEWISE_CHOOSE_NEON HWY_CHOOSE_NEON_WITHOUT_AES
#else
#define HWY_NEON_WITHOUT_AES 0
#define LANEWISE_CHOOSE_NEON HWY_CHOOSE_NEON
#endif

#include <type_traits>

#include "core/isa.h"

namespace lanewise::detail {

template <class Function>
Function* for_isa(Isa isa, Function* portable, std::type_identity_t<Function>* neon,
                  std::type_identity_t<Function>* avx2, std::type_identity_t<Function>* avx512) {
  Function* const chosen = isa == Isa::avx512 ? avx512
                           : isa == Isa::avx2 ? avx2
                           : isa == Isa::neon ? neon
                                              : nullptr;
  return chosen != nullptr ? chosen : portable;
}

}  // namespace lanewise::detail

#define LANEWISE_FOR_ISA(isa, function)                                                           \
  ::lanewise::detail::for_isa(isa, HWY_CHOOSE_FALLBACK(function), LANEWISE_CHOOSE_NEON(function), \
                              HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

// Gives the address of lanewise::detail::HWY_NAMESPACE::`function` as compiled for `isa`, which
// must come from resolve_isa(). Use it inside namespace lanewise::detail, under `#if HWY_ONCE`.
#define LANEWISE_DISPATCH(isa, function) \
  (last_kernel_isa() = LANEWISE_FOR_ISA(isa, compiled_isa)(), LANEWISE_FOR_ISA(isa, function))
