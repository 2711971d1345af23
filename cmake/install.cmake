# Installs the headers, the CMake package and the pkg-config files. lanewise_library() installs the
# libraries.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lanewise)

install(DIRECTORY include/lanewise TYPE INCLUDE)
install(EXPORT lanewise-targets NAMESPACE lanewise:: DESTINATION ${package_dir})

configure_file(cmake/lanewise-config.cmake.in lanewise-config.cmake @ONLY)
write_basic_package_version_file(lanewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/lanewise-config.cmake
              ${PROJECT_BINARY_DIR}/lanewise-config-version.cmake DESTINATION ${package_dir})

# The paths in a pkg-config file are relative to that file, so that the installed tree can be moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(packages lanewise)
if(LANEWISE_ASCEND)
  list(APPEND packages lanewise-ascend lanewise-ascendc)
endif()
foreach(name ${packages})
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
