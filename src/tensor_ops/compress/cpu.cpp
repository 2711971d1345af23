// compress first copies the mask into words, and counts each chunk's rows. The sums of those counts
// place the chunks in the result, so the threads then copy them independently. Because of the copy,
// a mask that another thread changes meanwhile cannot make the rows overrun the result.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "core/isa.h"
#include "core/memory.h"
#include "core/ranges.h"
#include "elementwise/run.h"
#include "elementwise/staging.h"
#include "tensor_ops/compress/backend.h"
#include "tensor_ops/compress/kernels.h"

namespace lanewise::detail {
namespace {

// Sums `count(bytes, size)` over dense pieces of a tensor of bytes.
std::int64_t sum_over(const char* op, const TensorView& bytes, const Context& context,
                      FunctionRef<std::int64_t(const std::byte*, std::int64_t)> count) {
  ElementwisePlan plan(std::vector{OperandKind{1}});
  plan.add(bytes.shape(), std::array{&bytes});
  std::atomic<std::int64_t> sum{0};
  run_elementwise(plan, plan_threads(op, context, plan.bytes()),
                  [&](const Tile& tile) { sum += count(tile.data[0], tile.size); });
  return sum;
}

// Writes a bit for each of `rows` entries, and pads the last word with zeros.
void pack_mask(const char* op, const TensorView& mask, std::int64_t rows, std::uint64_t* words,
               const CompressKernels& kernels, const Context& context) {
  if (rows == 0) return;
  const bool packed = mask.dtype() == DType::uint8;
  const TensorView bits(words, DType::uint8, {ceil_div(rows, 8)});
  std::uint64_t& last = words[(rows - 1) / kWordBits];
  last = 0;
  ElementwisePlan plan({{packed ? 1 : OperandKind::kPacked, true}, {1}});
  plan.add(mask.shape(), std::array{&bits, &mask});
  run_elementwise(plan, plan_threads(op, context, mask.size()), [&](const Tile& tile) {
    if (packed) {
      std::memcpy(tile.data[0], tile.data[1], tile.size);
    } else {
      kernels.pack(tile.data[1], tile.size, tile.data[0]);
    }
  });
  last &= ~std::uint64_t{0} >> (-rows & (kWordBits - 1));
}

// Copies chosen rows of a tensor that has elements.
class RowCopier {
 public:
  RowCopier(const TensorView& x, const CompressKernels& kernels)
      : kernels_(kernels),
        data_(static_cast<std::byte*>(x.data())),
        element_{size_of(x.dtype())},
        stride_(x.byte_strides()[0]) {
    for (std::size_t axis = x.rank(); axis-- > 0;) {
      lengths_.push_back(x.shape()[axis]);
      strides_.push_back(x.byte_strides()[axis]);
      if (axis == 0) break;
      dense_ = dense_ && (lengths_.back() == 1 || strides_.back() == width());
      columns_ *= lengths_.back();
    }
  }

  std::int64_t width() const { return columns_ * element_.width; }

  // `words` begins with the bit of row `begin`, and the kept rows fill the range from `to` to
  // `limit`.
  void copy(const std::uint64_t* words, std::int64_t begin, std::int64_t end, std::byte* to,
            const std::byte* limit, bool from_memory) const {
    if (dense_) {
      kernels_.keep(words, {data_ + begin * stride_, stride_, width(), end - begin, from_memory},
                    to, limit);
      return;
    }
    for (std::int64_t row = begin; row < end; row += kWordBits) {
      to = copy_strided(*words++, row, std::min(kWordBits, end - row), to);
    }
  }

 private:
  // Narrow rows are staged together, since finding a row's address takes several divisions.
  std::byte* copy_strided(std::uint64_t word, std::int64_t first, std::int64_t count,
                          std::byte* to) const {
    constexpr std::int64_t kNarrow = 64;
    const StridedOperand x{data_, element_, lengths_, strides_};
    if (width() <= kNarrow && std::popcount(word) > kWordBits / 8) {
      std::array<std::byte, kWordBits * kNarrow> buffer;
      stage(x, first * columns_, count * columns_, buffer.data());
      kernels_.keep(&word, {buffer.data(), width(), width(), count}, to, to);
      return to + std::popcount(word) * width();
    }
    for (; word != 0; word &= word - 1, to += width()) {
      stage(x, (first + std::countr_zero(word)) * columns_, columns_, to);
    }
    return to;
  }

