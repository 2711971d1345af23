# Adds the CUDA back end to the library, in place of src/absent_cuda.cpp.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # sm_86 and sm_89 run the code for sm_80, but Jetson Orin needs its own. For GPUs after sm_90 the
  # driver compiles the PTX.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 87-real 90 CACHE STRING "The GPUs to build for")
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "LANEWISE_CUDA needs nvcc, from CUDA 12 or later. Put it on PATH, or name it "
                      "in CUDACXX.")
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cu)
target_sources(lanewise PRIVATE ${cuda_sources})
set_source_files_properties(src/absent_cuda.cpp PROPERTIES HEADER_FILE_ONLY ON)
# The target was made before CUDA was enabled, so it lacks the defaults that come with the language.
set_target_properties(lanewise PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
  CUDA_COMPILER_LAUNCHER "${CMAKE_CUDA_COMPILER_LAUNCHER}"
  CUDA_RUNTIME_LIBRARY None
  CUDA_VISIBILITY_PRESET hidden)
# With the static runtime, the library loads on a machine that has no CUDA. Only nvcc needs the
# headers, so the other files compile as they do without CUDA.
target_link_libraries(lanewise PRIVATE $<LINK_ONLY:CUDA::cudart_static>)

# The standard is a flag because CMake knows C++20 for nvcc only from 3.25.2. The four options on
# floats give the CPU's bits.
set(cuda_options -std=c++20 --expt-relaxed-constexpr --fmad=false --prec-div=true --prec-sqrt=true
    --ftz=false -Xcompiler=-Wall,-Wextra,-ffp-contract=off,-fno-strict-aliasing
    -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(LANEWISE_WERROR)
  list(APPEND cuda_options --Werror=all-warnings)
endif()
target_compile_options(lanewise PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

# Users of the installed static library must link the CUDA runtime too.
if(NOT BUILD_SHARED_LIBS)
  set(LANEWISE_FIND_CUDA "find_dependency(CUDAToolkit)")
  set(LANEWISE_CUDA_LIBS " -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt")
endif()
