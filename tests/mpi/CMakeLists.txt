add_executable(mpi_tests world_test.cpp data_parallel_test.cpp)
add_executable(mpi_jobs jobs/main.cpp)
target_link_libraries(mpi_tests PRIVATE test_support)
target_compile_options(mpi_jobs PRIVATE -O0)
foreach(program mpi_tests mpi_jobs)
  target_link_libraries(${program} PRIVATE reel::mpi MPI::MPI_CXX)
  target_compile_definitions(${program} PRIVATE ${mpi_c_interface_only})
endforeach()

# All ranks must take the tests in one order, which newer Catch2 would shuffle.
set(suite $<TARGET_FILE:mpi_tests> --order decl)
add_mpi_test(mpi_without_launcher ${suite})
foreach(ranks 2 3 4)
  add_mpi_test(mpi_${ranks}_ranks ${MPIEXEC_EXECUTABLE} -n ${ranks} ${suite})
endforeach()
add_mpi_test(mpi_over_tcp ${MPIEXEC_EXECUTABLE} --mca btl self,tcp -n 3 ${suite})
add_mpi_test(mpi_jobs ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:mpi_jobs>
  -DMPIEXEC=${MPIEXEC_EXECUTABLE} -P ${CMAKE_CURRENT_SOURCE_DIR}/jobs/jobs.cmake)
