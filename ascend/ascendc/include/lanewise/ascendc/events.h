#pragma once

// Flags and barriers order the pipes of one core.

#include "lanewise/ascendc/qualifiers.h"

enum pipe_t : std::uint8_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_ALL };

// clang-format off
enum event_t : int {
  EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7
};

namespace AscendC {

/// In A_B, pipe B waits for pipe A. The value is 4 A + B.
enum class HardEvent : std::uint8_t {
  S_V = 1,     S_MTE2 = 2,  S_MTE3 = 3,
  V_S = 4,     V_V = 5,     V_MTE2 = 6,     V_MTE3 = 7,
  MTE2_S = 8,  MTE2_V = 9,  MTE2_MTE2 = 10, MTE2_MTE3 = 11,
  MTE3_S = 12, MTE3_V = 13, MTE3_MTE2 = 14, MTE3_MTE3 = 15,
};
// clang-format on

using TEventID = std::int8_t;

}  // namespace AscendC

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void set_flag(AscendC::HardEvent event, int id, Site site);
LANEWISE_ASCENDC_API void wait_flag(AscendC::HardEvent event, int id, Site site);
LANEWISE_ASCENDC_API AscendC::HardEvent event_between(pipe_t from, pipe_t to, Site site);
LANEWISE_ASCENDC_API void pipe_barrier(pipe_t pipe, Site site);
LANEWISE_ASCENDC_API AscendC::TEventID find_event_id(AscendC::HardEvent event, bool reserve,
                                                     Site site);
LANEWISE_ASCENDC_API void release_event_id(AscendC::HardEvent event, int id, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <HardEvent event>
void SetFlag(std::int32_t id, LANEWISE_SITE) {
  detail::set_flag(event, id, site);
}

template <HardEvent event>
void WaitFlag(std::int32_t id, LANEWISE_SITE) {
  detail::wait_flag(event, id, site);
}

template <pipe_t pipe>
void PipeBarrier(LANEWISE_SITE) {
  detail::pipe_barrier(pipe, site);
}

}  // namespace AscendC

inline void set_flag(pipe_t from, pipe_t to, int id, LANEWISE_SITE) {
  AscendC::detail::set_flag(AscendC::detail::event_between(from, to, site), id, site);
}

inline void wait_flag(pipe_t from, pipe_t to, int id, LANEWISE_SITE) {
  AscendC::detail::wait_flag(AscendC::detail::event_between(from, to, site), id, site);
}

inline void pipe_barrier(pipe_t pipe, LANEWISE_SITE) { AscendC::detail::pipe_barrier(pipe, site); }
