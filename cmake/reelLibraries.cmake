# Defines a target for each library that has no CMake package on Debian.
function(reel_find_library target library header)
  if(TARGET reel::${target})
    return()
  endif()
  string(TOUPPER REEL_${target} prefix)
  find_library(${prefix}_LIBRARY ${library} REQUIRED)
  find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${target} REQUIRED)
  add_library(reel::${target} UNKNOWN IMPORTED)
  set_target_properties(reel::${target} PROPERTIES
    IMPORTED_LOCATION "${${prefix}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
endfunction()

# By name, since FindBLAS may pick another BLAS and reel calls OpenBLAS's own functions for threads.
reel_find_library(openblas openblas openblas_config.h)
reel_find_library(pcre2 pcre2-8 pcre2.h)
reel_find_library(utf8proc utf8proc utf8proc.h)
