// Non-maximum suppression takes the boxes from the best to the worst, and tests each against the
// kept boxes near it. Every step depends on the one before, so one thread does the work.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/check.h"
#include "core/float_environment.h"
#include "core/isa.h"
#include "grouping/rows.h"
#include "point_ops/boxes/backend.h"
#include "point_ops/boxes/rotation.h"

namespace lanewise::detail {
namespace {

using Point = std::array<double, 2>;

// A rectangle along the axes. It starts empty.
struct Bounds {
  bool meets(const Bounds& other) const {
    return std::max(low[0], other.low[0]) <= std::min(high[0], other.high[0]) &&
           std::max(low[1], other.low[1]) <= std::min(high[1], other.high[1]);
  }
  void include(const Bounds& other) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = std::min(low[axis], other.low[axis]);
      high[axis] = std::max(high[axis], other.high[axis]);
    }
  }

  static constexpr double kFar = std::numeric_limits<double>::infinity();
  Point low{kFar, kFar};
  Point high{-kFar, -kFar};
};

// A box seen from above. One that overlaps nothing has empty bounds.
struct Footprint {
  double area() const { return 4 * half[0] * half[1]; }

  Bounds bounds;
  Point centre{};
  Point half{};
  Rotation heading{};
};

double value_at(const RowView& rows, std::int64_t row, int column) {
  return rows.dtype == DType::float64 ? load_unaligned<double>(rows[row], column)
                                      : load_unaligned<float>(rows[row], column);
}

Footprint read_footprint(const RowView& rows, std::int64_t row) {
  const auto column = [&](int of_five, int of_seven) {
    return value_at(rows, row, rows.columns == 5 ? of_five : of_seven);
  };
  const double x = column(0, 0);
  const double y = column(1, 1);
  const double along = column(2, 3) / 2;
  const double across = column(3, 4) / 2;
  const double angle = column(4, 6);
  if (!(along > 0 && across > 0 && std::isfinite(x + y + 8 * along * across + angle))) return {};
  const auto [cos, sin] = rotation_by(angle);
  const double reach_x = std::abs(cos) * along + std::abs(sin) * across;
  const double reach_y = std::abs(sin) * along + std::abs(cos) * across;
  return {{{x - reach_x, y - reach_y}, {x + reach_x, y + reach_y}},
          {x, y},
          {along, across},
          {cos, sin}};
}

struct Polygon {
  // Four cuts leave eight corners at most. Rounding may add some, but no cut adds more than half.
  std::array<Point, 19> corners;
  int count;
};

// Writes the part of `from` where x <= limit, turned by a quarter so that the next side comes up.
void cut_and_turn(const Polygon& from, double limit, Polygon& to) {
  to.count = 0;
  for (int i = 0, before = from.count - 1; i < from.count; before = i++) {
    const auto [x0, y0] = from.corners[before];
    const auto [x1, y1] = from.corners[i];
    if ((x0 <= limit) != (x1 <= limit)) {
      to.corners[to.count++] = {y0 + (y1 - y0) * ((limit - x0) / (x1 - x0)), -limit};
    }
    if (x1 <= limit) to.corners[to.count++] = {y1, -x1};
  }
}

// Cuts `b` by the sides of `a`. It works in the frame of `a`, so distant boxes lose no precision.
double shared_area(const Footprint& a, const Footprint& b) {
  const auto in_frame = [&](double x, double y) -> Point {
    return {x * a.heading.cos + y * a.heading.sin, y * a.heading.cos - x * a.heading.sin};
  };
  const auto [x, y] = in_frame(b.centre[0] - a.centre[0], b.centre[1] - a.centre[1]);
  const auto [cos, sin] = in_frame(b.heading.cos, b.heading.sin);
  Polygon shared;
  Polygon turned;
  shared.count = 4;
  for (int i = 0; i < 4; ++i) {
    const double along = i == 0 || i == 3 ? b.half[0] : -b.half[0];
    const double across = i < 2 ? b.half[1] : -b.half[1];
    shared.corners[i] = {x + (along * cos - across * sin), y + (along * sin + across * cos)};
  }
  for (int twice = 0; twice < 2; ++twice) {
    cut_and_turn(shared, a.half[0], turned);
    cut_and_turn(turned, a.half[1], shared);
  }
  double doubled = 0;
  for (int i = 2; i < shared.count; ++i) {
    const Point& first = shared.corners[0];
    const Point& p = shared.corners[i - 1];
    const Point& q = shared.corners[i];
    doubled += (p[0] - first[0]) * (q[1] - first[1]) - (p[1] - first[1]) * (q[0] - first[0]);
  }
  return std::min({doubled / 2, a.area(), b.area()});
}

