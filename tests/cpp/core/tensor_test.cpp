#include "lanewise/tensor.h"
#include "support.h"

namespace lanewise::test {
namespace {

TEST(TensorView, RefusesImpossibleShapes) {
  float value = 0;
  EXPECT_TRUE(refuses("negative length", [&] { return TensorView(&value, {2, -1}); }));
}

}  // namespace
}  // namespace lanewise::test
