# Sets LANEWISE_HIGHWAY_INCLUDE_DIR. Only Highway's headers are used (see src/simd/targets.h), so
# they may be those of the build machine when cross-compiling.

function(lanewise_highway_version folder result)
  file(STRINGS ${folder}/hwy/highway.h lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
  if(NOT lines)
    file(STRINGS ${folder}/hwy/base.h lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
  endif()
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  set(${result} ${version} PARENT_SCOPE)
endfunction()

if(LANEWISE_HIGHWAY_INCLUDE_DIR AND NOT EXISTS "${LANEWISE_HIGHWAY_INCLUDE_DIR}/hwy/highway.h")
  message(WARNING "LANEWISE_HIGHWAY_INCLUDE_DIR is ${LANEWISE_HIGHWAY_INCLUDE_DIR}, which has no "
                  "hwy/highway.h; looking elsewhere.")
  unset(LANEWISE_HIGHWAY_INCLUDE_DIR CACHE)
endif()
find_path(LANEWISE_HIGHWAY_INCLUDE_DIR hwy/highway.h DOC "The folder that holds hwy/highway.h")
set(highway_version 0)
if(LANEWISE_HIGHWAY_INCLUDE_DIR)
  lanewise_highway_version(${LANEWISE_HIGHWAY_INCLUDE_DIR} highway_version)
endif()
if(highway_version VERSION_LESS 1.0.3)
  message(NOTICE "Highway 1.0.3 or later is not installed, so 1.4.0 is fetched with git. To build "
                 "without fetching, install libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge), "
                 "or set LANEWISE_HIGHWAY_INCLUDE_DIR.")
  include(FetchContent)
  # The folder hwy has no CMakeLists.txt, so nothing of Highway's is built.
  FetchContent_Declare(lanewise_highway GIT_REPOSITORY https://github.com/google/highway.git
                       GIT_TAG 2607d3b5b0113992fe84d3848859eae13b3b52c1 SOURCE_SUBDIR hwy)
  FetchContent_MakeAvailable(lanewise_highway)
  set(LANEWISE_HIGHWAY_INCLUDE_DIR ${lanewise_highway_SOURCE_DIR})
  lanewise_highway_version(${LANEWISE_HIGHWAY_INCLUDE_DIR} highway_version)
endif()
message(STATUS "Highway ${highway_version}: ${LANEWISE_HIGHWAY_INCLUDE_DIR}")
