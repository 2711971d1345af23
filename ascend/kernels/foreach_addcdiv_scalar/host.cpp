// The definition and the tiling function of ForeachAddcdivScalar.

#include "../common/host.h"

#include "tiling.h"

namespace optiling {

static ge::graphStatus PlanForeach(gert::TilingContext* context) {
  int64_t elements = 0;
  for (size_t i = 0;; ++i) {
    const gert::StorageShape* first = context->GetDynamicInputShape(0, i);
    for (const gert::StorageShape* other :
         {context->GetDynamicInputShape(1, i), context->GetDynamicInputShape(2, i),
          context->GetOutputShape(i)}) {
      REQUIRE((first == nullptr) == (other == nullptr), "the lists must have one length");
      REQUIRE(first == nullptr || first->GetStorageShape() == other->GetStorageShape(),
              "the tensors at one position must have one shape");
    }
    if (first == nullptr) break;
    REQUIRE(first->GetStorageShape().GetDimNum() <= 8, "a tensor must have rank 8 or less");
    elements += first->GetStorageShape().GetShapeSize();
  }
  REQUIRE(context->GetRequiredInputShape(3)->GetStorageShape().GetShapeSize() == 1,
          "scalar must have one element");

  const ge::DataType type = context->GetInputDesc(0)->GetDataType();
  context->SetTilingKey(type == ge::DT_FLOAT     ? FOREACH_FLOAT
                        : type == ge::DT_FLOAT16 ? FOREACH_HALF
                                                 : FOREACH_BFLOAT16);
  context->GetTilingData<ForeachTiling>()->elements = elements;
  return Spread(context, CeilDivide(elements, FOREACH_UNIT));
}

}  // namespace optiling

namespace ops {

class ForeachAddcdivScalar : public OpDef {
 public:
  explicit ForeachAddcdivScalar(const char* name) : OpDef(name) {
    const std::vector<ge::DataType> types{ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16};
    for (const char* input : {"x1", "x2", "x3"}) Declare(Input(input), DYNAMIC, types);
    Declare(Input("scalar"), REQUIRED, {ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT});
    Declare(Output("y"), DYNAMIC, types);
    AICore().SetTiling(optiling::PlanForeach).AddConfig("ascend910b");
  }
};

OP_ADD(ForeachAddcdivScalar);  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace ops
