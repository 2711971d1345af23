#include "grouping/running/float_sums.h"

#include <bit>

#include "grouping/block_sums.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/running/float_sums.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This builds on the helpers above.
#include "grouping/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

// Adds row `indices[j]` to the group of member j. A kColumns above 0 is the number of columns.
template <class In, std::int64_t kColumns>
void fold(FloatSums& sums, const Members& block, const RowView rows, const std::uint32_t* indices) {
  constexpr std::int64_t kAhead = 80;
  const PagedRows::View open = sums.counts();
  const std::int64_t count = block.count;
  const std::int64_t last = (kColumns > 0 ? kColumns : rows.columns) * 8;
  std::array<std::intptr_t, Members::kSize + kAhead> places;
  for (std::int64_t j = 0; j < count; ++j) {
    std::int64_t group = block.group[j];
    asm("" : "+r"(group));  // The compiler's vectors for this loop are slower.
    places[j] = reinterpret_cast<std::intptr_t>(open[group]);
  }
  std::fill_n(&places[count], kAhead, reinterpret_cast<std::intptr_t>(&block));
  for (std::int64_t j = 0; j < kAhead; ++j) prefetch(nullptr, places[j]);
  for_each_index(places.data(), count, [&](std::int64_t j, std::int64_t place) HWY_ATTR {
    prefetch(nullptr, places[j + kAhead]);
    prefetch(nullptr, places[j + kAhead] + last);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): for_each_index() passes integers.
    auto* const counter = reinterpret_cast<std::uint64_t*>(place);
    auto* const to = reinterpret_cast<double*>(counter + 1);
    const std::uint64_t before = (*counter)++;
    if (HWY_UNLIKELY(block_is_full(before))) {
      close_block(sums, block.group[j], before, rows.columns, to);
    }
    const std::byte* const from = rows[indices[j]];
    for_each_vector_of_row<kColumns>(
        hn::ScalableTag<double>(), 0, rows.columns, [&](auto d, auto c) HWY_ATTR {
          hn::StoreU(hn::Add(hn::LoadU(d, to + c), load_from_row<In>(d, from, c)), d, to + c);
        });
  });
}

// Writes the members' moved x, y and z to rows of `width` values, and may spoil the value after
// each. This costs less than keeping the positions from which the cells were found.
template <class In>
void move_members(const Batch& batch, const Members& block, double* to, std::int64_t width) {
  const hn::CappedTag<double, 4> d;
  alignas(64) std::array<std::array<double, 4>, 4> terms{};
  for (int i = 0; i < 12; ++i) terms[i % 4][i / 4] = batch.pose[i];
  const std::array xyz{batch.columns[0].values, batch.columns[1].values, batch.columns[2].values};
  for (std::int64_t j = 0, count = block.count; j < count; ++j, to += width) {
    const std::int64_t row = block.row[j];
    prefetch(xyz[0][row], 2048);
    for (std::int64_t c = 0; c < 3; c += kLanes<decltype(d)>) {
      const auto term = [&](int axis) HWY_ATTR {
        const auto given =
            hn::Set(hn::Rebind<In, decltype(d)>(), load_unaligned<In>(xyz[axis][row]));
        if constexpr (sizeof(In) == 8) {
          return hn::Mul(hn::LoadU(d, &terms[axis][c]), given);
        } else {
          return hn::Mul(hn::LoadU(d, &terms[axis][c]), hn::PromoteTo(d, given));
        }
      };
      const auto turned = hn::Add(hn::Add(term(0), term(1)), term(2));
      hn::StoreU(hn::Add(turned, hn::LoadU(d, &terms[3][c])), d, to + c);
    }
  }
}

template <class In>
auto fold_for(std::int64_t columns) {
  return columns == 3 ? fold<In, 3> : columns == 4 ? fold<In, 4> : fold<In, 0>;
}

}  // namespace

