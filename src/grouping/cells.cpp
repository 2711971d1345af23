// Cells whose extents do not fit one key are first brought together by closing the gaps along each
// axis. If they are too scattered even for that, they are grouped in steps.

#include "grouping/cells.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "core/ranges.h"
#include "grouping/gapless_axis.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {
namespace {

static_assert(CellBlock::kSize <= GaplessAxis::kBlock);

// This has all bits set for a row that has no group, and is 0 for the others.
using Absent = std::array<std::uint32_t, CellBlock::kSize>;
using PerAxis = std::array<std::vector<std::uint32_t>, 4>;

int bits_for(std::int64_t extent) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(extent - 1)));
}

bool fit_one_key(std::span<const std::int64_t> extents) {
  return KeyLayout(extents).bits <= 64 && bits_for(std::ranges::max(extents)) < 32;
}

std::span<std::uint32_t> column(CellBlock& block, int axis, std::int64_t count) {
  return {reinterpret_cast<std::uint32_t*>(block.axis[axis].data()),
          static_cast<std::size_t>(count)};
}

// Presents the caller's cells without the wide gaps between them.
class GaplessCells {
 public:
  GaplessCells(std::span<const std::int64_t> extents, std::int64_t rows, CellWriter write_cells,
               int threads)
      : extents_(extents), write_cells_(write_cells) {
    const std::int64_t drawn = std::min<std::int64_t>({rows, 16 + rows / 256, 512});
    PerAxis samples = draw(drawn, rows);
    for (int axis = 0; axis < axes(); ++axis) {
      axes_.emplace_back(extents[axis], std::move(samples[axis]), drawn);
    }
    if (std::ranges::none_of(axes_, &GaplessAxis::changes)) return;
    PerAxis strays = find_strays(rows, threads);
    for (int axis = 0; axis < axes(); ++axis) axes_[axis].set_strays(std::move(strays[axis]));
  }

  int axes() const { return static_cast<int>(extents_.size()); }
  std::int64_t extent(int axis) const { return std::max<std::int64_t>(axes_[axis].extent(), 1); }
  int bits(int axis) const { return bits_for(extent(axis)); }

  void read(std::int64_t first, std::int64_t count, CellBlock& block, Absent& absent) const {
    read_given(first, count, block, absent);
    for (int axis = 0; axis < axes(); ++axis) {
      axes_[axis].renumber(column(block, axis, count), absent.data());
    }
  }

 private:
  void read_given(std::int64_t first, std::int64_t count, CellBlock& block, Absent& absent) const {
    write_cells_(first, count, block);
    std::fill_n(absent.begin(), count, 0);
    for (int axis = 0; axis < axes(); ++axis) {
      const auto last = static_cast<std::uint32_t>(extents_[axis] - 1);
      const std::span values = column(block, axis, count);
      for (std::int64_t i = 0; i < count; ++i) absent[i] |= values[i] > last ? ~0U : 0;
    }
  }

  // Steps of the golden ratio spread the rows evenly, and keep to no period of a sensor's.
  PerAxis draw(std::int64_t count, std::int64_t rows) const {
    PerAxis samples;
    CellBlock block{};
    Absent absent;
    for (std::uint32_t i = 1; i <= count; ++i) {
      read_given(std::int64_t{i * 0x9E3779B9} * rows >> 32, 1, block, absent);
      for (int axis = 0; absent[0] == 0 && axis < axes(); ++axis) {
        samples[axis].push_back(column(block, axis, 1)[0]);
      }
    }
    return samples;
  }

  PerAxis find_strays(std::int64_t rows, int threads) const {
    PerAxis all;
    std::mutex mutex;
    for_each_range(threads, rows, chunk_size(), [&](std::int64_t begin, std::int64_t end) {
      PerAxis own;
      CellBlock block{};
      Absent absent;
      for (std::int64_t first = begin; first < end; first += CellBlock::kSize) {
        const std::int64_t count = std::min(CellBlock::kSize, end - first);
        read_given(first, count, block, absent);
        for (int axis = 0; axis < axes(); ++axis) {
          axes_[axis].find_strays(column(block, axis, count), absent.data(), own[axis]);
        }
      }
      const std::lock_guard lock(mutex);
      for (int axis = 0; axis < axes(); ++axis) {
        all[axis].insert(all[axis].end(), own[axis].begin(), own[axis].end());
      }
    });
    return all;
  }

