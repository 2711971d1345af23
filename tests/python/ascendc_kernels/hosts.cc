// The host files of Lanewise's four operators, which compile faster together.

#include "../../../ascend/kernels/foreach_addcdiv_scalar/host.cpp"
#include "../../../ascend/kernels/swap_last2_axes/host.cpp"
#include "../../../ascend/kernels/vcmp/host.cpp"
#include "../../../ascend/kernels/voxelize/host.cpp"