auto choose_fold(DType dtype, std::int64_t columns) {
  return dtype == DType::float32 ? fold_for<float>(columns) : fold_for<double>(columns);
}

auto choose_move(DType dtype) {
  return dtype == DType::float32 ? move_members<float> : move_members<double>;
}

// `count` is a multiple of every vector's length.
void divide_sums(double* sums, const double* divisors, std::int64_t count) {
  const hn::ScalableTag<double> d;
  for (std::int64_t i = 0; i < count; i += kLanes<decltype(d)>) {
    hn::StoreU(hn::Div(hn::LoadU(d, sums + i), hn::LoadU(d, divisors + i)), d, sums + i);
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

constexpr auto kInOrder = [] {
  std::array<std::uint32_t, Members::kSize> indices{};
  for (std::uint32_t i = 0; i < indices.size(); ++i) indices[i] = i;
  return indices;
}();

}  // namespace

FloatSums::FloatSums(std::vector<Source> sources, std::int64_t filter)
    : sources_(std::move(sources)),
      filter_(filter),
      open_(8 + 8 * width()),
      firsts_(4),
      nodes_(8 + 8 * width()) {}

int FloatSums::levels_of(std::int64_t group) const {
  const std::uint64_t blocks = closed_blocks(counts().at<std::uint64_t>(group));
  return 64 - std::countl_zero(blocks);
}

std::uint32_t FloatSums::fresh() {
  const std::lock_guard lock(nodes_mutex_);
  if (free_nodes_ == 0) return static_cast<std::uint32_t>(used_nodes_++);
  --free_nodes_;
  return std::exchange(first_free_, next(first_free_));
}

// The nodes must have been reserved, since `link` points into them.
std::uint32_t FloatSums::append_level(std::uint32_t*& link) {
  const std::uint32_t node = *link = fresh();
  link = &next(node);
  return node;
}

void FloatSums::start_from(const FloatSums& other, std::int64_t groups) {
  open_.reserve(0, groups);
  firsts_.reserve(0, groups);
  nodes_.reserve(0, other.used_nodes_);
  const auto copy = [&](const std::byte* from, std::byte* to) {
    if (sources_.empty()) return;
    const auto source = std::ranges::find(other.sources_, sources_[0].column, &Source::column);
    std::memcpy(to, from + 8 * (source - other.sources_.begin()), 8 * width());
  };
  for (std::int64_t group = 0; group < groups; ++group) {
    counts().at<std::int64_t>(group) = other.counts().at<std::int64_t>(group);
    copy(other.counts()[group] + 8, counts()[group] + 8);
    const std::uint32_t* from = &other.first(group);
    std::uint32_t* link = &first(group);
    for (int level = levels_of(group); level > 0; --level, from = &other.next(*from)) {
      copy(other.sums(*from), sums(append_level(link)));
    }
  }
}

void FloatSums::prepare(const Batch& batch) {
  open_.extend(batch.known, batch.groups);
  firsts_.reserve(batch.known, batch.groups);
  // A known group may close a block at its first row. Any other takes kSumBlock rows.
  nodes_.reserve(used_nodes_,
                 used_nodes_ + std::min(batch.rows, batch.known) + batch.rows / kSumBlock);
}

void FloatSums::commit(const Batch& batch, Share share) noexcept {
  if (batch.rows == 0) return;
  std::array<Column, kMostColumns> columns{};
  for (std::int64_t c = 0; c < width(); ++c) columns[c] = batch.columns[sources_[c].column].values;
  const DType dtype = columns[0].dtype;
  const bool moves = batch.pose != nullptr && width() > 0 && sources_[0].column == 0;
  const auto move = LANEWISE_DISPATCH(batch.isa, choose_move)(dtype);
  const bool in_place = !moves && (dtype == DType::float32 || dtype == DType::float64) &&
                        are_adjacent(std::span(columns).first(width()));
  alignas(64) std::array<double, Members::kSize * kMostColumns> copies;
  const RowView rows = in_place ? RowView{columns[0].data, columns[0].stride, 0, width(), dtype}
                                : RowView{reinterpret_cast<const std::byte*>(copies.data()),
                                          8 * width(), 0, width(), DType::float64};
  const auto fold = LANEWISE_DISPATCH(batch.isa, choose_fold)(rows.dtype, width());
  const MaskedColumn filter = filter_ < 0 ? MaskedColumn{} : batch.columns[filter_];
  batch.for_each_block(share, filter, [&](const Members& block) {
    if (moves) move(batch, block, copies.data(), width());
    for (std::int64_t c = moves ? 3 : 0; !in_place && c < width(); ++c) {
      load_doubles(columns[c], {block.row.data(), block.count}, &copies[c], width());
    }
    fold(*this, block, rows, in_place ? block.row.data() : kInOrder.data());
  });
}

void FloatSums::write(Selection groups, std::int64_t first, std::int64_t end,
                      std::span<const Column> out, Isa isa) const {
  constexpr std::int64_t kBlock = 136;  // The columns of a round length would share cache sets.
  const auto divide = LANEWISE_DISPATCH(isa, divide_sums);
  const PagedRows::View open = counts();
  const std::int64_t columns = width();
  alignas(64) std::array<std::array<double, kBlock>, kMostColumns> totals{};
  alignas(64) std::array<double, kBlock> divisors;
  divisors.fill(1);
  for (; first < end; first += kBlock) {
    const std::int64_t size = std::min(kBlock, end - first);
    for (std::int64_t j = 0; j < size; ++j) {
      const std::int64_t group = groups[first + j];
      const std::byte* const row = open[group];
      prefetch(row, 4096);
      const auto count = load_unaligned<std::int64_t>(row);
      const auto* total = reinterpret_cast<const double*>(row) + 1;
      std::array<double, kMostColumns> whole;
      if (count > kSumBlock) {
        std::copy_n(total, columns, whole.begin());
        add_closed_blocks(*this, group, count, columns, whole.data());
        total = whole.data();
      }
      divisors[j] = static_cast<double>(std::max<std::int64_t>(count, 1));
      for (std::int64_t c = 0; c < kMostColumns && c < columns; ++c) totals[c][j] = total[c];
    }
    for (std::int64_t c = 0; c < columns; ++c) {
      if (out[c].data == nullptr) continue;
      if (sources_[c].mean) divide(totals[c].data(), divisors.data(), round_up(size, 8));
      store_doubles(totals[c].data(), size, out[c].from(first));
    }
  }
}

void FloatSums::keep(std::span<const std::uint32_t> kept, std::int64_t groups) noexcept {
  auto next_kept = kept.begin();
  for (std::int64_t group = 0; group < groups; ++group) {
    if (next_kept != kept.end() && *next_kept == group) {
      ++next_kept;
      continue;
    }
    for (int level = levels_of(group); level > 0; --level, ++free_nodes_) {
      const std::uint32_t node = first(group);
      first(group) = std::exchange(next(node), std::exchange(first_free_, node));
    }
  }
  open_.keep(kept);
  firsts_.keep(kept);
}

void FloatSums::transfer(Archive& archive, std::int64_t groups) {
  archive.rows(open_, groups);
  if (archive.reads()) {
    std::int64_t levels = 0;
    for (std::int64_t group = 0; group < groups; ++group) {
      archive.require(counts().at<std::uint64_t>(group) >> 62 == 0);
      levels += levels_of(group);
    }
    firsts_.reserve(0, groups);
    nodes_.reserve(0, levels);
  }
  for (std::int64_t group = 0; group < groups; ++group) {
    std::uint32_t* link = &first(group);
    for (int level = levels_of(group); level > 0; --level) {
      const std::uint32_t node =
          archive.reads() ? append_level(link) : *std::exchange(link, &next(*link));
      archive.bytes(sums(node), 8 * width());
    }
  }
}

}  // namespace lanewise::detail
#endif
