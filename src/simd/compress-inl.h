// This helper moves chosen lanes to the front of a vector.

#if defined(LANEWISE_SIMD_COMPRESS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_COMPRESS_INL_H_
#undef LANEWISE_SIMD_COMPRESS_INL_H_
#else
#define LANEWISE_SIMD_COMPRESS_INL_H_
#endif

// Kernel files include simd/vectors-inl.h before this.

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Row m of the table lists the positions of the bits that are set in m.
template <int kCount>
struct CompressTable {
  alignas(kCacheLine) std::uint32_t lanes[1 << kCount][kCount]{};

  constexpr CompressTable() {
    for (int mask = 0; mask < 1 << kCount; ++mask) {
      for (int lane = 0, kept = 0; lane < kCount; ++lane) {
        if ((mask >> lane & 1) != 0) lanes[mask][kept++] = lane;
      }
    }
  }
};

// Moves the uint32 lanes whose bit is set in `keep` to the front. Without AVX-512, the Compress of
// Highway 1.0.3 keeps its table in a local variable, which GCC copies to the stack at every use.
template <class D>
HWY_INLINE hn::Vec<D> compress([[maybe_unused]] D d, hn::Vec<D> v,
                               [[maybe_unused]] std::uint64_t keep) {
  if constexpr (kLanes<D> == 1) {
    return v;
  } else if constexpr (kLanes<D> <= 8) {
    static constexpr CompressTable<kLanes<D>> kTable;
    return highway::TableLookupLanes(v, highway::SetTableIndices(d, kTable.lanes[keep]));
  } else {
    return highway::Compress(v, hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&keep)));
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
