if(NOT TARGET GTest::gtest_main)
  find_package(GTest REQUIRED)
endif()

# Compiles a program's tests as one file, so that they instantiate the templates of GoogleTest and
# of the standard library once.
function(lanewise_unity_build target)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()
# Highway includes this file once more for each target.
set_source_files_properties(core/simd_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Makes the program `name` from the folder of that name.
function(lanewise_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  lanewise_compile_options(${name}_test)
  lanewise_use_internals(${name}_test)
  lanewise_unity_build(${name}_test)
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE lanewise GTest::gtest_main ${ARGN})
  # Optimising the tests themselves costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

lanewise_test(core)
if(LANEWISE_ASCEND)
  lanewise_test(ascend lanewise::ascend)

  # The Ascend examples check their own results, here under the same warnings and sanitizers.
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples/ascend ascend_examples)
  lanewise_compile_options(ascend_swap_last2_axes)
  lanewise_compile_options(ascend_foreach_addcdiv)

  add_subdirectory(${PROJECT_SOURCE_DIR}/ascend/kernels ascendc_kernels)
  lanewise_add_ascendc_library(scale_kernel ascendc/kernels/scale.cpp ascendc/kernels/fill.cpp
                               TILING ascendc/kernels/scale_tiling.h)
  foreach(target voxelization_kernel voxelization_host ascendc_voxelize scale_kernel)
    lanewise_compile_options(${target})
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
  lanewise_test(ascendc voxelization_host scale_kernel)
  # These tests spend their time in the libraries, so they need no optimisation at all.
  target_compile_options(ascendc_test PRIVATE -O0)
endif()

add_subdirectory(cuda)
lanewise_test(fuse)
lanewise_test(heap)
lanewise_test(lidar)

foreach(name operators point_cloud2 sparse_backbone)
  add_executable(${name}_example ${PROJECT_SOURCE_DIR}/examples/${name}.cpp)
  lanewise_compile_options(${name}_example)
  target_link_libraries(${name}_example PRIVATE lanewise::lanewise)
  add_test(NAME ${name}_example COMMAND ${name}_example)
endforeach()
