include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
install(TARGETS reel EXPORT reelTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel)
install(EXPORT reelTargets NAMESPACE reel:: DESTINATION ${package_dir})
if(TARGET reel_mpi)
  install(TARGETS reel_mpi EXPORT reelMpiTargets)
  install(EXPORT reelMpiTargets NAMESPACE reel:: DESTINATION ${package_dir})
endif()
write_basic_package_version_file(reelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/reelConfig.cmake cmake/reelLibraries.cmake
              ${PROJECT_BINARY_DIR}/reelConfigVersion.cmake
        DESTINATION ${package_dir})

# Its paths are relative, so that the prefix can be moved.
file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/reel.pc.in reel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  # What has to be built before installing.
  add_custom_target(libraries)
  add_dependencies(libraries reel)
  if(TARGET reel_mpi)
    add_dependencies(libraries reel_mpi)
  endif()
endif()
