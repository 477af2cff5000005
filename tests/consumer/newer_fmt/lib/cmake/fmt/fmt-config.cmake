# Stands for another release of fmt on the prefix path: it has none of the symbols that reel needs.
if(NOT TARGET fmt::fmt)
  add_library(fmt::fmt INTERFACE IMPORTED)
endif()
