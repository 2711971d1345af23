// The definition and the tiling function of swapLast2Axes.

#include "../common/host.h"

#include "tiling.h"

namespace optiling {

static ge::graphStatus PlanSwap(gert::TilingContext* context) {
  const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
  const size_t rank = shape.GetDimNum();
  REQUIRE(rank == 2 || rank == 3, "x must have rank 2 or 3");
  const int64_t matrices = rank == 3 ? shape.GetDim(0) : 1;
  const int64_t rows = shape.GetDim(rank - 2);
  const int64_t columns = shape.GetDim(rank - 1);
  gert::Shape swapped = shape;
  swapped.SetDim(rank - 2, columns);
  swapped.SetDim(rank - 1, rows);
  REQUIRE(context->GetOutputShape(0)->GetStorageShape() == swapped,
          "y must have the shape of x, with the last two lengths swapped");

  // A tile is square unless the matrix is thin, and shrinks until every core has one.
  const auto fit = [](int64_t length, int64_t most) {
    return 4 * std::clamp<int64_t>(CeilDivide(length, 4), 1, most / 4);
  };
  int64_t tileColumns = fit(columns, SWAP_TILE / fit(rows, 64));
  int64_t tileRows = fit(rows, SWAP_TILE / tileColumns);
  const auto tiles = [&] {
    return matrices * CeilDivide(rows, tileRows) * CeilDivide(columns, tileColumns);
  };
  while (tiles() < VectorCores(context) && tileRows * tileColumns > 128) {
    int64_t& longer = tileRows > tileColumns ? tileRows : tileColumns;
    longer = fit(longer / 2, longer);
  }
  *context->GetTilingData<SwapTiling>() = {matrices, rows, columns, static_cast<int32_t>(tileRows),
                                           static_cast<int32_t>(tileColumns)};
  return Spread(context, tiles());
}

}  // namespace optiling

namespace ops {

class SwapLast2Axes : public OpDef {
 public:
  explicit SwapLast2Axes(const char* name) : OpDef(name) {
    Declare(Input("x"), REQUIRED, {ge::DT_COMPLEX64});
    Declare(Output("y"), REQUIRED, {ge::DT_COMPLEX64});
    AICore().SetTiling(optiling::PlanSwap).AddConfig("ascend910b");
  }
};

OP_ADD(SwapLast2Axes);  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace ops
