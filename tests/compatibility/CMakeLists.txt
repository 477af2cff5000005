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
  function(add_example_flags_tests name file)
    set(check -DFLAGS=${CMAKE_CURRENT_SOURCE_DIR}/${file} -DFOLDER=$<TARGET_FILE_DIR:translate>
        -P ${CMAKE_CURRENT_SOURCE_DIR}/flags.cmake)
    add_test(NAME ${name}_flags COMMAND ${CMAKE_COMMAND} ${check})
    if(TARGET reel_mpi)
      add_mpi_test(${name}_mpi_flags ${CMAKE_COMMAND} -DWITH_MPI=ON ${check})
    endif()
  endfunction()
  add_example_flags_tests(compatibility_v1 v1/flags.txt)
  add_example_flags_tests(compatibility_v2_example v2/example_flags.txt)
  add_test(NAME compatibility_v1_finetune
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:pretrained>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_finetune
            -P ${CMAKE_CURRENT_SOURCE_DIR}/v1_finetune/resume.cmake)
  set_tests_properties(compatibility_v1_finetune PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()

if(TARGET reel_train)
  set(v2 ${CMAKE_CURRENT_SOURCE_DIR}/v2)
  file(GLOB v2_sources CONFIGURE_DEPENDS v2/*.cpp)
  add_executable(compatibility_v2 ${v2_sources})
  target_link_libraries(compatibility_v2 PRIVATE reel::train)
  target_compile_options(compatibility_v2 PRIVATE -O0)
  add_test(NAME compatibility_v2 COMMAND compatibility_v2 ${v2}/files ${CMAKE_CURRENT_BINARY_DIR}/scratch)
  set_tests_properties(compatibility_v2 PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()

foreach(part hub media)
  if(TARGET reel_${part})
    add_executable(compatibility_v2_${part} v2/optional/${part}.cpp)
    target_link_libraries(compatibility_v2_${part} PRIVATE reel::${part})
    target_compile_options(compatibility_v2_${part} PRIVATE -O0)
    add_test(NAME compatibility_v2_${part}
      COMMAND compatibility_v2_${part} ${CMAKE_CURRENT_SOURCE_DIR}/v2/files)
  endif()
endforeach()

if(REEL_BUILD_CLI)
  add_test(NAME compatibility_v2_flags
    COMMAND ${CMAKE_COMMAND} -DFLAGS=${v2}/flags.txt -DFOLDER=$<TARGET_FILE_DIR:reel_cli>
            -P ${CMAKE_CURRENT_SOURCE_DIR}/flags.cmake)
  add_test(NAME compatibility_v2_command
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel_cli> -DWITH_MEDIA=$<TARGET_EXISTS:reel::media>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_command -P ${v2}/command.cmake)
  set_tests_properties(compatibility_v2_command PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endif()
