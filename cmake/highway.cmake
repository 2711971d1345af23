# Sets LANEWISE_HIGHWAY_INCLUDE_DIR. Only Highway's headers are used (see src/simd/targets.h), so
# they may be those of the build machine when cross-compiling.

set(highway_commit 2607d3b5b0113992fe84d3848859eae13b3b52c1) # 1.4.0

function(lanewise_highway_version folder result)
  file(STRINGS ${folder}/hwy/highway.h lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
  if(NOT lines)
    file(STRINGS ${folder}/hwy/base.h lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
  endif()
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  set(${result} ${version} PARENT_SCOPE)
endfunction()

# Git is called directly because a failure in FetchContent would stop CMake before it could say
# which package to install.
function(lanewise_fetch_highway folder)
  find_package(Git QUIET)
  if(EXISTS ${folder}/hwy/highway.h OR NOT GIT_FOUND)
    return()
  endif()
  message(STATUS "Highway 1.0.3 or later is not installed; fetching 1.4.0")
  file(MAKE_DIRECTORY ${folder})
  foreach(step "init;-q" "fetch;-q;--depth=1;https://github.com/google/highway.git;${highway_commit}"
               "checkout;-q;${highway_commit}")
    execute_process(COMMAND ${GIT_EXECUTABLE} ${step} WORKING_DIRECTORY ${folder} TIMEOUT 120
                    RESULT_VARIABLE failed)
    if(failed)
      return()
    endif()
  endforeach()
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
  set(LANEWISE_HIGHWAY_INCLUDE_DIR ${PROJECT_BINARY_DIR}/highway)
  lanewise_fetch_highway(${LANEWISE_HIGHWAY_INCLUDE_DIR})
  if(NOT EXISTS ${LANEWISE_HIGHWAY_INCLUDE_DIR}/hwy/highway.h)
    message(FATAL_ERROR "Lanewise needs the headers of Google Highway 1.0.3 or later, and could "
                        "not fetch them. Install libhwy-dev (Debian, Ubuntu) or libhwy "
                        "(conda-forge), or set LANEWISE_HIGHWAY_INCLUDE_DIR.")
  endif()
  lanewise_highway_version(${LANEWISE_HIGHWAY_INCLUDE_DIR} highway_version)
endif()
message(STATUS "Highway ${highway_version}: ${LANEWISE_HIGHWAY_INCLUDE_DIR}")
