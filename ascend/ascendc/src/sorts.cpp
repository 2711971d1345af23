#include "lanewise/ascendc/sorts.h"

#include <algorithm>
#include <cmath>

#include "core.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

constexpr std::int64_t kRecordBytes = 8;
constexpr std::int64_t kRecordsPerRepeat = 32;

struct Record {
  std::uint64_t key;  // These are the key's bits.
  double value;
  Lane index;
};

// NaN counts as the largest key.
bool comes_before(const Record& a, const Record& b) {
  return !std::isnan(b.value) && (std::isnan(a.value) || a.value > b.value);
}

Record make_record(const View& keys, const Lane& key, std::int64_t position, const Lane& index) {
  return {keys.need(key, position), decode(keys.type(), key.bits), index};
}

Record load(const View& records, std::int64_t i) {
  return make_record(records, records.load(i * kRecordBytes, records.width()),
                     i * kRecordBytes / records.width(), records.load(i * kRecordBytes + 4, 4));
}

void store(const View& records, std::int64_t i, const Record& record) {
  records.store(i * kRecordBytes, 4, {record.key});
  records.store(i * kRecordBytes + 4, 4, record.index);
}

int count_runs(Log& log, const AscendC::MrgSort4Info& info) {
  if (info.validBit != 3 && info.validBit != 7 && info.validBit != 15) {
    log.fail(Check::usage, "validBit is ", info.validBit, ", expected 3, 7 or 15");
  }
  const int runs = info.validBit == 3 ? 2 : info.validBit == 7 ? 3 : 4;
  for (int i = 0; i < runs; ++i) log.check_range("a run's length", info.elementLengths[i], 0, 4095);
  log.check_range("repeatTimes", info.repeatTimes, 1, UINT8_MAX);
  const std::uint16_t* lengths = info.elementLengths;
  if (info.repeatTimes > 1 && (runs != 4 || info.ifExhaustedSuspension ||
                               std::count(lengths, lengths + 4, lengths[0]) != 4)) {
    log.fail(Check::usage, "repeatTimes above 1 needs four runs of one length, without suspension");
  }
  return runs;
}

// Merges the runs that start `skipped` records into each source, and counts the records taken from
// each.
void merge_once(const View& dst, const std::vector<View>& sources,
                const AscendC::MrgSort4Info& info, std::int64_t skipped,
                std::uint16_t (&taken)[4]) {
  std::fill_n(taken, 4, 0);
  for (std::int64_t position = skipped;; ++position) {
    int best = -1;
    Record next{};
    for (int run = 0; run < std::ssize(sources); ++run) {
      if (taken[run] == info.elementLengths[run]) continue;
      const Record head = load(sources[run], skipped + taken[run]);
      if (best < 0 || comes_before(head, next)) {
        best = run;
        next = head;
      }
    }
    if (best < 0) return;
    store(dst, position, next);
    if (++taken[best] == info.elementLengths[best] && info.ifExhaustedSuspension) return;
  }
}

}  // namespace

void sort(const char* name, const Local& dst, const Local& keys, const Local& indices,
          std::int64_t repeats, bool whole, Site site) {
  Core& core = Core::enter(name, site);
  check_type(core.log, keys.type, kFloats);
  core.log.check_range("the number of repeats", repeats, 0, UINT8_MAX);
  const View out = core.view("dst", dst);
  const View key_view = core.view("the keys", keys);
  const View index_view = core.view("the indices", indices);
  const std::int64_t count = repeats * kRecordsPerRepeat;
  std::vector<Record> records(count);
  for (std::int64_t i = 0; i < count; ++i)
    records[i] = make_record(key_view, key_view.get(i), i, index_view.get(i));
  const std::int64_t run = whole ? count : kRecordsPerRepeat;
  for (auto first = records.begin(); first != records.end(); first += run)
    std::stable_sort(first, first + run, comes_before);
  for (std::int64_t i = 0; i < count; ++i) store(out, i, records[i]);
}

void merge(const Local& dst, const Local (&runs)[4], const AscendC::MrgSort4Info& info, Site site) {
  constexpr const char* kNames[] = {"src1", "src2", "src3", "src4"};
  Core& core = Core::enter("MrgSort", site);
  check_type(core.log, dst.type, kFloats);
  const int count = count_runs(core.log, info);
  std::vector<View> sources;
  sources.reserve(count);
  for (int run = 0; run < count; ++run)
    sources.push_back(core.view(kNames[run], runs[run], kRecordBytes));
  const View out = core.view("dst", dst);
  for (std::int64_t repeat = 0; repeat < info.repeatTimes; ++repeat) {
    merge_once(out, sources, info, repeat * 4 * info.elementLengths[0], core.merged);
  }
}

std::uint16_t merged_from(int run, Site site) {
  return Core::enter("GetMrgSortResult", site).merged[run];
}

void extract(const Local& keys, const Local& indices, const Local& records, std::int64_t repeats,
             Site site) {
  Core& core = Core::enter("Extract", site);
  check_type(core.log, keys.type, kFloats);
  core.log.check_range("the number of repeats", repeats, 0, UINT8_MAX);
  const View key_view = core.view("the keys", keys);
  const View index_view = core.view("the indices", indices);
  const View in = core.view("the records", records);
  for (std::int64_t i = 0; i < repeats * kRecordsPerRepeat; ++i) {
    key_view.set(i, in.load(i * kRecordBytes, keys.width));
    index_view.set(i, in.load(i * kRecordBytes + 4, 4));
  }
}

}  // namespace lanewise::ascendc::detail
