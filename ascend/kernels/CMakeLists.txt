# This is a standalone project. Configure it with:
#   cmake -S ascend/kernels -B build/ascendc -DCMAKE_PREFIX_PATH=<where Lanewise is installed>
cmake_minimum_required(VERSION 3.22)
project(ascendc_kernels LANGUAGES CXX)

if(NOT TARGET lanewise::ascendc)
  find_package(lanewise REQUIRED)
endif()
enable_testing()

# These two libraries use only Ascend's interfaces.
lanewise_add_ascendc_library(voxelization_kernel voxelize/kernel.cpp)
add_library(voxelization_host STATIC voxelize/launch.cpp)
target_link_libraries(voxelization_host PUBLIC voxelization_kernel)
target_include_directories(voxelization_host PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/voxelize)

add_executable(ascendc_voxelize voxelize/main.cpp)
target_link_libraries(ascendc_voxelize PRIVATE voxelization_host lanewise::lanewise)
add_test(NAME ascendc_voxelize COMMAND ascendc_voxelize)

lanewise_add_ascendc_library(other_kernels swap_last2_axes/kernel.cpp
                             foreach_addcdiv_scalar/kernel.cpp vcmp/kernel.cpp)
# Each of these files registers an operator with its tiling function. Nothing calls them, so an
# archive would drop them.
add_library(operator_definitions OBJECT voxelize/host.cpp swap_last2_axes/host.cpp
            foreach_addcdiv_scalar/host.cpp vcmp/host.cpp)
target_link_libraries(operator_definitions PUBLIC voxelization_kernel other_kernels)
# Lanewise's own tests compile these two from Python.
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(other_kernels operator_definitions PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
