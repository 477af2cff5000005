include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
install(TARGETS reel EXPORT reelTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel)
# Debian looks for it under this name.
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libreel-dev RENAME copyright)
install(EXPORT reelTargets NAMESPACE reel:: DESTINATION ${package_dir})
foreach(component IN LISTS reel_components)
  install(TARGETS reel_${component} EXPORT reel_${component}Targets)
  install(EXPORT reel_${component}Targets NAMESPACE reel:: DESTINATION ${package_dir})
  install(FILES cmake/components/${component}.cmake DESTINATION ${package_dir}/components)
endforeach()

# The very files of fmt and Highway that reel is compiled against.
foreach(name fmt hwy)
  get_target_property(path ${name}::${name} LOCATION_${CMAKE_BUILD_TYPE})
  cmake_path(GET path FILENAME file)
  cmake_path(GET path PARENT_PATH ${name}_folder)
  string(REGEX REPLACE "(\\.so\\.[0-9]+)\\..*" "\\1" ${name}_soname "${file}")
endforeach()
configure_file(cmake/reelConfig.cmake.in reelConfig.cmake @ONLY)
write_basic_package_version_file(reelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/reelLibraries.cmake ${PROJECT_BINARY_DIR}/reelConfig.cmake
              ${PROJECT_BINARY_DIR}/reelConfigVersion.cmake
        DESTINATION ${package_dir})

# Its paths are relative, so that the prefix can be moved.
file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/reel.pc.in reel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
list(JOIN MPI_CXX_LIBRARIES " " mpi_libraries)
foreach(name IN LISTS reel_components)
  configure_file(cmake/reel-${name}.pc.in reel-${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/reel-${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  # What has to be built before installing.
  add_custom_target(libraries)
  list(TRANSFORM reel_components PREPEND reel_ OUTPUT_VARIABLE component_targets)
  add_dependencies(libraries reel ${component_targets})
endif()
