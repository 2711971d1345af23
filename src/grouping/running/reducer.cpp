#include "grouping/running/reducer.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "grouping/ranks.h"
#include "grouping/rows.h"
#include "grouping/running/table.h"

namespace lanewise::detail {
namespace {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

// Calls `body(row, group)` for each value, and prefetches the groups' `state`.
template <class Body>
void for_each_value(const Batch& batch, const MaskedColumn& column, Share share,
                    PagedRows::View state, const Body& body) {
  constexpr std::int64_t kAhead = 24;
  batch.for_each_block(share, column, [&](const Members& block) {
    const Body own = body;  // Copies stay in registers while the state is stored.
    const PagedRows::View rows = state;
    for (std::int64_t j = 0, count = block.count; j < count; ++j) {
      if (j + kAhead < count) prefetch(rows[block.group[j + kAhead]]);
      own(block.row[j], block.group[j]);
    }
  });
}

// Keeps each group's first, lowest or highest value. As in segment_reduce(), the first of equal
// values stays, and so does the first NaN.
template <class Bits>
class Chosen : public ColumnReducer {
 public:
  Chosen(DType dtype, MapReduce reduce) : ranking_(dtype), reduce_(reduce) {}

  void prepare(const Batch& batch, const MaskedColumn& column,
               std::span<const Opener> openers) override {
    values_.extend(batch.known, batch.groups);
    const PagedRows::View values = values_.view();
    const Column from = column.values;
    for (const auto [row, group] : openers)
      values.at<Bits>(group) = load_unaligned<Bits>(from[row]);
  }

  void commit(const Batch& batch, const MaskedColumn& column, Share share) noexcept override {
    if (reduce_ == MapReduce::first) return;
    const PagedRows::View values = values_.view();
    const std::uint64_t flip = reduce_ == MapReduce::min ? ~std::uint64_t{0} : 0;
    const auto merit = [flip, ranking = ranking_](Bits bits) {
      return ranking.is_nan(bits) ? ~std::uint64_t{0} : ranking.rank(bits) ^ flip;
    };
    for_each_value(batch, column, share, values, [=](std::int64_t row, std::int64_t group) {
      const auto value = load_unaligned<Bits>(column.values[row]);
      Bits& best = values.at<Bits>(group);
      best = merit(value) > merit(best) ? value : best;
    });
  }

  bool write(Selection groups, PagedRows::View /*counts*/, Column out) const override {
    const PagedRows::View values = values_.view();
    for (std::int64_t i = 0; i < groups.count; ++i) {
      std::memcpy(out[i], values[groups[i]], sizeof(Bits));
    }
    return true;
  }

  void keep(std::span<const std::uint32_t> kept) noexcept override { values_.keep(kept); }

  void transfer(Archive& archive, std::int64_t groups, Isa /*isa*/) override {
    archive.rows(values_, groups);
  }

 protected:
  PagedRows values_{sizeof(Bits)};
  Ranking ranking_;

 private:
  MapReduce reduce_;
};

// Most groups have one value, so only those that differ from the first are counted. A group's next
// few values have a small count in a layer, which is a dense array. Further values, and what a
// layer's count cannot hold, go to a table of pairs of a group and a value.
template <class Bits>
class Mode : public Chosen<Bits> {
 public:
  Mode(const char* op, DType dtype)
      : Chosen<Bits>(dtype, MapReduce::first), op_(op), floats_(is_float(dtype)) {
    layers_.reserve(kLayers);
  }

