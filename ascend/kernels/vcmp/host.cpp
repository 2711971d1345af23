// The definition and the tiling function of vcmp.

#include "../common/host.h"

#include "tiling.h"

namespace optiling {

static ge::graphStatus PlanVcmp(gert::TilingContext* context) {
  const gert::RuntimeAttrs* attrs = context->GetAttrs();
  const std::vector<std::string> operations{"lt", "gt", "eq", "le", "ge", "ne"};
  const auto operation = std::find(operations.begin(), operations.end(), attrs->GetStr(0));
  REQUIRE(operation != operations.end(), "operation must be eq, ne, lt, gt, le or ge");
  const std::string mode = attrs->GetStr(1);
  REQUIRE(mode == "bool" || mode == "bit", "mode must be bool or bit");
  const bool packsBits = mode == "bit";

  const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
  const gert::StorageShape* rhs = context->GetOptionalInputShape(1);
  REQUIRE(rhs == nullptr || rhs->GetStorageShape() == shape, "rhs must have the shape of lhs");
  gert::Shape result = shape;
  VcmpTiling& tiling = *context->GetTilingData<VcmpTiling>();
  tiling.rows = 1;
  tiling.length = shape.GetShapeSize();
  if (packsBits) {
    REQUIRE(shape.GetDimNum() > 0, "in bit mode, lhs must have an axis");
    const int64_t length = shape.GetDim(shape.GetDimNum() - 1);
    result.SetDim(shape.GetDimNum() - 1, CeilDivide(length, 8));
    if (length % 8 != 0) {
      tiling.rows = tiling.length / length;
      tiling.length = length;
    }
  }
  REQUIRE(
      context->GetOutputShape(0)->GetStorageShape() == result,
      "y must have the shape of lhs, with the last length divided by 8 and rounded up in bit mode");
  REQUIRE(context->GetOutputDesc(0)->GetDataType() == (packsBits ? ge::DT_UINT8 : ge::DT_BOOL),
          "y must be uint8 in bit mode, and bool in bool mode");

  // Tiles shrink until each core has four, so that the cores' shares are nearly equal.
  const int64_t rowUnits = std::max<int64_t>(CeilDivide(tiling.length, VCMP_UNIT), 1);
  const int64_t tileUnits =
      std::clamp<int64_t>(tiling.rows * rowUnits / (4 * VectorCores(context)), 1, VCMP_TILE_UNITS);
  tiling.tileRows = std::max<int64_t>(tileUnits / rowUnits, 1);
  tiling.tileLength = std::min(tileUnits, rowUnits) * VCMP_UNIT;
  tiling.scalar = *attrs->GetFloat(2);
  tiling.operation = operation - operations.begin();
  tiling.hasTensor = rhs != nullptr ? 1 : 0;
  tiling.packsBits = packsBits ? 1 : 0;
  context->SetTilingKey(context->GetInputDesc(0)->GetDataType() == ge::DT_FLOAT ? VCMP_FLOAT
                                                                                : VCMP_HALF);
  return Spread(context, CeilDivide(tiling.rows, tiling.tileRows) *
                             CeilDivide(tiling.length, tiling.tileLength));
}

}  // namespace optiling

namespace ops {

class Vcmp : public OpDef {
 public:
  explicit Vcmp(const char* name) : OpDef(name) {
    const std::vector<ge::DataType> types{ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT16,
                                          ge::DT_FLOAT16};
    Declare(Input("lhs"), REQUIRED, types);
    Declare(Input("rhs"), OPTIONAL, types);
    Declare(Output("y"), REQUIRED, {ge::DT_BOOL, ge::DT_UINT8, ge::DT_BOOL, ge::DT_UINT8});
    Attr("operation").AttrType(OPTIONAL).String("lt");
    Attr("mode").AttrType(OPTIONAL).String("bool");
    Attr("scalar").AttrType(OPTIONAL).Float(0);
    AICore().SetTiling(optiling::PlanVcmp).AddConfig("ascend910b");
  }
};

OP_ADD(Vcmp);  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace ops
