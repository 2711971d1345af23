#pragma once

// TPipe divides the Unified Buffer among the queues and buffers that are declared here.

#include "lanewise/ascendc/events.h"
#include "lanewise/ascendc/tensors.h"

namespace AscendC {

/// A1 to CO2 belong to the cube unit, and InitBuffer refuses them.
// clang-format off
enum class TPosition : std::uint8_t {
  GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, A1, A2, B1, B2, C1, C2, CO1, CO2
};
// clang-format on
using QuePosition = TPosition;

class TPipe;

}  // namespace AscendC

namespace lanewise::ascendc::detail {

// This is the base class of TQue, TQueBind and TBuf. The queue's state is stored in the Core.
class LANEWISE_ASCENDC_API Queue {
 public:
  template <class T>
  AscendC::LocalTensor<T> AllocTensor(LANEWISE_SITE) {
    return AscendC::LocalTensor<T>(allocate(site));
  }
  template <class T>
  void AllocTensor(AscendC::LocalTensor<T>& tensor, LANEWISE_SITE) {
    tensor = AllocTensor<T>(site);
  }
  template <class T>
  bool EnQue(const AscendC::LocalTensor<T>& tensor, LANEWISE_SITE) {
    return push(tensor.erased(), site);
  }
  template <class T>
  AscendC::LocalTensor<T> DeQue(LANEWISE_SITE) {
    return AscendC::LocalTensor<T>(pop(site));
  }
  template <class T>
  void DeQue(AscendC::LocalTensor<T>& tensor, LANEWISE_SITE) {
    tensor = DeQue<T>(site);
  }
  template <class T>
  void FreeTensor(const AscendC::LocalTensor<T>& tensor, LANEWISE_SITE) {
    release(tensor.erased(), site);
  }

  std::int32_t GetTensorCountInQue(LANEWISE_SITE) const;
  bool HasTensorInQue(LANEWISE_SITE) const { return GetTensorCountInQue(site) > 0; }

 protected:
  Queue(AscendC::TPosition position, int depth) : position_(position), depth_(depth) {}

  // Returns a part of a TBuf, or all of it if `bytes` is negative.
  Local part(std::int64_t offset, std::int64_t bytes, Site site) const;

 private:
  friend class AscendC::TPipe;

  void init(std::int64_t buffers, std::int64_t bytes, bool is_tbuf, Site site);
  Local allocate(Site site);
  bool push(const Local& tensor, Site site);
  Local pop(Site site);
  void release(const Local& tensor, Site site);

  AscendC::TPosition position_;
  int depth_;
  int id_ = -1;
};

LANEWISE_ASCENDC_API void open_pipe(AscendC::TPipe* pipe, Site site);
LANEWISE_ASCENDC_API void close_pipe(AscendC::TPipe* pipe) noexcept;
LANEWISE_ASCENDC_API AscendC::TPipe* current_pipe(Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <TPosition source, TPosition destination, std::int32_t depth, auto mask = 0>
class TQueBind : public detail::Queue {
 public:
  // NOLINTNEXTLINE(bugprone-branch-clone): the two positions may be the same.
  TQueBind() : Queue(source == TPosition::GM ? destination : source, depth) {}
};

template <TPosition position, std::int32_t depth, auto mask = 0>
class TQue : public TQueBind<position, position, depth, mask> {};

template <TPosition position = TPosition::LCM>
class TBuf : public TQueBind<position, position, 0> {
 public:
  template <class T>
  LocalTensor<T> Get(LANEWISE_SITE) const {
    return LocalTensor<T>(this->part(0, -1, site));
  }
  template <class T>
  LocalTensor<T> Get(std::uint32_t elements, LANEWISE_SITE) const {
    return GetWithOffset<T>(elements, 0, site);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(std::uint32_t elements, std::uint32_t byteOffset,
                               LANEWISE_SITE) const {
    return LocalTensor<T>(this->part(byteOffset, elements * sizeof(T), site));
  }
};

class TPipe {
 public:
  TPipe(LANEWISE_SITE) { detail::open_pipe(this, site); }
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;
  ~TPipe() { Destroy(); }

  bool InitBuffer(detail::Queue& queue, std::int64_t buffers, std::int64_t bytes, LANEWISE_SITE) {
    queue.init(buffers, bytes, false, site);
    return true;
  }
  template <TPosition position>
  bool InitBuffer(TBuf<position>& buffer, std::int64_t bytes, LANEWISE_SITE) {
    buffer.init(1, bytes, true, site);
    return true;
  }

  void Destroy() { detail::close_pipe(this); }
  void Reset(LANEWISE_SITE) {
    Destroy();
    detail::open_pipe(this, site);
  }

  TEventID FetchEventID(HardEvent event, LANEWISE_SITE) {
    return detail::find_event_id(event, false, site);
  }
  template <HardEvent event>
  TEventID FetchEventID(LANEWISE_SITE) {
    return FetchEventID(event, site);
  }
  template <HardEvent event>
  TEventID AllocEventID(LANEWISE_SITE) {
    return detail::find_event_id(event, true, site);
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id, LANEWISE_SITE) {
    detail::release_event_id(event, id, site);
  }
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr(LANEWISE_SITE) { return AscendC::detail::current_pipe(site); }

namespace AscendC {
using ::GetTPipePtr;
}
