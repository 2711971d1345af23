# AVX-512 takes half of the time of compiling a kernel, and a sanitizer checks only code that runs.
if(LANEWISE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  file(STRINGS /proc/cpuinfo avx512 REGEX avx512 LIMIT_COUNT 1)
  if(NOT avx512)
    add_compile_definitions(LANEWISE_HWY_AVX3=0)
  endif()
endif()

# Sets the compiler options that every target in the project uses.
function(lanewise_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  # Contraction and fast math would make results differ between instruction sets. Operators view
  # the caller's bytes under several types, so type-based alias analysis is off.
  set(options -fno-fast-math -ffp-contract=off -fno-strict-aliasing -Wall -Wextra -Wno-psabi)
  if(LANEWISE_WERROR)
    list(APPEND options -Werror)
  endif()
  if(LANEWISE_SANITIZE)
    list(APPEND options -fsanitize=${LANEWISE_SANITIZE} -fno-sanitize-recover=all
         -fno-omit-frame-pointer)
    # Calls in place of inline checks compile a quarter faster.
    list(APPEND options $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
    target_link_options(${target} PUBLIC -fsanitize=${LANEWISE_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
endfunction()

# Parsing the standard headers takes half of the time of most files, so a target with many files
# precompiles them, together with any further headers that are named.
function(lanewise_precompile target)
  foreach(header algorithm array cmath complex cstring memory optional span string vector ${ARGN})
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

# Sets up a library and installs it. A shared library exports only what cmake/exports.map lists.
function(lanewise_library target)
  lanewise_compile_options(${target})
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH $ORIGIN)
  if(BUILD_SHARED_LIBS)
    # Worker threads outlive every call, so the code must never be unloaded.
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:-z,nodelete)
  endif()
  install(TARGETS ${target} EXPORT lanewise-targets)
endfunction()

# Lets a target include the headers under src/.
function(lanewise_use_internals target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${LANEWISE_HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE LANEWISE_VERSION="${PROJECT_VERSION}")
endfunction()
