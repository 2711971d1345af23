# Builds lanewise::ascend, which uses only Lanewise's public headers.

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(lanewise_ascend ${sources})
add_library(lanewise::ascend ALIAS lanewise_ascend)
lanewise_library(lanewise_ascend)
# Compiled together, the sources parse the standard headers once. The operators are apart, because
# lanewise_kernels takes only the runtime.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(lanewise_ascend PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP runtime)
  set_source_files_properties(src/aclnn.cpp src/asdsip.cpp src/descriptors.cpp
                              PROPERTIES UNITY_GROUP operators)
endif()
target_link_libraries(lanewise_ascend PRIVATE lanewise Threads::Threads)
# The headers need only C++11, so a program keeps its own standard.
set_target_properties(lanewise_ascend PROPERTIES EXPORT_NAME ascend INTERFACE_COMPILE_FEATURES "")

# In a folder of their own, the headers never shadow those of a real CANN.
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/lanewise-ascend)
target_include_directories(lanewise_ascend PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${header_dir}>)
install(DIRECTORY include/ DESTINATION ${header_dir})

if(LANEWISE_PYTHON)
  # bench/suites/ascend.py builds this and loads it with ctypes.
  add_library(ascend_module MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:lanewise_ascend>)
  target_link_libraries(ascend_module PRIVATE lanewise Threads::Threads)
endif()
