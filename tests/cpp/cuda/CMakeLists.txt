# The same tests make two programs. cuda_host_test runs the kernels on host threads: it defines the
# back end's symbols itself, so the linker leaves the library's alone. cuda_gpu_test needs a GPU.

function(lanewise_cuda_test name)
  add_executable(${name} ${ARGN})
  lanewise_compile_options(${name})
  lanewise_use_internals(${name})
  lanewise_unity_build(${name})
  target_include_directories(${name} PRIVATE .. .)
  target_link_libraries(${name} PRIVATE lanewise GTest::gtest_main)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
endfunction()

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/grouping/*.cu
     ${PROJECT_SOURCE_DIR}/src/*_ops/*/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
set_source_files_properties(${kernels} host/runtime.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
lanewise_cuda_test(cuda_host_test ${tests} ${kernels} host/runtime.cpp)
lanewise_precompile(cuda_host_test)
target_include_directories(cuda_host_test BEFORE PRIVATE host)
add_test(NAME cuda_host COMMAND cuda_host_test --gtest_brief=1)

# The choice between a memory pool and plain allocations runs against a mock of the CUDA runtime.
set(memory ${PROJECT_SOURCE_DIR}/src/cuda/memory.cu)
set_source_files_properties(${memory} PROPERTIES LANGUAGE CXX SKIP_UNITY_BUILD_INCLUSION ON)
lanewise_cuda_test(cuda_memory_test mock/memory_test.cpp ${memory})
target_include_directories(cuda_memory_test BEFORE PRIVATE mock)
add_test(NAME cuda_memory COMMAND cuda_memory_test --gtest_brief=1)

if(LANEWISE_CUDA)
  lanewise_cuda_test(cuda_gpu_test ${tests} gpu_runtime.cu)
  target_compile_options(cuda_gpu_test PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()
