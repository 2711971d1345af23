# Builds lanewise::ascendc. It uses the memory and streams of lanewise::ascend, and does not call
# the core library.

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(lanewise_ascendc ${sources})
add_library(lanewise::ascendc ALIAS lanewise_ascendc)
lanewise_library(lanewise_ascendc)
lanewise_precompile(lanewise_ascendc condition_variable functional map sstream)
target_link_libraries(lanewise_ascendc PUBLIC lanewise_ascend PRIVATE Threads::Threads)
target_include_directories(lanewise_ascendc PRIVATE ../host/src)
set_target_properties(lanewise_ascendc PROPERTIES
  EXPORT_NAME ascendc INTERFACE_COMPILE_FEATURES cxx_std_17)
# Kernels read integers through float pointers, which breaks strict aliasing. Floating-point
# contraction would make their results differ between machines.
target_compile_options(lanewise_ascendc INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-ffp-contract=off>")

set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/lanewise-ascendc)
target_include_directories(lanewise_ascendc PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${header_dir}>)
install(DIRECTORY include/ DESTINATION ${header_dir})

include(lanewise-ascendc.cmake)
install(FILES lanewise-ascendc.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lanewise)
