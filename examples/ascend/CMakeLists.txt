# This is a standalone project. Configure it with:
#   cmake -S examples/ascend -B build/ascend -DCMAKE_PREFIX_PATH=<where Lanewise is installed>
cmake_minimum_required(VERSION 3.22)
project(ascend_examples LANGUAGES CXX)

if(NOT TARGET lanewise::ascend)
  find_package(lanewise REQUIRED)
endif()
enable_testing()

foreach(name swap_last2_axes foreach_addcdiv)
  add_executable(ascend_${name} ${name}.cpp)
  target_link_libraries(ascend_${name} PRIVATE lanewise::ascend)
  add_test(NAME ascend_${name} COMMAND ascend_${name})
endforeach()

# The manual runs this kernel from Python, so it is built only on request.
lanewise_add_ascendc_library(add_kernel add.cpp)
set_target_properties(add_kernel PROPERTIES EXCLUDE_FROM_ALL ON)