  void prepare(const Batch& batch, const MaskedColumn& column,
               std::span<const Opener> openers) override {
    Chosen<Bits>::prepare(batch, column, openers);
    const PagedRows::View firsts = this->values_.view();
    for (const Opener opener : floats_ ? openers : openers.first(0)) {
      firsts.at<Bits>(opener.group) = plain(firsts.at<Bits>(opener.group));
    }
    for (PagedRows& layer : layers_) layer.extend(batch.known, batch.groups);
    const Column from = column.values;
    if (stays_constant(batch, from)) return;
    KeyBlock pairs{};
    for_each_value(
        batch, column, {}, firsts, [&, from, firsts](std::int64_t row, std::uint32_t group) {
          const Bits value = plain(load_unaligned<Bits>(from[row]));
          if (value == firsts.at<Bits>(group) || count_in_layer(group, value, batch.groups)) return;
          pairs.push(key_of(group, value));
          if (pairs.count == KeyBlock::kSize) number_pairs(pairs, batch.isa);
        });
    number_pairs(pairs, batch.isa);
  }

  void undo() noexcept override {
    for (std::size_t depth = 0; depth < layers_.size(); ++depth) {
      for (const std::uint32_t group : pending_.counted[depth]) --slot(depth, group).count;
    }
    pending_ = {};
  }

  void commit(const Batch& /*batch*/, const MaskedColumn& /*column*/,
              Share share) noexcept override {
    if (share.part != 0) return;
    for (const std::uint32_t pair : pending_.pairs) ++pairs_.count(pair);
    pending_ = {};
  }

  bool write(Selection groups, PagedRows::View counts, Column out) const override {
    Chosen<Bits>::write(groups, counts, out);
    if (layers_.empty() || groups.count == 0) return true;
    std::vector<Vote> votes(pairs_.table.size() > 0 ? groups[groups.count - 1] + 1 : 0);
    for_each_pair([&](std::uint32_t group, Bits value, std::int64_t count) {
      if (group >= votes.size()) return;
      votes[group].others += count;
      for (std::size_t depth = 0; depth < layers_.size(); ++depth) {
        if (slot(depth, group).value == value) count += slot(depth, group).count;
      }
      offer(votes[group], value, count);
    });
    for (std::int64_t i = 0; i < groups.count; ++i) {
      const std::int64_t group = groups[i];
      if (slot(0, group).count == 0) continue;
      Vote vote = votes.empty() ? Vote{} : votes[group];
      for (std::size_t depth = 0; depth < layers_.size(); ++depth) {
        const Slot& held = slot(depth, group);
        vote.others += held.count;
        offer(vote, held.value, held.count);
      }
      offer(vote, load_unaligned<Bits>(out[i]), counts.at<std::int64_t>(group) - vote.others);
      std::memcpy(out[i], &vote.value, sizeof(Bits));
    }
    return true;
  }

  void prepare_to_keep(std::span<const std::uint32_t> numbers, Isa isa) override {
    std::vector<std::pair<std::array<std::uint32_t, 3>, std::int64_t>> kept;
    for_each_pair([&](std::uint32_t group, Bits value, std::int64_t count) {
      if (group >= numbers.size() || numbers[group] == kNoGroup) return;
      kept.emplace_back(key_of(numbers[group], value), count);
    });
    kept_pairs_ = {};
    kept_pairs_.table.reserve(std::ssize(kept), isa, 1);
    KeyBlock keys{};
    for (const auto& [key, count] : kept) {
      keys.push(key);
      if (keys.count < KeyBlock::kSize) continue;
      insert(kept_pairs_, keys, isa);
      keys.count = 0;
    }
    insert(kept_pairs_, keys, isa);
    for (std::int64_t i = 0; i < std::ssize(kept); ++i) kept_pairs_.count(i) = kept[i].second;
  }

  void keep(std::span<const std::uint32_t> kept) noexcept override {
    Chosen<Bits>::keep(kept);
    for (PagedRows& layer : layers_) layer.keep(kept);
    pairs_ = std::exchange(kept_pairs_, {});
  }

  void transfer(Archive& archive, std::int64_t groups, Isa isa) override {
    Chosen<Bits>::transfer(archive, groups, isa);
    const std::size_t layers = archive.number(std::ssize(layers_), kLayers);
    while (layers_.size() < layers) layers_.emplace_back(sizeof(Slot));
    for (PagedRows& layer : layers_) archive.rows(layer, groups);
    pairs_.table.transfer(archive, isa);
    archive.rows(pairs_.counts, pairs_.table.size());
  }

