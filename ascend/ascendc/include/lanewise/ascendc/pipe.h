#pragma once

// TPipe divides the Unified Buffer among the queues and buffers that are declared here.

#include "lanewise/ascendc/events.h"
#include "lanewise/ascendc/tensors.h"

namespace AscendC {

/// A1 to CO2 belong to the cube unit, and InitBuffer refuses them.
// clang-format off
enum class TPosition : std::uint8_t {
  GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, A1, A2, B1, B2, C1, C2, CO1, CO2, MAX
};
// clang-format on
using QuePosition = TPosition;

/// Its settings concern the cube unit and the compiler, and have no effect here.
struct TQueConfig {
  bool nd2nz = false;
  bool nz2nd = false;
  bool scmBlockGroup = false;
  std::uint32_t bufferLen = 0;
  std::uint32_t bufferNumber = 0;
  std::uint32_t consumerSize = 0;
  TPosition consumer[8] = {};
  bool enableStaticEvtId = false;
  bool enableLoopQueue = false;
};

template <TPosition position = TPosition::LCM>
class TBuf;
class TPipe;

}  // namespace AscendC

namespace lanewise::ascendc::detail {

// A queue makes the pipe `to` wait for the pipe `from`.
struct Route {
  pipe_t from;
  pipe_t to;
};

constexpr Route route_between(AscendC::TPosition source, AscendC::TPosition destination) {
  using Position = AscendC::TPosition;
  if (source == Position::VECIN && destination == Position::VECOUT) return {PIPE_MTE2, PIPE_MTE3};
  if (source == Position::VECOUT && destination == Position::VECIN) return {PIPE_MTE3, PIPE_MTE2};
  if (source == Position::GM || source == Position::VECIN) return {PIPE_MTE2, PIPE_V};
  if (source == Position::VECOUT || destination == Position::GM) return {PIPE_V, PIPE_MTE3};
  return {PIPE_V, PIPE_V};
}

struct Pool {
  int id = -1;
};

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
    return push(tensor.erased(), route_, site);
  }
  template <AscendC::TPosition source, AscendC::TPosition destination, class T>
  bool EnQue(const AscendC::LocalTensor<T>& tensor, LANEWISE_SITE) {
    return push(tensor.erased(), route_between(source, destination), site);
  }
  template <AscendC::TPosition source, AscendC::TPosition destination, class T>
  AscendC::LocalTensor<T> DeQue(LANEWISE_SITE) {
    return DeQue<T>(site);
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
  Queue(AscendC::TPosition source, AscendC::TPosition destination, int depth)
      : position_(source == AscendC::TPosition::GM ? destination : source),
        route_(route_between(source, destination)),
        depth_(depth) {}

  // Returns a part of a TBuf, or all of it if `bytes` is negative.
  Local part(std::int64_t offset, std::int64_t bytes, Site site) const;

 private:
  friend class Allocator;

  void init(const Pool* pool, std::int64_t buffers, std::int64_t bytes, bool is_tbuf, Site site);
  Local allocate(Site site);
  bool push(const Local& tensor, Route route, Site site);
  Local pop(Site site);
  void release(const Local& tensor, Site site);

  AscendC::TPosition position_;
  Route route_;
  int depth_;
  int id_ = -1;
};

// Takes `bytes` from `parent`, or from the pipe if that is null, or else overlays `shared`.
LANEWISE_ASCENDC_API void init_pool(Pool& pool, const Pool* parent, std::int64_t bytes,
                                    const Pool* shared, Site site);
LANEWISE_ASCENDC_API void reset_pool(const Pool& pool, Site site);

// This is the base class of TPipe and TBufPool.
class Allocator {
 public:
  bool InitBuffer(Queue& queue, std::int64_t buffers, std::int64_t bytes, LANEWISE_SITE) {
    queue.init(pool(), buffers, bytes, false, site);
    return true;
  }
  template <AscendC::TPosition position>
  bool InitBuffer(AscendC::TBuf<position>& buffer, std::int64_t bytes, LANEWISE_SITE) {
    buffer.init(pool(), 1, bytes, true, site);
    return true;
  }
  bool InitBufPool(Allocator& inner, std::int64_t bytes, LANEWISE_SITE) {
    init_pool(inner.pool_, pool(), bytes, nullptr, site);
    return true;
  }
  bool InitBufPool(Allocator& inner, std::int64_t bytes, Allocator& shared, LANEWISE_SITE) {
    init_pool(inner.pool_, pool(), bytes, &shared.pool_, site);
    return true;
  }

 protected:
  explicit Allocator(bool is_pool) : is_pool_(is_pool) {}
  const Pool* pool() const { return is_pool_ ? &pool_ : nullptr; }

 private:
  bool is_pool_;
  Pool pool_;
};

LANEWISE_ASCENDC_API void open_pipe(AscendC::TPipe* pipe, Site site);
LANEWISE_ASCENDC_API void close_pipe(AscendC::TPipe* pipe) noexcept;
LANEWISE_ASCENDC_API AscendC::TPipe* current_pipe(Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <TPosition source, TPosition destination, std::int32_t depth, auto mask = 0>
class TQueBind : public detail::Queue {
 public:
  TQueBind() : Queue(source, destination, depth) {}
};

template <TPosition position, std::int32_t depth, auto mask = 0>
class TQue : public TQueBind<position, position, depth, mask> {};

template <TPosition position>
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

template <TPosition position, std::uint32_t bufIDSize = 4>
class TBufPool : public detail::Allocator {
 public:
  TBufPool() : Allocator(true) {}

  void Reset(LANEWISE_SITE) { detail::reset_pool(*pool(), site); }
};

class TPipe : public detail::Allocator {
 public:
  TPipe(LANEWISE_SITE) : Allocator(false) { detail::open_pipe(this, site); }
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;
  ~TPipe() { Destroy(); }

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