  std::span<const std::int64_t> extents_;
  CellWriter write_cells_;
  std::vector<GaplessAxis> axes_;
};

// A step's key is a row's group from the step before, followed by as many axes as fit. That keeps
// the sorted order too. The key passes through a CellBlock as three fields.
struct Step {
  static constexpr int kFieldBits = 22;

  KeyLayout layout() const {
    const auto field = [&](int i) {
      return std::int64_t{1} << std::clamp(bits - i * kFieldBits, 0, kFieldBits);
    };
    return KeyLayout(std::array{field(2), field(1), field(0)});
  }

  void write_keys(std::int64_t first, std::int64_t count, CellBlock& block) const {
    Absent absent;
    cells.read(first, count, block, absent);
    std::array<std::uint64_t, CellBlock::kSize> keys{};
    for (std::int64_t i = 0; earlier != nullptr && i < count; ++i) {
      keys[i] = earlier[first + i];
      absent[i] |= static_cast<std::uint32_t>(keys[i] >> 32);
    }
    for (int axis = first_axis; axis < end_axis; ++axis) {
      const int width = cells.bits(axis);
      const std::span values = column(block, axis, count);
      for (std::int64_t i = 0; i < count; ++i) keys[i] = keys[i] << width | values[i];
    }
    for (int field = 0; field < 3; ++field) {
      const std::span to = column(block, 2 - field, count);
      for (std::int64_t i = 0; i < count; ++i) {
        const auto rest = static_cast<std::uint32_t>(keys[i] >> (field * kFieldBits));
        to[i] = (rest & ((1U << kFieldBits) - 1)) | absent[i];
      }
    }
  }

  const GaplessCells& cells;
  const std::int64_t* earlier = nullptr;  // It holds each row's group, or -1.
  int first_axis = 0;
  int end_axis = 0;
  int bits = 0;
};

}  // namespace

CellGroups group_cells(std::span<const std::int64_t> extents, std::int64_t rows, bool sorted,
                       CellWriter write_cells, Isa isa, int threads) {
  CellGroups result{{}, 0, fit_one_key(extents)};
  const auto find = [&](const KeyLayout& key, CellWriter write) {
    result.groups = {};  // The memory of an earlier step is freed first.
    result.groups = OwnedGroups({key, rows, threads, Lookup::automatic, sorted}, isa);
    result.count = result.groups->find(write, threads);
  };
  if (result.keys_are_cells) {
    find(KeyLayout(extents), write_cells);
    return result;
  }
  const GaplessCells cells(extents, rows, write_cells, threads);
  std::vector<std::int64_t> shorter(cells.axes());
  for (int axis = 0; axis < cells.axes(); ++axis) shorter[axis] = cells.extent(axis);
  if (fit_one_key(shorter)) {
    find(KeyLayout(shorter), [&](std::int64_t first, std::int64_t count, CellBlock& block) {
      Absent absent;
      cells.read(first, count, block, absent);
      const std::span marks = column(block, 0, count);
      for (std::int64_t i = 0; i < count; ++i) marks[i] |= absent[i];
    });
    return result;
  }
  const Tensor ids(DType::int64, {rows});
  for (Step step{cells};;) {
    while (step.end_axis < cells.axes() && step.bits + cells.bits(step.end_axis) <= 64) {
      step.bits += cells.bits(step.end_axis++);
    }
    find(step.layout(), [&](std::int64_t first, std::int64_t count, CellBlock& block) {
      step.write_keys(first, count, block);
    });
    if (step.end_axis == cells.axes()) return result;
    result.groups->number(result.count, 0, 0, threads);
    result.groups->write_ids(0, ids.data_as<std::int64_t>(), threads);
    step.earlier = ids.data_as<std::int64_t>();
    step.first_axis = step.end_axis;
    step.bits = bits_for(result.count + 1);
  }
}

}  // namespace lanewise::detail
