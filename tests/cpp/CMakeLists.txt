if(NOT TARGET GTest::gtest_main)
  find_package(GTest REQUIRED)
endif()

# Makes the program `name` from the folder of that name.
function(lanewise_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  lanewise_compile_options(${name}_test)
  lanewise_use_internals(${name}_test)
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE lanewise GTest::gtest_main ${ARGN})
  # Optimising the tests themselves costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

lanewise_test(core)
