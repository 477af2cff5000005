# Defines reel::TARGET for a library that has no CMake package on Debian, or else adds the
# library to the list reel_missing.
function(reel_find_library target library header)
  if(TARGET reel::${target})
    return()
  endif()
  string(TOUPPER REEL_${target} prefix)
  find_library(${prefix}_LIBRARY ${library})
  find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${target})
  if(NOT ${prefix}_LIBRARY OR NOT ${prefix}_INCLUDE_DIR)
    set(reel_missing ${reel_missing} lib${library} PARENT_SCOPE)
    return()
  endif()
  add_library(reel::${target} UNKNOWN IMPORTED)
  set_target_properties(reel::${target} PROPERTIES
    IMPORTED_LOCATION "${${prefix}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
endfunction()

set(reel_missing "")
# By name, since FindBLAS may pick another BLAS and reel calls OpenBLAS's own functions for threads.
reel_find_library(openblas openblas openblas_config.h)
reel_find_library(pcre2 pcre2-8 pcre2.h)
reel_find_library(utf8proc utf8proc utf8proc.h)
reel_find_library(zlib z zlib.h)
