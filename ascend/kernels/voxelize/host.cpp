// The definition and the tiling function of voxelization. The shape of `voxels` gives the limits
// on the voxels and on their points.

#include "../common/host.h"

#include "plan.h"

namespace optiling {

static ge::graphStatus PlanVoxelize(gert::TilingContext* context) {
  const auto output = [&](size_t index) {
    return context->GetOutputShape(index)->GetStorageShape();
  };
  const gert::Shape& points = context->GetInputShape(0)->GetStorageShape();
  REQUIRE(points.GetDimNum() == 2, "points must have rank 2");
  const int64_t rows = output(0).GetDim(0);
  const int64_t maxPoints = output(0).GetDim(1);
  REQUIRE(output(0) == gert::Shape({rows, maxPoints, points.GetDim(1)}),
          "voxels must have the shape [max_voxels, max_points, columns]");
  REQUIRE(output(1) == gert::Shape({rows, 3}), "coors must have the shape [max_voxels, 3]");
  REQUIRE(output(2) == gert::Shape({rows}), "num_points must have the shape [max_voxels]");
  REQUIRE(output(3).GetShapeSize() == 1, "voxel_count must have one element");

  const gert::RuntimeAttrs* attrs = context->GetAttrs();
  REQUIRE(attrs->GetListFloat(0)->GetSize() == 3, "voxel_size must have 3 values");
  REQUIRE(attrs->GetListFloat(1)->GetSize() == 6, "point_range must have 6 values");
  const std::vector<std::string> methods{"atomic", "presorted", "hash"};
  const auto method = std::find(methods.begin(), methods.end(), attrs->GetStr(2));
  REQUIRE(method != methods.end(), "method must be atomic, presorted or hash");
  VoxelizationSettings settings{{},
                                {},
                                maxPoints,
                                rows,
                                static_cast<VoxelizationMethod>(method - methods.begin()),
                                static_cast<int32_t>(VectorCores(context))};
  std::copy_n(attrs->GetListFloat(0)->GetData(), 3, settings.voxelSize.begin());
  std::copy_n(attrs->GetListFloat(1)->GetData(), 6, settings.pointRange.begin());

  try {
    const VoxelizationPlan plan = PlanVoxelization(settings, points.GetDim(0), points.GetDim(1));
    *context->GetTilingData<VoxelizationTiling>() = plan.tiling;
    context->GetWorkspaceSizes(1)[0] = plan.workspaceBytes;
  } catch (const std::invalid_argument& error) {
    REQUIRE(false, error.what());
  }
  return context->SetBlockDim(settings.cores);
}

}  // namespace optiling

namespace ops {

class Voxelize : public OpDef {
 public:
  explicit Voxelize(const char* name) : OpDef(name) {
    Declare(Input("points"), REQUIRED, {ge::DT_FLOAT});
    Declare(Output("voxels"), REQUIRED, {ge::DT_FLOAT});
    for (const char* output : {"coors", "num_points", "voxel_count"})
      Declare(Output(output), REQUIRED, {ge::DT_INT32});
    Attr("voxel_size").AttrType(REQUIRED).ListFloat();
    Attr("point_range").AttrType(REQUIRED).ListFloat();
    Attr("method").AttrType(OPTIONAL).String("hash");
    AICore().SetTiling(optiling::PlanVoxelize).AddConfig("ascend910b");
  }
};

OP_ADD(Voxelize);  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace ops
