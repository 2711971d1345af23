#include "lanewise/voxel_map.h"

#include <cmath>

#include "core/float_environment.h"
#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/rows.h"
#include "grouping/running/columns.h"
#include "point_ops/quantize/backend.h"
#include "point_ops/voxel_map/cell_table.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kMap = "VoxelMap";
constexpr const char* kAdd = "VoxelMap.add";
constexpr std::int64_t kFormatVersion = 1;
constexpr std::int64_t kMostColumns = 1 << 20;
// Up to here, float32 has 128 values or more along a voxel's edge.
constexpr double kMostFloat32Voxels = 65536;

// This is what the first call of add() fixes about a field.
struct Layout {
  std::string name;
  DType dtype;
  std::int64_t width;  // It is 0 for a field of one axis.
  bool masked;

  std::int64_t columns() const { return std::max<std::int64_t>(width, 1); }
};

std::string name_of_field(std::span<const MapField> fields, std::size_t i) {
  return fields[i].name.empty() ? "fields[" + std::to_string(i) + "]" : fields[i].name;
}

Column column_of(const TensorView& values, std::int64_t c) {
  auto* const data = static_cast<std::byte*>(values.data());
  if (values.size() == 0) return {nullptr, 0, values.dtype()};
  return {data + (c == 0 ? 0 : c * values.byte_strides()[1]), values.byte_strides()[0],
          values.dtype()};
}

std::vector<MaskedColumn> columns_of(std::span<const MapField> fields) {
  std::vector<MaskedColumn> columns;
  for (const auto& [values, missing, name] : fields) {
    for (std::int64_t c = 0; c < (values.rank() == 1 ? 1 : values.shape()[1]); ++c) {
      columns.push_back({column_of(values, c), missing ? column_of(*missing, c) : Column{}});
    }
  }
  return columns;
}

std::vector<Layout> checked_layout(const char* op, std::span<const MapField> fields) {
  std::vector<Layout> layout;
  std::int64_t columns = 0;
  for (const auto& [values, missing, given_name] : fields) {
    const std::string name = name_of_field(fields, layout.size());
    const Dims& shape = values.shape();
    require_cpu(op, name.c_str(), values);
    if (is_complex(values.dtype())) {
      fail_type(op, name, " has dtype ", values.dtype(), ", expected real numbers");
    }
    if (values.rank() != 1 && (values.rank() != 2 || shape[1] == 0 || shape[1] > kMostColumns)) {
      fail_value(op, name, " has shape ", shape, ", expected [N] or [N, K] with K from 1 to 2^20");
    }
    if (const std::int64_t rows = fields[0].values.shape()[0]; shape[0] != rows) {
      fail_value(op, name, " has ", shape[0], " rows, but ", layout[0].name, " has ", rows);
    }
    check_row_count(op, name.c_str(), shape[0]);
    if (missing) {
      require_cpu(op, "missing", *missing);
      if (missing->dtype() != DType::boolean || missing->shape() != shape) {
        fail_value(op, "the mask of ", name, " is ", missing->dtype(), " ", missing->shape(),
                   ", expected bool ", shape);
      }
    }
    layout.push_back({name, values.dtype(), values.rank() == 1 ? 0 : shape[1], bool{missing}});
    columns += layout.back().columns();
  }
  if (columns < 3) fail_value(op, "the points have ", columns, " columns, expected x, y and z");
  return layout;
}

void check_same_layout(std::span<const Layout> given, std::span<const Layout> held) {
  if (given.size() != held.size()) {
    fail_value(kAdd, "the points have ", given.size(), " fields, but the map has ", held.size());
  }
  const auto shape = [](const Layout& field) {
    return field.width == 0 ? std::string("[N]") : "[N, " + std::to_string(field.width) + "]";
  };
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].width != held[i].width) {
      fail_value(kAdd, given[i].name, " has shape ", shape(given[i]), ", but the map holds ",
                 shape(held[i]));
    }
    if (given[i].dtype != held[i].dtype) {
      fail_type(kAdd, given[i].name, " has dtype ", given[i].dtype, ", but the map holds ",
                held[i].dtype);
    }
  }
}

