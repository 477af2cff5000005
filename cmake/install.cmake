include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
install(TARGETS reel EXPORT reelTargets)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT reelTargets NAMESPACE reel:: DESTINATION ${package_dir})
if(TARGET reel_mpi)
  install(TARGETS reel_mpi EXPORT reelMpiTargets)
  install(EXPORT reelMpiTargets NAMESPACE reel:: DESTINATION ${package_dir})
endif()
write_basic_package_version_file(reelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/reelConfig.cmake cmake/reelLibraries.cmake
              ${PROJECT_BINARY_DIR}/reelConfigVersion.cmake
        DESTINATION ${package_dir})
