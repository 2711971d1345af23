#include "point_ops/voxel_map/cell_table.h"

#include <algorithm>
#include <bit>
#include <string>

#include "core/prefetch.h"
#include "core/ranges.h"
#include "point_ops/quantize/backend.h"

namespace lanewise::detail {
namespace {

[[noreturn]] void refuse(const char* op, const Scan& scan, std::int64_t row) {
  std::array<double, 3> point{};
  for (int axis = 0; axis < 3; ++axis) {
    load_doubles(scan.xyz[axis].values.from(row), {nullptr, 1}, &point[axis]);
  }
  if (scan.pose == nullptr) refuse_far_point(op, row, point, scan.grid);
  const auto moved = [&](std::size_t axis) {
    const double* const terms = &(*scan.pose)[4 * axis];
    return terms[0] * point[0] + terms[1] * point[1] + terms[2] * point[2] + terms[3];
  };
  refuse_far_point((std::string(op) + ", after the pose").c_str(), row,
                   {moved(0), moved(1), moved(2)}, scan.grid);
}

// Returns a bit for each place that has a cell.
std::uint32_t places_in_use(const std::array<std::uint32_t, kBrickCells>& brick) {
  std::uint32_t used = 0;
#pragma GCC unroll 16
  for (std::uint32_t place = 0; place < kBrickCells; ++place)
    used += (brick[place] != 0 ? 1U : 0U) << place;
  return used;
}

}  // namespace

void CellTable::insert_runs(const char* op, Runs& runs, Isa isa, int threads) {
  constexpr std::int64_t kAhead = 16;
  if (size_ + runs.cell_count > kMostRows) fail_value(op, "the map would have 2^31 cells or more");
  const std::int64_t known = bricks_.size();
  numbers_.reserve(known, known + runs.bricks.count);
  bricks_.insert(op, runs.bricks, isa, threads);
  numbers_.extend(known, bricks_.size());

  const PagedRows::View numbers = numbers_.view();
  std::array<std::uint32_t*, 1 + KeyBlock::kSize + kAhead> lines;
  for (std::int64_t i = 0, count = runs.bricks.count; i < count; ++i) {
    lines[1 + i] = numbers.at<Brick>(runs.bricks.number[i]).data();
  }
  std::fill_n(&lines[1 + runs.bricks.count], kAhead, nullptr);
  for (std::int64_t i = 1; i <= kAhead; ++i) prefetch(lines[i]);
  auto size = static_cast<std::uint32_t>(size_);
  for (std::int64_t i = 0, line = 0, count = runs.cell_count; i < count; ++i) {
    line += runs.cells[i] / kBrickCells;
    prefetch(lines[line + kAhead]);
    // Whether a cell is new is too random to branch on.
    std::uint32_t& stored = lines[line][runs.cells[i] % kBrickCells];
    const std::uint32_t fresh = stored == 0 ? 1 : 0;
    size += fresh;
    stored |= size & -fresh;
    runs.cells[i] = stored - 1;
  }
  size_ = size;
}

// Numbering in first-seen order is serial. So the work goes in rounds, in which one task inserts
// the runs of the last round while the others spread those before them, and find the next.
void CellTable::insert_all(const char* op, const Scan& scan, std::uint32_t* ids, Isa isa,
                           int threads) {
  const RunKernels kernels = run_kernels(isa);
  const std::int64_t blocks = ceil_div(scan.count, KeyBlock::kSize);
  const std::int64_t round = threads > 1 ? std::min<std::int64_t>(blocks, 8) : 1;
  const std::shared_ptr<void> memory = allocate(2 * round * std::int64_t{sizeof(Runs)});
  const auto runs = [&](std::int64_t block) -> Runs& {
    return static_cast<Runs*>(memory.get())[block % (2 * round)];
  };
  const auto exists = [=](std::int64_t block) { return block >= 0 && block < blocks; };
  for (std::int64_t first = 0; blocks > 0 && first < blocks + 2 * round; first += round) {
    parallel_for(threads, 1 + round, [&](std::int64_t task, int /*worker*/) {
      for (std::int64_t block = first - round; task == 0 && block < first; ++block) {
        if (!exists(block)) continue;
        if (runs(block).far >= 0) refuse(op, scan, runs(block).far);
        insert_runs(op, runs(block), isa, threads);
      }
      if (task == 0) return;
      const std::int64_t block = first + task - 1;
      if (exists(block - 2 * round)) kernels.spread(runs(block), ids + runs(block).first);
      if (exists(block)) kernels.find(scan, block * KeyBlock::kSize, runs(block));
    });
  }
}

void CellTable::insert(const char* op, const Scan& scan, std::uint32_t* ids, Isa isa, int threads,
                       FunctionRef<void()> then) {
  const std::int64_t known = size_;
  const std::int64_t known_bricks = bricks_.size();
  try {
    insert_all(op, scan, ids, isa, threads);
    then();
  } catch (...) {
    if (size_ == known) throw;
    const auto forget_new = [=](KeyBlock& keys) {
      for (std::uint32_t& number : keys.number) number = number < known_bricks ? number : kNoGroup;
    };
    bricks_.renumber(forget_new, isa);
    for (std::int64_t i = 0; i < known_bricks; ++i) {
      for (std::uint32_t& stored : brick(i)) stored = stored <= known ? stored : 0;
    }
    size_ = known;
    throw;
  }
}

void CellTable::find(const Scan& scan, std::int64_t* rows, Isa isa, int threads) const {
  const RunKernels kernels = run_kernels(isa);
  for_each_range(threads, scan.count, KeyBlock::kSize, [&](std::int64_t first, std::int64_t end) {
    Runs runs;
    kernels.find(scan, first, runs);
    bricks_.find(runs.bricks, isa);
    std::int64_t line = -1;
    for (std::uint32_t& cell : std::span(runs.cells).first(runs.cell_count)) {
      const std::uint32_t number = runs.bricks.number[line += cell / kBrickCells];
      cell = number == kNoGroup ? kNoGroup : brick(number)[cell % kBrickCells] - 1;
    }
    KeyBlock::Words ids;
    kernels.spread(runs, ids.data());
    std::transform(ids.begin(), ids.begin() + (end - first), rows + first,
                   [](std::uint32_t id) { return static_cast<std::int32_t>(id); });
  });
}

void CellTable::mark_far(UnboundedGrid grid, std::array<double, 3> center, double radius,
                         std::uint32_t* numbers) const {
  const auto square = [&](int axis, std::uint32_t cell) {
    const double middle = static_cast<std::int32_t>(cell) + 0.5;
    const double offset = grid.origin[axis] + middle * grid.voxel_size[axis] - center[axis];
    return offset * offset;
  };
  bricks_.for_each([&](const KeyBlock& keys) {
    for (std::int64_t i = 0; i < keys.count; ++i) {
      const std::uint32_t x = 4 * keys.word[0][i];
      const std::uint32_t y = 4 * keys.word[1][i];
      const double height = square(2, keys.word[2][i]);
      const double corner =
          std::max(square(0, x), square(0, x + 3)) + std::max(square(1, y), square(1, y + 3));
      if (corner + height <= radius * radius) continue;
      for (std::uint32_t place = 0; place < kBrickCells; ++place) {
        const std::uint32_t stored = brick(keys.number[i])[place];
        const double distance = square(0, x + place % 4) + square(1, y + place / 4) + height;
        if (stored != 0 && distance > radius * radius) numbers[stored - 1] = kNoGroup;
      }
    }
  });
}

void CellTable::renumber(std::span<const std::uint32_t> numbers, Isa isa,
                         FunctionRef<void()> first) {
  std::vector<std::uint32_t> kept;
  kept.reserve(bricks_.size());
  std::vector<std::uint32_t> moved(bricks_.size(), kNoGroup);
  first();
  size_ = 0;
  for (std::uint32_t i = 0; i < moved.size(); ++i) {
    Brick& own = brick(i);
    std::uint32_t left = 0;
    for (std::uint32_t used = places_in_use(own); used != 0; used &= used - 1) {
      std::uint32_t& stored = own[std::countr_zero(used)];
      stored = numbers[stored - 1] + 1;
      left += std::min(stored, 1U);
    }
    if (left == 0) continue;
    size_ += left;
    moved[i] = static_cast<std::uint32_t>(kept.size());
    kept.push_back(i);
  }
  numbers_.keep(kept);
  const auto move = [&](KeyBlock& keys) {
    for (std::uint32_t& number : std::span(keys.number).first(keys.count)) number = moved[number];
  };
  bricks_.renumber(move, isa);
}

void CellTable::write_cells(std::int32_t* cells) const {
  std::vector<std::uint32_t> keys(3 * bricks_.size());
  bricks_.write_keys(keys.data());
  for (std::int64_t i = 0; i < bricks_.size(); ++i) {
    const Brick& own = brick(i);
    for (std::uint32_t used = places_in_use(own); used != 0; used &= used - 1) {
      const std::uint32_t place = std::countr_zero(used);
      const std::array cell{keys[3 * i] * 4 + place % 4, keys[3 * i + 1] * 4 + place / 4,
                            keys[3 * i + 2]};
      std::memcpy(cells + 3 * std::int64_t{own[place] - 1}, &cell, sizeof cell);
    }
  }
}

void CellTable::transfer(Archive& archive, Isa isa) {
  const std::int64_t count = archive.count(size_, 12);
  std::vector<std::int32_t> cells(3 * count);
  if (!archive.reads()) write_cells(cells.data());
  archive.bytes(cells.data(), 12 * count);
  if (!archive.reads() || count == 0) return;
  Scan scan{{}, count, UnboundedGrid(1)};
  for (int axis = 0; axis < 3; ++axis) {
    scan.xyz[axis].values = {reinterpret_cast<std::byte*>(&cells[axis]), 12, DType::int32};
  }
  std::vector<std::uint32_t> ids(count + kStride);
  insert_all("VoxelMap", scan, ids.data(), isa, 1);
  archive.require(size_ == count);
}

}  // namespace lanewise::detail