void check_pose(const Pose& pose, std::span<const MaskedColumn> xyz) {
  for (const double entry : pose) {
    if (!std::isfinite(entry)) fail_value(kAdd, "pose holds ", entry, ", expected finite numbers");
  }
  // Inverting a pose leaves rounding errors in this row.
  if (std::abs(pose[12]) + std::abs(pose[13]) + std::abs(pose[14]) + std::abs(pose[15] - 1) >
      1e-5) {
    fail_value(kAdd, "the last row of pose is (", pose[12], ", ", pose[13], ", ", pose[14], ", ",
               pose[15], "), expected (0, 0, 0, 1); the translation belongs in the last column");
  }
  for (const MaskedColumn& axis : xyz) {
    if (is_float(axis.values.dtype)) continue;
    fail_type(kAdd, "a coordinate has dtype ", axis.values.dtype, ", but a pose needs floats");
  }
}

}  // namespace

struct VoxelMap::State {
  std::unique_ptr<RunningColumns> make_columns(std::span<const Layout> fields) const {
    std::vector<RunningColumns::Kind> kinds;
    for (const Layout& field : fields) {
      for (std::int64_t c = 0; c < field.columns(); ++c) {
        const bool may_move = kinds.size() < 3 && is_float(field.dtype);
        kinds.push_back({may_move ? DType::float64 : field.dtype, reduction(kinds.size())});
      }
    }
    if (reduce.size() != 1 && reduce.size() != kinds.size()) {
      fail_value(kAdd, "the points have ", kinds.size(), " columns, but reduce has ", reduce.size(),
                 " entries");
    }
    return std::make_unique<RunningColumns>(kAdd, kinds);
  }

  MapReduce reduction(std::size_t column) const { return reduce[column % reduce.size()]; }

  // Returns whether the coordinates' own dtype would lose what a pose computes.
  bool needs_float64(const Pose& pose, std::span<const MaskedColumn> xyz) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const bool far = std::abs(pose[4 * axis + 3]) > kMostFloat32Voxels * grid.voxel_size[axis];
      if (far || size_of(xyz[axis].values.dtype) < 4) return true;
    }
    return false;
  }

  // This follows the grid and the reductions in a saved map.
  void transfer(Archive& archive) {
    const Isa isa = resolve_isa(kMap, {});
    if (archive.number(widened ? 1 : 0, 1) != (widened ? 1 : 0)) widened = true;
    const std::int64_t fields = archive.count(std::ssize(layout), 32);
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < fields; ++i) {
      Layout field = archive.reads() ? Layout{} : layout[i];
      field.name.resize(archive.count(std::ssize(field.name), 1));
      archive.bytes(field.name.data(), std::ssize(field.name));
      field.dtype = static_cast<DType>(archive.number(static_cast<std::int64_t>(field.dtype),
                                                      static_cast<std::int64_t>(DType::float64)));
      field.width = archive.number(field.width, kMostColumns);
      field.masked = archive.number(field.masked ? 1 : 0, 1) == 1;
      count += field.columns();
      if (archive.reads()) layout.push_back(field);
    }
    if (fields == 0) return;
    archive.require(archive.count(count, 8) == count && count >= 3);
    if (archive.reads()) columns = make_columns(layout);
    table.transfer(archive, isa);
    columns->transfer(archive, table.size(), isa);
  }

  UnboundedGrid grid;
  std::vector<MapReduce> reduce;
  std::vector<Layout> layout{};  // This and `columns` are empty until the first add().
  std::unique_ptr<RunningColumns> columns{};
  CellTable table{};
  bool widened = false;
};

VoxelMap::VoxelMap(const UnboundedGrid& grid, MapReduce reduce)
    : VoxelMap(grid, std::vector{reduce}) {}

VoxelMap::VoxelMap(const UnboundedGrid& grid, std::vector<MapReduce> reduce) {
  check_grid(kMap, grid);
  if (reduce.empty()) fail_value(kMap, "reduce is empty, expected an entry for each column");
  for (const MapReduce how : reduce) {
    if (how > MapReduce::first) fail_value(kMap, "unknown reduction ", static_cast<int>(how));
  }
  state_ = std::make_unique<State>(State{grid, std::move(reduce)});
}

VoxelMap::VoxelMap(VoxelMap&&) noexcept = default;
VoxelMap& VoxelMap::operator=(VoxelMap&&) noexcept = default;
VoxelMap::~VoxelMap() = default;

void VoxelMap::add(const TensorView& points, const std::optional<Pose>& pose,
                   const Context& context) {
  check_points(kAdd, "points", points);
  add(std::array{MapField{points, {}, "points"}}, pose, context);
}

