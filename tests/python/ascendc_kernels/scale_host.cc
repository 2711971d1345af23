// This host file is in the style of an operator project.

#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(ScaleTilingData)
// The kernel ignores these two, but they move the other fields.
TILING_DATA_FIELD_DEF(int64_t, operatorType);
TILING_DATA_FIELD_DEF_ARR(int32_t, (1 + 2), shape);
TILING_DATA_FIELD_DEF(uint8_t, size);
TILING_DATA_FIELD_DEF_ARR(int64_t, 2, factors);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(Scale, ScaleTilingData)

static ge::graphStatus TilingFunc(gert::TilingContext* context) {
  const auto* factors = context->GetAttrs()->GetListInt(0);
  if (factors->GetSize() != 2) return ge::GRAPH_FAILED;
  ScaleTilingData tiling;
  tiling.set_size(context->GetInputShape(0)->GetStorageShape().GetShapeSize());
  tiling.set_factors(factors->GetData());
  tiling.SaveToBuffer(context->GetRawTilingData()->GetData(),
                      context->GetRawTilingData()->GetCapacity());
  context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
  context->SetBlockDim(
      platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAic());
  return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

class Scale : public OpDef {
 public:
  explicit Scale(const char* name) : OpDef(name) {
    this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_INT32});
    this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_INT32});
    this->Attr("factors").ListInt();
    this->AICore().SetTiling(optiling::TilingFunc);
  }
};

OP_ADD(Scale);

}  // namespace ops
