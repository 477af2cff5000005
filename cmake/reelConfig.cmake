include(CMakeFindDependencyMacro)
find_dependency(fmt)
find_dependency(hwy)
find_dependency(OpenMP COMPONENTS CXX)
include("${CMAKE_CURRENT_LIST_DIR}/reelLibraries.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/reelTargets.cmake")

# reel::mpi is there if reel was built with MPI and this machine has it too.
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/reelMpiTargets.cmake")
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/reelMpiTargets.cmake")
  endif()
endif()

foreach(reel_component IN LISTS reel_FIND_COMPONENTS)
  if(TARGET reel::${reel_component})
    set(reel_${reel_component}_FOUND TRUE)
  elseif(reel_FIND_REQUIRED_${reel_component})
    set(reel_FOUND FALSE)
    set(reel_NOT_FOUND_MESSAGE "There is no component '${reel_component}'. The only one is mpi, \
which needs MPI both where reel is built and where it is used.")
  endif()
endforeach()