void VoxelMap::add(std::span<const MapField> fields, const std::optional<Pose>& pose,
                   const Context& context) {
  State& map = *state_;
  const DefaultFloatEnvironment environment;
  std::vector<Layout> layout = checked_layout(kAdd, fields);
  if (map.columns) check_same_layout(layout, map.layout);
  std::unique_ptr<RunningColumns> first_columns = map.columns ? nullptr : map.make_columns(layout);
  std::vector<MaskedColumn> columns = columns_of(fields);
  const std::span xyz = std::span(columns).first(3);
  if (pose) check_pose(*pose, xyz);
  const bool widens = pose && map.needs_float64(*pose, xyz);
  const std::int64_t count = fields[0].values.shape()[0];
  const Isa isa = resolve_isa(kAdd, context);
  const int threads = plan_threads(kAdd, context, count * (16 + 4 * std::ssize(columns)));

  // The reductions get float64 copies of the coordinates, unless sums can read them where they are.
  const auto is_summed = [&](std::size_t axis) { return map.reduction(axis) <= MapReduce::sum; };
  const DType dtype = xyz[0].values.dtype;
  const bool sums_move = pose && size_of(dtype) >= 4 && xyz[1].values.dtype == dtype &&
                         xyz[2].values.dtype == dtype && is_summed(0) && is_summed(1) &&
                         is_summed(2);
  const auto is_copied = [&](std::size_t axis) {
    const DType own = xyz[axis].values.dtype;
    return pose ? !sums_move : is_float(own) && own != DType::float64 && !is_summed(axis);
  };
  Scan scan{{xyz[0], xyz[1], xyz[2]}, count, map.grid, pose ? &*pose : nullptr};
  std::uint32_t* ids = nullptr;
  const std::shared_ptr<void> scratch = lay_out([&](ScratchLayout& memory) {
    ids = take_words(memory, count);
    if (!is_copied(0) && !is_copied(1) && !is_copied(2)) return;
    for (double*& axis : scan.placed) axis = memory.take<double>(count + kStride);
  });
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Column copy{reinterpret_cast<std::byte*>(scan.placed[axis]), 8, DType::float64};
    xyz[axis] = {is_copied(axis) ? copy : xyz[axis].values, {}};
  }

  const std::int64_t known = map.table.size();
  map.table.insert(kAdd, scan, ids, isa, threads, [&] {
    (first_columns ? first_columns : map.columns)
        ->add({columns, ids, count, known, size(), isa, sums_move ? pose->data() : nullptr},
              threads);
  });
  if (first_columns) map.columns = std::move(first_columns);
  for (std::size_t i = 0; i < map.layout.size(); ++i) layout[i].masked |= map.layout[i].masked;
  map.layout = std::move(layout);
  map.widened |= widens;
}

std::vector<MapField> VoxelMap::fields(std::int64_t min_points, const Context& context) const {
  constexpr const char* kOp = "VoxelMap.points";
  const State& map = *state_;
  if (min_points < 0) fail_value(kOp, "min_points is ", min_points, ", expected 0 or more");
  if (!map.columns) return {{Tensor(DType::float32, {0, 3})}};
  std::vector<std::uint32_t> kept;
  Selection rows{nullptr, size()};
  if (min_points > 1) {
    const PagedRows::View counts = map.columns->counts();
    for (std::uint32_t row = 0; row < rows.count; ++row) {
      if (counts.at<std::int64_t>(row) >= min_points) kept.push_back(row);
    }
    rows = {kept.data(), std::ssize(kept)};
  }
  std::vector<MapField> fields;
  std::vector<const Layout*> owners;  // Each column has its field here.
  for (const Layout& field : map.layout) {
    DType dtype = map.widened && owners.size() < 3 ? DType::float64 : field.dtype;
    for (std::int64_t c = 0; c < field.columns(); ++c, owners.push_back(&field)) {
      const DType own = map.columns->result_dtype(std::ssize(owners), rows);
      if (own == DType::int64) dtype = own;
    }
    const Dims shape = field.width == 0 ? Dims{rows.count} : Dims{rows.count, field.width};
    fields.push_back({Tensor(dtype, shape), {}, field.name});
    if (field.masked) fields.back().missing = Tensor(DType::boolean, shape);
  }
  const int threads = plan_threads(kOp, context, rows.count * 12 * std::ssize(owners));
  const std::int64_t overflow =
      map.columns->write(rows, columns_of(fields), resolve_isa(kOp, context), threads);
  if (overflow >= 0) {
    fail_value(kOp, "a cell's sum of ", owners[overflow]->name, " does not fit 64 bits");
  }
  return fields;
}

