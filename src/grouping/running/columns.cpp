#include "grouping/running/columns.h"

#include <algorithm>
#include <bit>

#include "core/ranges.h"
#include "grouping/running/table.h"

namespace lanewise::detail {
namespace {

// float64 holds the sum of 2^37 integers of 16 bits, so their means are exact too.
bool sums_as_floats(RunningColumns::Kind kind) {
  return is_float(kind.dtype) ? kind.reduce <= MapReduce::sum
                              : kind.reduce == MapReduce::mean && size_of(kind.dtype) <= 2;
}

bool lacks_any(const MaskedColumn& column, std::int64_t rows) {
  for (std::int64_t row = 0; column.missing.data != nullptr && row < rows; ++row) {
    if (column.lacks(row)) return true;
  }
  return false;
}

// Returns the first row of each new group.
std::vector<Opener> find_leaders(const Batch& batch) {
  std::vector<Opener> leaders(batch.groups - batch.known);
  for (std::uint32_t row = 0, found = 0; found < leaders.size(); ++row) {
    leaders[found] = {row, batch.ids[row]};
    found += batch.ids[row] == batch.known + found ? 1 : 0;
  }
  return leaders;
}

// Returns the rows that have a value for a group without any, from the last to the first.
std::vector<Opener> find_openers(const Batch& batch, const MaskedColumn& column,
                                 PagedRows::View counts) {
  std::vector<Opener> openers;
  for (auto row = static_cast<std::uint32_t>(batch.rows); row-- > 0;) {
    const std::uint32_t group = batch.ids[row];
    if (group == kNoGroup || column.lacks(row) || counts.at<std::int64_t>(group) > 0) continue;
    openers.push_back({row, group});
  }
  return openers;
}

}  // namespace

RunningColumns::RunningColumns(const char* op, std::span<const Kind> kinds) {
  std::vector<std::vector<FloatSums::Source>> sources(1);
  for (std::int64_t column = 0; const Kind kind : kinds) {
    State& state = columns_.emplace_back(State{kind, nullptr, nullptr});
    if (sums_as_floats(kind)) {
      if (std::ssize(sources.back()) == FloatSums::kMostColumns) sources.emplace_back();
      sources.back().push_back({column, kind.reduce == MapReduce::mean});
    } else {
      state.reducer = make_reducer(op, kind.dtype, kind.reduce);
    }
    ++column;
  }
  for (const auto& own : sources) {
    sums_.push_back(std::make_unique<FloatSums>(own, -1));
    for (const FloatSums::Source source : own) columns_[source.column].sums = sums_.back().get();
  }
  for (State& state : columns_) {
    if (state.reducer) state.sums = sums_[0].get();
  }
}

// The shared sums go on adding the column up, which keeps their layout, but are no longer read.
void RunningColumns::allow_gaps(std::int64_t column, std::int64_t groups) {
  State& state = columns_[column];
  std::vector<FloatSums::Source> sources;
  if (!state.reducer) sources.push_back({column, state.kind.reduce == MapReduce::mean});
  auto own = std::make_unique<FloatSums>(sources, column);
  own->start_from(*state.sums, groups);
  sums_.push_back(std::move(own));
  state.sums = sums_.back().get();
  state.has_gaps = true;
}

void RunningColumns::prepare(const Batch& batch, int threads) {
  std::vector<std::int64_t> reduced;
  for (std::int64_t column = 0; column < std::ssize(columns_); ++column) {
    if (!columns_[column].has_gaps && lacks_any(batch.columns[column], batch.rows)) {
      allow_gaps(column, batch.known);
    }
    if (columns_[column].reducer) reduced.push_back(column);
  }
  for (const auto& sums : sums_) sums->prepare(batch);
  if (reduced.empty()) return;
  const std::vector<Opener> leaders = find_leaders(batch);
  parallel_for(threads, std::ssize(reduced), [&](std::int64_t task, int /*worker*/) {
    const State& state = columns_[reduced[task]];
    const MaskedColumn& column = batch.columns[reduced[task]];
    if (!state.has_gaps) return state.reducer->prepare(batch, column, leaders);
    state.reducer->prepare(batch, column, find_openers(batch, column, state.sums->counts()));
  });
}

void RunningColumns::add(const Batch& batch, int threads) {
  // Every part reads all the ids, so more than a few gain nothing.
  const std::uint32_t parts = std::bit_floor(static_cast<std::uint32_t>(std::min(threads, 8)));
  const auto commit = [&](std::int64_t task, int /*worker*/) {
    const Share share{static_cast<std::uint32_t>(task % parts), parts};
    const std::int64_t column = task / parts - std::ssize(sums_);
    if (column < 0) return sums_[task / parts]->commit(batch, share);
    const auto& reducer = columns_[column].reducer;
    if (reducer) reducer->commit(batch, batch.columns[column], share);
  };
  try {
    prepare(batch, threads);
    // No task throws, so this can fail only before the first.
    parallel_for(threads, parts * (std::ssize(sums_) + std::ssize(columns_)), commit);
  } catch (...) {
    for (const State& state : columns_) {
      if (state.reducer) state.reducer->undo();
    }
    throw;
  }
}

DType RunningColumns::result_dtype(std::int64_t column, Selection groups) const {
  const State& state = columns_[column];
  return state.reducer ? state.reducer->result_dtype(state.kind.dtype, groups) : state.kind.dtype;
}

bool RunningColumns::write_reduced(std::int64_t column, Selection groups, Column out) const {
  const State& state = columns_[column];
  const DType dtype = result_dtype(column, groups);
  if (dtype == out.dtype) return state.reducer->write(groups, state.sums->counts(), out);
  // No 64-bit integers come here, so float64 holds every value.
  const std::shared_ptr<void> memory = allocate(groups.count * size_of(dtype));
  const Column own{static_cast<std::byte*>(memory.get()), size_of(dtype), dtype};
  state.reducer->write(groups, state.sums->counts(), own);
  std::array<double, 256> values;
  for (std::int64_t first = 0; first < groups.count; first += std::ssize(values)) {
    const std::int64_t count = std::min<std::int64_t>(std::ssize(values), groups.count - first);
    load_doubles(own.from(first), {nullptr, count}, values.data());
    store_doubles(values.data(), count, out.from(first));
  }
  return true;
}

std::int64_t RunningColumns::write(Selection groups, std::span<const MaskedColumn> out, Isa isa,
                                   int threads) const {
  if (groups.count == 0) return -1;
  for_each_range(threads, groups.count, 1 << 14, [&](std::int64_t first, std::int64_t end) {
    for (const auto& sums : sums_) {
      std::array<Column, FloatSums::kMostColumns> own{};
      for (std::size_t c = 0; c < sums->sources().size(); ++c) {
        const std::int64_t column = sums->sources()[c].column;
        if (columns_[column].sums == sums.get()) own[c] = out[column].values;
      }
      if (!sums->sources().empty()) sums->write(groups, first, end, own, isa);
    }
  });
  std::vector<std::uint8_t> overflows(columns_.size());
  parallel_for(threads, std::ssize(columns_), [&](std::int64_t column, int /*worker*/) {
    const State& state = columns_[column];
    const auto [values, missing] = out[column];
    if (state.reducer && !write_reduced(column, groups, values)) overflows[column] = 1;
    for (std::int64_t i = 0; missing.data != nullptr && i < groups.count; ++i) {
      const bool lacks = state.has_gaps && state.sums->counts().at<std::int64_t>(groups[i]) == 0;
      *missing[i] = static_cast<std::byte>(lacks);
      if (lacks) std::memset(values[i], 0, size_of(values.dtype));
    }
  });
  const auto found = std::ranges::find(overflows, 1);
  return found == overflows.end() ? -1 : found - overflows.begin();
}

void RunningColumns::keep(std::span<const std::uint32_t> numbers,
                          std::span<const std::uint32_t> kept, Isa isa) {
  for (const State& state : columns_) {
    if (state.reducer) state.reducer->prepare_to_keep(numbers, isa);
  }
  for (const State& state : columns_) {
    if (state.reducer) state.reducer->keep(kept);
  }
  for (const auto& sums : sums_) sums->keep(kept, std::ssize(numbers));
}

void RunningColumns::transfer(Archive& archive, std::int64_t groups, Isa isa) {
  const auto shared = std::ssize(sums_) - std::ranges::count(columns_, true, &State::has_gaps);
  for (std::int64_t i = 0; i < shared; ++i) sums_[i]->transfer(archive, groups);
  for (std::int64_t column = 0; column < std::ssize(columns_); ++column) {
    const State& state = columns_[column];
    if (archive.number(state.has_gaps ? 1 : 0, 1) == 1) {
      if (archive.reads()) allow_gaps(column, 0);
      state.sums->transfer(archive, groups);
    }
    if (state.reducer) state.reducer->transfer(archive, groups, isa);
  }
}

}  // namespace lanewise::detail
