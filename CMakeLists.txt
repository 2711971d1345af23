cmake_minimum_required(VERSION 3.22)
project(lanewise VERSION 0.1.0 LANGUAGES CXX)

option(LANEWISE_PYTHON "Build the Python extension" OFF)
option(LANEWISE_TESTS "Build the C++ tests" OFF)
option(LANEWISE_BENCHMARKS "Build the Google Benchmark program" OFF)
option(LANEWISE_WERROR "Treat warnings as errors" OFF)
set(LANEWISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(BUILD_SHARED_LIBS AND (LANEWISE_PYTHON OR LANEWISE_TESTS OR LANEWISE_BENCHMARKS))
  message(FATAL_ERROR "The Python extension, tests and benchmarks use internal symbols, which a "
                      "shared library hides: configure them with -DBUILD_SHARED_LIBS=OFF.")
endif()

include(GNUInstallDirs)
include(cmake/compile_options.cmake)
include(cmake/highway.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(lanewise ${sources})
add_library(lanewise::lanewise ALIAS lanewise)
lanewise_library(lanewise)
lanewise_use_internals(lanewise)
target_include_directories(lanewise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(lanewise PRIVATE Threads::Threads)

add_subdirectory(compat/ascend)
include(cmake/install.cmake)

if(LANEWISE_PYTHON)
  add_subdirectory(python)
endif()
if(LANEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(LANEWISE_BENCHMARKS)
  add_subdirectory(bench)
endif()
