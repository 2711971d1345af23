find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

function(lanewise_ask_python package expression result)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import ${package}; print(${expression})"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The extension needs ${package}: ${Python_EXECUTABLE} -m pip install ${package}")
  endif()
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

lanewise_ask_python(nanobind "nanobind.cmake_dir()" nanobind_ROOT)
lanewise_ask_python(numpy "numpy.get_include()" numpy_include)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
# NOMINSIZE optimises for speed, since a small call spends its time in the bindings.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN lanewise ${sources})
lanewise_compile_options(_core)
lanewise_use_internals(_core)
lanewise_precompile(_core nanobind/nanobind.h variant)
target_include_directories(_core PRIVATE .)
target_include_directories(_core SYSTEM PRIVATE ${numpy_include})
target_link_libraries(_core PRIVATE lanewise ${CMAKE_DL_LIBS})
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
if(LANEWISE_ASCEND)
  add_dependencies(_core lanewise_kernels)
endif()

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION lanewise COMPONENT python)
else()
  target_sources(_core PRIVATE bindings/testing/hooks.cpp)
  set_property(SOURCE bindings/testing/hooks.cpp bindings/arguments.cpp bindings/module.cpp
               APPEND PROPERTY COMPILE_DEFINITIONS LANEWISE_TEST_HOOKS)
  # This makes python/ importable in a checkout.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/lanewise)
endif()
