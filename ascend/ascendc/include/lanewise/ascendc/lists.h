#pragma once

// A list of tensors reaches a kernel as one pointer to these 64-bit words:
// - the byte offset of the addresses;
// - for each tensor, its rank plus 2^32 times the number of tensors, and then its lengths;
// - the address of each tensor.
// A list without tensors has only the first word.

#include "lanewise/ascendc/system.h"

namespace AscendC {

template <class T>
class TensorDesc {
 public:
  /// GetDesc copies the lengths to this array.
  void SetShapeAddr(std::uint64_t* lengths) { copy_ = lengths; }
  std::uint64_t GetDim() const { return rank_; }
  std::uint64_t GetIndex() const { return index_; }
  std::uint64_t GetShape(std::uint32_t axis, LANEWISE_SITE) const {
    return lengths_[detail::check_list_index("GetShape", axis, rank_, site)];
  }
  __gm__ T* GetDataPtr() const { return data_; }
  GlobalTensor<T> GetDataObj() const {
    std::uint64_t elements = 1;
    for (std::uint32_t axis = 0; axis < rank_; ++axis) elements *= lengths_[axis];
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data_, elements);
    return tensor;
  }

 private:
  friend class ListTensorDesc;

  std::uint64_t* copy_ = nullptr;
  const std::uint64_t* lengths_ = nullptr;
  std::uint32_t rank_ = 0;
  std::uint32_t index_ = 0;
  T* data_ = nullptr;
};

class ListTensorDesc {
 public:
  ListTensorDesc() = default;
  ListTensorDesc(__gm__ void* list, std::uint32_t /*length*/ = ~0U,
                 std::uint32_t /*shapeSize*/ = ~0U)
      : words_(static_cast<const std::uint64_t*>(list)) {}
  void Init(__gm__ void* list, std::uint32_t /*length*/ = ~0U, std::uint32_t /*shapeSize*/ = ~0U) {
    *this = list;
  }

  std::uint32_t GetSize() const {
    return words_ == nullptr || words_[0] <= 8 ? 0 : words_[1] >> 32;
  }

  template <class T>
  __gm__ T* GetDataPtr(std::uint32_t index, LANEWISE_SITE) const {
    detail::check_list_index("GetDataPtr", index, GetSize(), site);
    return detail::from_bits<T*>(words_[words_[0] / 8 + index]);
  }

  template <class T>
  void GetDesc(TensorDesc<T>& desc, std::uint32_t index, LANEWISE_SITE) {
    desc.data_ = GetDataPtr<T>(index, site);
    if (index < cursor_index_) *this = const_cast<std::uint64_t*>(words_);
    for (; cursor_index_ < index; ++cursor_index_) cursor_ += 1 + (words_[cursor_] & ~0U);
    desc.index_ = index;
    desc.rank_ = words_[cursor_] & ~0U;
    desc.lengths_ = words_ + cursor_ + 1;
    for (std::uint32_t axis = 0; axis < desc.rank_ && desc.copy_ != nullptr; ++axis)
      desc.copy_[axis] = desc.lengths_[axis];
  }

 private:
  const std::uint64_t* words_ = nullptr;
  // The last tensor that was described starts at this word, so a walk through the list is linear.
  std::uint64_t cursor_ = 1;
  std::uint32_t cursor_index_ = 0;
};

}  // namespace AscendC
