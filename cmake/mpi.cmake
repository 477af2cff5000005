# The target reel::mpi, where MPI is installed.
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "There is no MPI, so reel::mpi is left out")
  return()
endif()

reel_add_component(mpi)
set(mpi_c_interface_only OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_definitions(reel_mpi PRIVATE ${mpi_c_interface_only})
target_link_libraries(reel_mpi PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX)

# Lets Open MPI run as root, in a container and with more ranks than cores, and keeps it to shared
# memory and the loopback interface. It never frees all its memory.
set(mpi_test_environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
  OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
  OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive LSAN_OPTIONS=detect_leaks=0)

function(add_mpi_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${mpi_test_environment}" TIMEOUT 300)
endfunction()
