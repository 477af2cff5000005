# Each folder is frozen at its release: see docs/compatibility.md.
file(GLOB v1_sources CONFIGURE_DEPENDS v1/*.cpp)
list(FILTER v1_sources EXCLUDE REGEX "/ranks\\.cpp$")
add_executable(compatibility_v1 ${v1_sources})
target_link_libraries(compatibility_v1 PRIVATE reel::reel)
target_compile_options(compatibility_v1 PRIVATE -O0)
add_test(NAME compatibility_v1 COMMAND compatibility_v1 ${CMAKE_CURRENT_SOURCE_DIR}/v1/files
                                       ${CMAKE_CURRENT_BINARY_DIR}/scratch)
set_tests_properties(compatibility_v1 PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(TARGET reel_mpi)
  add_executable(compatibility_v1_ranks v1/ranks.cpp)
  target_link_libraries(compatibility_v1_ranks PRIVATE reel::mpi)
  target_compile_options(compatibility_v1_ranks PRIVATE -O0)
  add_mpi_test(compatibility_v1_ranks
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:compatibility_v1_ranks>)
endif()

if(REEL_BUILD_EXAMPLES)
  set(check_flags -DFLAGS=${CMAKE_CURRENT_SOURCE_DIR}/v1/flags.txt
      -DFOLDER=$<TARGET_FILE_DIR:translate> -P ${CMAKE_CURRENT_SOURCE_DIR}/flags.cmake)
  add_test(NAME compatibility_v1_flags COMMAND ${CMAKE_COMMAND} ${check_flags})
  add_test(NAME compatibility_v1_finetune
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:pretrained>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_finetune
            -P ${CMAKE_CURRENT_SOURCE_DIR}/v1_finetune/resume.cmake)
  set_tests_properties(compatibility_v1_finetune PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  if(TARGET reel_mpi)
    add_mpi_test(compatibility_v1_mpi_flags ${CMAKE_COMMAND} -DWITH_MPI=ON ${check_flags})
  endif()
endif()
