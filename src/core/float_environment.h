#pragma once

#include <cstdint>

namespace lanewise::detail {

// While this exists, the thread rounds to nearest, keeps subnormals and traps nothing, whatever the
// caller has set. parallel_for() holds one; an operator needs its own for arithmetic outside that.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(read()) {
    if (differs()) write(kDefault);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) write(saved_);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#if defined(__x86_64__)
  using Register = std::uint32_t;
  static constexpr Register kDefault = 0x1F80;
  static constexpr Register kStatusFlags = 0x3F;
  static Register read() {
    Register value = 0;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#elif defined(__aarch64__)
  using Register = std::uint64_t;
  static constexpr Register kDefault = 0;
  static constexpr Register kStatusFlags = 0;
  static Register read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "Lanewise supports x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  Register saved_;
};

}  // namespace lanewise::detail