  CompressKernels kernels_;
  std::byte* data_;
  OperandKind element_;
  std::int64_t stride_;
  Dims lengths_;  // The innermost axis comes first.
  Dims strides_;
  std::int64_t columns_ = 1;
  bool dense_ = true;  // Each row's elements are adjacent and in order.
};

}  // namespace

std::int64_t cpu::count_true(const char* op, const TensorView& mask, int padding,
                             const Context& context) {
  const CompressKernels kernels = compress_kernels(resolve_isa(op, context));
  const auto kernel = mask.dtype() == DType::uint8 ? kernels.count_bits : kernels.count_bools;
  const std::int64_t all =
      sum_over(op, mask, context,
               [&](const std::byte* bytes, std::int64_t size) { return kernel(bytes, size); });
  if (padding == 0 || all == 0) return all;

  Dims shape = mask.shape();
  const std::int64_t offset = (std::exchange(shape.back(), 1) - 1) * mask.byte_strides().back();
  const TensorView last_bytes = TensorView::from_byte_strides(
      static_cast<std::byte*>(mask.data()) + offset, DType::uint8, shape, mask.byte_strides());
  return all - sum_over(op, last_bytes, context, [&](const std::byte* bytes, std::int64_t size) {
           std::int64_t count = 0;
           for (const std::byte byte : std::span(bytes, size)) {
             count += std::popcount(static_cast<unsigned>(byte >> (8 - padding)));
           }
           return count;
         });
}

void cpu::compress(const char* op, const TensorView& mask, const TensorView& x,
                   FunctionRef<void*(std::int64_t)> reserve, const Context& context) {
  const CompressKernels kernels = compress_kernels(resolve_isa(op, context));
  const std::int64_t rows = x.shape()[0];
  const std::shared_ptr<void> scratch = allocate(round_up(rows, kWordBits) / 8);
  auto* const words = static_cast<std::uint64_t*>(scratch.get());
  pack_mask(op, mask, rows, words, kernels, context);

  // A row takes at least as long as moving 16 bytes. Several chunks for each thread even out a mask
  // that keeps more of one part.
  const std::int64_t bytes = x.size() * size_of(x.dtype());
  const std::int64_t work = std::max(2 * bytes, 16 * std::min(rows, kMaxBytes / 16));
  const int threads = plan_threads(op, context, work);
  const std::int64_t chunks =
      std::clamp<std::int64_t>(work / bytes_per_thread(), 1, 16 * std::int64_t{threads});
  const std::int64_t chunk = std::max(round_up(ceil_div(rows, chunks), kWordBits), kWordBits);
  std::vector<std::int64_t> starts(ceil_div(rows, chunk) + 1);
  for_each_range(
      plan_threads(op, context, rows / 8), rows, chunk, [&](std::int64_t begin, std::int64_t end) {
        starts[begin / chunk + 1] =
            kernels.count_bits(reinterpret_cast<const std::byte*>(words + begin / kWordBits),
                               ceil_div(end - begin, 8));
      });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  auto* const result = static_cast<std::byte*>(reserve(starts.back()));
  if (bytes == 0) return;
  const RowCopier copier(x, kernels);
  // The last chunk goes first: what computed the mask has probably left those rows in the cache.
  parallel_for(threads, std::ssize(starts) - 1, [&](std::int64_t task, int /*worker*/) {
    const std::int64_t i = std::ssize(starts) - 2 - task;
    copier.copy(words + i * chunk / kWordBits, i * chunk, std::min(rows, (i + 1) * chunk),
                result + starts[i] * copier.width(), result + starts[i + 1] * copier.width(),
                exceeds_cache(bytes));
  });
}

}  // namespace lanewise::detail
