# Builds lanewise::ascendc. It uses the memory and streams of lanewise::ascend, and does not call
# the core library.

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(lanewise_ascendc ${sources})
add_library(lanewise::ascendc ALIAS lanewise_ascendc)
lanewise_library(lanewise_ascendc)
# Compiled together, the sources parse the standard headers once.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(lanewise_ascendc PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_link_libraries(lanewise_ascendc PUBLIC lanewise_ascend PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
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

if(LANEWISE_PYTHON)
  # lanewise.ascendc compiles kernels against this library and the headers. It leaves out the host's
  # operators, which would bring a second copy of Lanewise's own.
  add_library(lanewise_kernels SHARED python/runtime.cpp $<TARGET_OBJECTS:lanewise_ascendc>
    "$<FILTER:$<TARGET_OBJECTS:lanewise_ascend>,EXCLUDE,/(aclnn|asdsip|descriptors|unity_operators)[^/]*$>")
  lanewise_compile_options(lanewise_kernels)
  # With this prefix, tools that list a package's modules take it for a private one.
  set_target_properties(lanewise_kernels PROPERTIES PREFIX _)
  target_include_directories(lanewise_kernels PRIVATE src include ../host/src ../host/include)
  target_link_libraries(lanewise_kernels PRIVATE lanewise Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(lanewise_kernels PRIVATE LINKER:--exclude-libs,ALL,--gc-sections,-z,nodelete)
  if(SKBUILD)
    install(TARGETS lanewise_kernels LIBRARY DESTINATION lanewise/ascendc COMPONENT python)
    foreach(part ascendc host)
      install(DIRECTORY ../${part}/include/ DESTINATION lanewise/ascendc/include/${part} COMPONENT python)
    endforeach()
  else()
    set(package ${PROJECT_SOURCE_DIR}/python/lanewise/ascendc)
    set_target_properties(lanewise_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
    file(MAKE_DIRECTORY ${package}/include)
    foreach(part ascendc host)
      file(CREATE_LINK ../../../../ascend/${part}/include ${package}/include/${part} SYMBOLIC)
    endforeach()
  endif()
endif()
