# A user's project. It builds Lanewise itself if LANEWISE_SOURCE names a checkout.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(LANEWISE_SOURCE)
  add_subdirectory(${LANEWISE_SOURCE} lanewise EXCLUDE_FROM_ALL)
else()
  find_package(lanewise 0.1 REQUIRED)
endif()

enable_testing()
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE lanewise::lanewise)
add_test(NAME consumer COMMAND consumer)

if(LANEWISE_SOURCE)
  add_subdirectory(${LANEWISE_SOURCE}/examples/ascend ascend)
endif()
