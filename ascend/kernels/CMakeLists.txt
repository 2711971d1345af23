# This is a standalone project. Configure it with:
#   cmake -S ascend/kernels -B build/ascendc -DCMAKE_PREFIX_PATH=<where Lanewise is installed>
cmake_minimum_required(VERSION 3.22)
project(ascendc_kernels LANGUAGES CXX)

if(NOT TARGET lanewise::ascendc)
  find_package(lanewise REQUIRED)
endif()
enable_testing()

# These two libraries use only Ascend's interfaces.
lanewise_add_ascendc_library(voxelization_kernel voxelize/kernel/voxelization.cpp)
add_library(voxelization_host STATIC voxelize/host.cpp)
target_link_libraries(voxelization_host PUBLIC voxelization_kernel)
target_include_directories(voxelization_host PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/voxelize)

# Each of these is a kernel with its definition and tiling function. Lanewise's own tests run them
# from Python, so they are built only when this is the top project.
foreach(name swap_last2_axes foreach_addcdiv_scalar vcmp)
  lanewise_add_ascendc_library(${name}_kernel ${name}/kernel.cpp)
  # Nothing calls the host file, which registers itself, so an archive would drop it.
  add_library(${name}_host OBJECT ${name}/host.cpp)
  target_link_libraries(${name}_host PUBLIC ${name}_kernel)
  if(NOT PROJECT_IS_TOP_LEVEL)
    set_target_properties(${name}_kernel ${name}_host PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()

add_executable(ascendc_voxelize voxelize/main.cpp)
target_link_libraries(ascendc_voxelize PRIVATE voxelization_host lanewise::lanewise)
add_test(NAME ascendc_voxelize COMMAND ascendc_voxelize)