 private:
  static constexpr std::size_t kLayers = 4;

  struct [[gnu::packed]] Slot {
    Bits value;
    std::uint8_t count;  // It is 0 for a free slot.
  };

  // A batch that failed may have left pairs here, which have a count of 0.
  struct Pairs {
    std::int64_t& count(std::int64_t pair) const { return counts.view().at<std::int64_t>(pair); }

    KeyTable table;
    PagedRows counts{sizeof(std::int64_t)};
  };

  struct Vote {
    std::int64_t others = 0;  // This many values differ from the first.
    std::int64_t count = 0;
    Bits value = 0;
  };

  static std::array<std::uint32_t, 3> key_of(std::uint32_t group, std::uint64_t value) {
    return {group, static_cast<std::uint32_t>(value >> 32), static_cast<std::uint32_t>(value)};
  }

  // All NaNs are one value, and so are both zeros.
  Bits plain(Bits bits) const {
    return floats_ ? static_cast<Bits>(this->ranking_.bits(this->ranking_.rank(bits))) : bits;
  }

  // Many columns, such as most flags of LAS, hold one value throughout.
  bool stays_constant(const Batch& batch, Column from) {
    if (batch.rows == 0) return true;
    const auto first = load_unaligned<Bits>(from[0]);
    if (batch.known == 0) constant_ = first;
    if (constant_ != first) constant_.reset();
    if (!constant_) return false;
    Bits differences = 0;
    for (std::int64_t row = 0; row < batch.rows; ++row)
      differences |= load_unaligned<Bits>(from[row]) ^ first;
    if (differences != 0) constant_.reset();
    return differences == 0;
  }

  Slot& slot(std::size_t depth, std::int64_t group) const {
    return layers_[depth].view().template at<Slot>(group);
  }

  void offer(Vote& vote, Bits value, std::int64_t count) const {
    const Ranking& ranking = this->ranking_;
    if (count > vote.count ||
        (count == vote.count && ranking.rank(value) < ranking.rank(vote.value))) {
      vote.count = count;
      vote.value = value;
    }
  }

  bool count_in_layer(std::uint32_t group, Bits value, std::int64_t groups) {
    for (std::size_t depth = 0; depth < kLayers; ++depth) {
      if (depth == layers_.size()) {
        PagedRows layer(sizeof(Slot));
        layer.extend(0, groups);
        layers_.push_back(std::move(layer));
      }
      Slot& held = slot(depth, group);
      if (held.count != 0 && held.value != value) continue;
      if (held.count == 255) return false;
      pending_.counted[depth].push_back(group);
      held = {value, static_cast<std::uint8_t>(held.count + 1)};
      return true;
    }
    return false;
  }

  void insert(Pairs& pairs, KeyBlock& keys, Isa isa) const {
    pairs.counts.extend(pairs.table.size(), pairs.table.size() + keys.count);
    pairs.table.insert(op_, keys, isa, 1);
  }

  void number_pairs(KeyBlock& keys, Isa isa) {
    insert(pairs_, keys, isa);
    const auto numbers = std::span(keys.number).first(std::exchange(keys.count, 0));
    pending_.pairs.insert(pending_.pairs.end(), numbers.begin(), numbers.end());
  }

  void for_each_pair(FunctionRef<void(std::uint32_t, Bits, std::int64_t)> body) const {
    pairs_.table.for_each([&](const KeyBlock& keys) {
      for (std::int64_t i = 0; i < keys.count; ++i) {
        const auto value =
            static_cast<Bits>(std::uint64_t{keys.word[1][i]} << 32 | keys.word[2][i]);
        const std::int64_t count = pairs_.count(keys.number[i]);
        if (count > 0) body(keys.word[0][i], value, count);
      }
    });
  }

