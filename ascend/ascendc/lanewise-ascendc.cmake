# lanewise_add_ascendc_library(<name> <kernel source>... [TILING <header>])
#
# Makes a static library of Ascend C kernels, and generates what CANN's build does:
# - aclrtlaunch_<entry>.h for each entry, for the targets that link the library;
# - a copy of each source that launches with three chevrons, in a form that C++ can parse;
# - with TILING, the struct that GET_TILING_DATA declares, from the operator's host header.
function(lanewise_add_ascendc_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TILING "")
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}_generated)
  file(MAKE_DIRECTORY ${generated})
  add_library(${name} STATIC)
  # Older standards find `Call<T>(...)` only where its namespace is open.
  target_compile_features(${name} PRIVATE cxx_std_20)
  # A finding names its callers from the line tables, which a later -g widens.
  target_compile_options(${name} BEFORE PRIVATE $<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1> -fno-optimize-sibling-calls)
  target_link_libraries(${name} PUBLIC lanewise::ascendc)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_compile_definitions(${name} PRIVATE ASCENDC_CPU_DEBUG=1)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    _lanewise_write_launch_headers(${source} ${generated})
    _lanewise_add_source(${name} ${source} ${generated})
  endforeach()
  if(arg_TILING)
    _lanewise_write_tiling_header(${arg_TILING} ${generated}/lanewise_tiling.h)
    target_compile_options(${name} PRIVATE "SHELL:-include \"${generated}/lanewise_tiling.h\"")
  endif()
endfunction()

# Reads a source file without its comments, and configures again when it changes.
function(_lanewise_read_code file result)
  get_filename_component(file ${file} ABSOLUTE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} code)
  string(REGEX REPLACE "//[^\n]*|/\\*[^*]*\\*+([^/*][^*]*\\*+)*/" " " code "${code}")
  string(REGEX REPLACE "[ \t\r\n]+" " " code "${code}")
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

function(_lanewise_add_source target source folder)
  get_filename_component(source ${source} ABSOLUTE)
  file(READ ${source} code)
  string(REGEX REPLACE "([A-Za-z0-9_>][ \t\r\n\\]*)<<<(([^<>;\"]|<[^<]|>[^>]|>>[^>])+)>>>([ \t\r\n\\]*[(])"
         "\\1 | ::lanewise::ascendc::detail::Chevrons(\\2)\\4" rewritten "${code}")
  if(NOT rewritten STREQUAL code)
    get_filename_component(own_folder ${source} DIRECTORY)
    get_filename_component(name ${source} NAME)
    string(MD5 unique ${source})
    set(copy ${folder}/${unique}/${name})
    file(WRITE ${copy}.new "#include \"lanewise/ascendc/launch.h\"\n#line 1 \"${source}\"\n${rewritten}")
    configure_file(${copy}.new ${copy} COPYONLY)
    set_property(SOURCE ${copy} APPEND PROPERTY COMPILE_OPTIONS -iquote${own_folder})
    set(source ${copy})
  endif()
  # CANN's CPU mode includes this header for every kernel.
  if(code MATCHES "std::(cout|cerr)")
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -includeiostream)
  endif()
  target_sources(${target} PRIVATE ${source})
endfunction()

# Returns a source's code with its own macros expanded, since one of them may define an entry.
function(_lanewise_expand_macros source folder result)
  get_filename_component(source ${source} ABSOLUTE)
  file(READ ${source} code)
  string(REGEX REPLACE "#[ \t]*(include|error)[^\n]*" "" code "${code}")
  file(WRITE ${folder}/macros.cpp "${code}")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E -P -D__CCE_AICORE__=220 ${folder}/macros.cpp
                  OUTPUT_VARIABLE code ERROR_QUIET)
  string(REGEX REPLACE "[ \t\r\n]+" " " code "${code}")
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

# Appends to `code` the code of each header that the source includes by a path relative to its own
# folder.
function(_lanewise_add_own_headers source code result)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(folder ${source} DIRECTORY)
  string(REGEX MATCHALL "# ?include ?\"[^\"]+" headers "${code}")
  list(TRANSFORM headers REPLACE ".*\"" "${folder}/")
  foreach(header IN LISTS headers)
    if(EXISTS ${header})
      _lanewise_read_code(${header} more)
      string(APPEND code "${more}")
    endif()
  endforeach()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

function(_lanewise_write_launch_headers source folder)
  _lanewise_read_code(${source} code)
  _lanewise_add_own_headers(${source} "${code}" types)
  if(code MATCHES "# ?define ")
    _lanewise_expand_macros(${source} ${folder} expanded)
    string(APPEND code "${expanded}")
  endif()
  set(word "[A-Za-z_][A-Za-z0-9_]*")
  set(entry "(extern \"C\" )?(__aicore__ )?__global__ (__aicore__ )?void (${word}) ?\\(([^()]*)\\)")
  string(REGEX REPLACE "template ?<[^;{}]*__global__" "" code "${code}")
  string(REGEX MATCHALL "${entry}" declarations "${code}")
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCH "${entry}" declaration "${declaration}")
    set(kernel ${CMAKE_MATCH_4})
    string(REPLACE "," ";" parameters "${CMAKE_MATCH_5}")
    # A host may include this header before the one that defines a parameter's struct. Such structs
    # are therefore forward-declared, which is not possible for an enum or an alias.
    set(structs "")
    foreach(parameter IN LISTS parameters)
      string(REGEX REPLACE " (const|struct|__gm__) " " " parameter " ${parameter}")
      string(REGEX MATCH "(${word}::)*${word}" type "${parameter}")
      string(REGEX REPLACE ".*::" "" last "${type}")
      if(types MATCHES "(enum (class |struct )?|using )${last}[ {:=]|(} ?|typedef [^;{]* )${last} ?;")
        continue()
      elseif(type MATCHES "^(GM_ADDR|void|bool|char|short|int|long|(un)?signed|float|double|half|.*_t)$")
        continue()
      elseif(type MATCHES "^(.*)::(${word})$")
        string(APPEND structs "namespace ${CMAKE_MATCH_1} { struct ${CMAKE_MATCH_2}; }\n")
      else()
        string(APPEND structs "struct ${type};\n")
      endif()
    endforeach()
    file(CONFIGURE OUTPUT ${folder}/aclrtlaunch_${kernel}.h @ONLY CONTENT [[
#pragma once
#include "lanewise/ascendc/launch.h"
#include "lanewise/ascendc/numbers.h"
@structs@@declaration@;
#define aclrtlaunch_@kernel@ ACLRT_LAUNCH_KERNEL(@kernel@)
]])
  endforeach()
endfunction()

function(_lanewise_write_tiling_header header output)
  _lanewise_read_code(${header} code)
  get_filename_component(header ${header} ABSOLUTE)
  if(NOT code MATCHES "REGISTER_TILING_DATA_CLASS ?\\([^,]*, ?([A-Za-z0-9_]+)")
    message(FATAL_ERROR "${header} has no REGISTER_TILING_DATA_CLASS to name the tiling struct.")
  endif()
  set(registered ${CMAKE_MATCH_1})
  # The host declares the structs in namespace optiling, but the kernel names them without it.
  string(REGEX MATCHALL "BEGIN_TILING_DATA_DEF ?\\( ?[A-Za-z0-9_]+" definitions "${code}")
  list(TRANSFORM definitions REPLACE ".*\\( ?" "using optiling::")
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "@header@"
@definitions@;
using LanewiseTilingData = optiling::@registered@;
]])
endfunction()
