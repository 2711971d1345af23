#pragma once

// Host code asks these classes about the chip. They answer from this thread's options.

#include <cstdint>

#include "lanewise/ascendc/qualifiers.h"

namespace lanewise::ascendc::detail {
LANEWISE_ASCENDC_API std::int64_t vector_cores();
LANEWISE_ASCENDC_API std::int64_t unified_buffer_bytes();
}  // namespace lanewise::ascendc::detail

namespace fe {
class PlatFormInfos {};
}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType : std::uint8_t { L0_A, L0_B, L0_C, L1, L2, UB, HBM };
enum class SocVersion : std::uint8_t {
  ASCEND910,
  ASCEND910B,
  ASCEND310P,
  ASCEND310B,
  ASCEND910_93
};

class PlatformAscendC {
 public:
  explicit PlatformAscendC(const fe::PlatFormInfos* /*platform*/) {}

  std::uint32_t GetCoreNum() const { return lanewise::ascendc::detail::vector_cores(); }
  std::uint32_t GetCoreNumAiv() const { return GetCoreNum(); }
  std::uint32_t GetCoreNumAic() const { return (GetCoreNum() + 1) / 2; }
  /// Only the Unified Buffer is modelled, so any other memory has the size 0.
  void GetCoreMemSize(CoreMemType memory, std::uint64_t& bytes) const {
    bytes = memory == CoreMemType::UB ? lanewise::ascendc::detail::unified_buffer_bytes() : 0;
  }
  std::uint32_t GetLibApiWorkSpaceSize() const { return 0; }
  SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance(const char* /*socVersion*/ = nullptr) {
    static PlatformAscendC instance(nullptr);
    return &instance;
  }
};

}  // namespace platform_ascendc