// A binary tree halves all the boxes by their centres, until a leaf has only a few. The bounds of a
// node cover just those of its boxes that have been kept, so a search passes over the others.
class KeptBoxes {
 public:
  KeptBoxes(const std::vector<Footprint>& boxes, double threshold)
      : boxes_(boxes),
        threshold_(threshold),
        leaves_(std::bit_ceil(boxes.size() / kLeafSize + 1)),
        bounds_(2 * leaves_),
        leaf_of_(boxes.size()),
        kept_(leaves_) {
    std::vector<Place> places(boxes.size());
    for (std::size_t row = 0; row < boxes.size(); ++row) places[row] = {boxes[row].centre, row};
    split(1, places.data(), places.data() + places.size());
  }

  // Keeps the box and returns true, unless a kept box suppresses it.
  bool offer(std::size_t row) {
    const Footprint& box = boxes_[row];
    if (suppresses(1, box)) return false;
    Leaf& leaf = kept_[leaf_of_[row] - leaves_];
    leaf.boxes[leaf.count++] = &box;
    for (std::size_t node = leaf_of_[row]; node > 0; node /= 2) bounds_[node].include(box.bounds);
    return true;
  }

 private:
  static constexpr std::size_t kLeafSize = 32;
  struct Place {
    Point centre;
    std::size_t row;
  };
  struct Leaf {
    std::array<const Footprint*, kLeafSize> boxes{};
    std::size_t count = 0;
  };

  void split(std::size_t node, Place* begin, Place* end) {
    if (node >= leaves_) {
      std::for_each(begin, end, [&](const Place& place) { leaf_of_[place.row] = node; });
      return;
    }
    Bounds all;
    std::for_each(begin, end, [&](const Place& at) { all.include({at.centre, at.centre}); });
    const int axis = all.high[0] - all.low[0] < all.high[1] - all.low[1] ? 1 : 0;
    Place* const middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end, [=](const Place& a, const Place& b) {
      return a.centre[axis] < b.centre[axis];
    });
    split(2 * node, begin, middle);
    split(2 * node + 1, middle, end);
  }

  bool suppresses(std::size_t node, const Footprint& box) const {
    if (!bounds_[node].meets(box.bounds)) return false;
    if (node < leaves_) return suppresses(2 * node, box) || suppresses(2 * node + 1, box);
    const Leaf& leaf = kept_[node - leaves_];
    return std::any_of(leaf.boxes.data(), leaf.boxes.data() + leaf.count, [&](const auto* kept) {
      if (!kept->bounds.meets(box.bounds)) return false;
      const double shared = shared_area(*kept, box);
      return shared > threshold_ * (kept->area() + (box.area() - shared));
    });
  }

  const std::vector<Footprint>& boxes_;
  double threshold_;
  std::size_t leaves_;
  std::vector<Bounds> bounds_;  // Node 1 is the root, and node n has the children 2n and 2n + 1.
  std::vector<std::size_t> leaf_of_;
  std::vector<Leaf> kept_;
};

}  // namespace

std::vector<std::int64_t> cpu::nms_rotated(const char* op, const TensorView& boxes,
                                           const TensorView& scores, double threshold,
                                           const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const DefaultFloatEnvironment environment;
  const Rows box_rows(boxes, wide_dtype(boxes.dtype()), isa, 1);
  const Rows score_rows(as_matrix(scores), wide_dtype(scores.dtype()), isa, 1);
  std::vector<Footprint> footprints(box_rows.count);
  std::vector<std::pair<double, std::int64_t>> ranking(box_rows.count);
  for (std::int64_t row = 0; row < box_rows.count; ++row) {
    const double score = value_at(score_rows, row, 0);
    if (std::isnan(score)) fail_value(op, "scores[", row, "] is NaN, which has no rank");
    ranking[row] = {-score, row};
    footprints[row] = read_footprint(box_rows, row);
  }
  std::ranges::sort(ranking);
  KeptBoxes kept(footprints, threshold);
  std::vector<std::int64_t> rows;
  for (const auto& entry : ranking) {
    if (kept.offer(entry.second)) rows.push_back(entry.second);
  }
  return rows;
}

}  // namespace lanewise::detail