  const char* op_;
  bool floats_;
  std::optional<Bits> constant_;
  std::vector<PagedRows> layers_;
  Pairs pairs_;
  Pairs kept_pairs_;
  struct {
    std::array<std::vector<std::uint32_t>, kLayers> counted;  // undo() takes these groups back.
    std::vector<std::uint32_t> pairs;                         // commit() counts these.
  } pending_;
};

// Sums integers exactly.
template <class Bits>
class IntegerSums : public ColumnReducer {
 public:
  IntegerSums(DType dtype, bool mean) : signed_(is_signed_int(dtype)), mean_(mean) {}

  void prepare(const Batch& batch, const MaskedColumn& /*column*/,
               std::span<const Opener> /*openers*/) override {
    sums_.extend(batch.known, batch.groups);
  }

  void commit(const Batch& batch, const MaskedColumn& column, Share share) noexcept override {
    const PagedRows::View sums = sums_.view();
    for_each_value(batch, column, share, sums, [=, this](std::int64_t row, std::int64_t group) {
      const auto bits = load_unaligned<Bits>(column.values[row]);
      sums.at<UInt128>(group) +=
          signed_ ? Int128{static_cast<std::make_signed_t<Bits>>(bits)} : Int128{bits};
    });
  }

  DType result_dtype(DType dtype, Selection groups) const override {
    for (std::int64_t i = 0; !mean_ && sizeof(Bits) < 8 && i < groups.count; ++i) {
      if (!holds(dtype, sums_.view().template at<Int128>(groups[i]))) return DType::int64;
    }
    return dtype;
  }

  bool write(Selection groups, PagedRows::View counts, Column out) const override {
    for (std::int64_t i = 0; i < groups.count; ++i) {
      Int128 result = sums_.view().template at<Int128>(groups[i]);
      if (const auto count = mean_ ? counts.at<std::int64_t>(groups[i]) : 1; count > 1) {
        Int128 rest = result % count;
        result = result / count - (rest < 0 ? 1 : 0);
        rest += rest < 0 ? count : 0;
        result += 2 * rest + (result & 1) > count ? 1 : 0;  // A tie goes to the even number.
      }
      if (!holds(out.dtype, result)) return false;
      std::memcpy(out[i], &result, size_of(out.dtype));
    }
    return true;
  }

  void keep(std::span<const std::uint32_t> kept) noexcept override { sums_.keep(kept); }

  void transfer(Archive& archive, std::int64_t groups, Isa /*isa*/) override {
    archive.rows(sums_, groups);
  }

 private:
  static bool holds(DType dtype, Int128 value) {
    const int bits = dtype == DType::boolean ? 1 : 8 * size_of(dtype);
    return is_signed_int(dtype) ? value >> (bits - 1) == value >> 127 : value >> bits == 0;
  }

  PagedRows sums_{sizeof(Int128)};
  bool signed_;
  bool mean_;
};

template <class Bits>
std::unique_ptr<ColumnReducer> make_of_width(const char* op, DType dtype, MapReduce reduce) {
  if (reduce == MapReduce::mode) return std::make_unique<Mode<Bits>>(op, dtype);
  if (reduce > MapReduce::sum) return std::make_unique<Chosen<Bits>>(dtype, reduce);
  return std::make_unique<IntegerSums<Bits>>(dtype, reduce == MapReduce::mean);
}

}  // namespace

std::unique_ptr<ColumnReducer> make_reducer(const char* op, DType dtype, MapReduce reduce) {
  constexpr std::array kByWidth{make_of_width<std::uint8_t>, make_of_width<std::uint16_t>,
                                make_of_width<std::uint32_t>, make_of_width<std::uint64_t>};
  return kByWidth[__builtin_ctz(size_of(dtype))](op, dtype, reduce);
}

}  // namespace lanewise::detail
