# Defines reel::openblas. It goes by the library's name, since FindBLAS may pick another BLAS and
# reel calls OpenBLAS's own functions for threads.
if(NOT TARGET reel::openblas)
  find_library(REEL_OPENBLAS_LIBRARY openblas REQUIRED)
  find_path(REEL_OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas REQUIRED)
  add_library(reel::openblas UNKNOWN IMPORTED)
  set_target_properties(reel::openblas PROPERTIES
    IMPORTED_LOCATION "${REEL_OPENBLAS_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${REEL_OPENBLAS_INCLUDE_DIR}")
endif()