Tensor VoxelMap::points(std::int64_t min_points, const Context& context) const {
  if (state_->layout.size() > 1 || (state_->columns && state_->layout[0].masked)) {
    fail_value("VoxelMap.points", "the map has several fields or missing values; call fields()");
  }
  return {fields(min_points, context)[0].values, nullptr};
}

std::int64_t VoxelMap::size() const noexcept { return state_->table.size(); }

Tensor VoxelMap::cells() const {
  Tensor cells(DType::int32, {size(), 3});
  state_->table.write_cells(cells.data_as<std::int32_t>());
  return cells;
}

Tensor VoxelMap::counts() const {
  Tensor counts(DType::int64, {size()});
  if (size() == 0) return counts;
  const PagedRows::View held = state_->columns->counts();
  auto* const to = counts.data_as<std::int64_t>();
  for (std::int64_t row = 0; row < counts.size(); ++row) to[row] = held.at<std::int64_t>(row);
  return counts;
}

Tensor VoxelMap::find(const TensorView& points, const Context& context) const {
  check_points("VoxelMap.find", "points", points);
  return find(std::array{MapField{points, {}, "points"}}, context);
}

Tensor VoxelMap::find(std::span<const MapField> fields, const Context& context) const {
  constexpr const char* kOp = "VoxelMap.find";
  checked_layout(kOp, fields);
  const std::vector<MaskedColumn> columns = columns_of(fields);
  const Scan scan{{columns[0], columns[1], columns[2]}, fields[0].values.shape()[0], state_->grid};
  Tensor rows(DType::int64, {scan.count});
  state_->table.find(scan, rows.data_as<std::int64_t>(), resolve_isa(kOp, context),
                     plan_threads(kOp, context, scan.count * 32));
  return rows;
}

void VoxelMap::remove_far(std::array<double, 3> center, double radius, const Context& context) {
  constexpr const char* kOp = "VoxelMap.remove_far";
  State& map = *state_;
  for (const double entry : center) {
    if (!std::isfinite(entry)) fail_value(kOp, "center holds ", entry, ", expected finite numbers");
  }
  if (!(radius >= 0)) fail_value(kOp, "radius is ", radius, ", expected 0 or more");
  const Isa isa = resolve_isa(kOp, context);
  const DefaultFloatEnvironment environment;
  std::vector<std::uint32_t> numbers(size());
  map.table.mark_far(map.grid, center, radius, numbers.data());
  std::vector<std::uint32_t> kept;
  kept.reserve(numbers.size());
  for (std::uint32_t row = 0; row < numbers.size(); ++row) {
    if (numbers[row] == kNoGroup) continue;
    numbers[row] = static_cast<std::uint32_t>(kept.size());
    kept.push_back(row);
  }
  if (kept.size() == numbers.size()) return;
  map.table.renumber(numbers, isa, [&] { map.columns->keep(numbers, kept, isa); });
}

std::vector<std::byte> VoxelMap::save() const {
  std::vector<std::byte> saved;
  Archive archive(saved);
  archive.number(kFormatVersion, kFormatVersion);
  archive.bytes(&state_->grid, sizeof(UnboundedGrid));
  archive.bytes(state_->reduce.data(), archive.count(std::ssize(state_->reduce), 1));
  state_->transfer(archive);
  return saved;
}

VoxelMap VoxelMap::load(std::span<const std::byte> saved) {
  Archive archive(kMap, saved);
  if (const auto version = archive.number(0, kMaxBytes); version != kFormatVersion) {
    fail_value(kMap, "the saved state has format version ", version, ", and this release of ",
               "Lanewise reads version ", kFormatVersion);
  }
  UnboundedGrid grid(1);
  archive.bytes(&grid, sizeof grid);
  std::vector<MapReduce> reduce(archive.count(0, 1));
  archive.bytes(reduce.data(), std::ssize(reduce));
  VoxelMap map(grid, std::move(reduce));
  map.state_->transfer(archive);
  archive.require(archive.at_end());
  return map;
}

}  // namespace lanewise
