# A sanitized build is compiled for one run of the tests, so only what they spend time in is
# optimised.
file(GLOB_RECURSE hot_sources src/core/*.cpp src/cpu/*.cpp)
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)

# With a check inlined at every load, the unrolled kernels take a quarter of an hour to compile.
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  if(CMAKE_CXX_FLAGS MATCHES address)
    set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS
      -fsanitize-address-outline-instrumentation -fno-sanitize-address-use-after-scope
      -fno-sanitize=null,object-size,alignment,pointer-overflow)
  endif()
  # A tile stays unrolled, or its sums would leave the registers and each be checked at every step.
  foreach(source IN LISTS vector_sources)
    file(STRINGS ${source} has_microkernel REGEX "^#include \"cpu/gemm/microkernel.hpp")
    if(has_microkernel)
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined)
      list(REMOVE_ITEM vector_sources ${source})
    endif()
  endforeach()
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -mllvm -unroll-count=1)
  # A loop with checks cannot be vectorised as it asks, and clang warns of that.
  set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)
endif()

if(REEL_BUILD_FUZZERS)
  file(GLOB_RECURSE parser_sources src/io/*.cpp src/text/*.cpp modules/pretrained/*.cpp
       src/train/csv*.cpp src/train/*table*.cpp src/train/read_*.cpp src/train/*_examples.cpp
       src/hub/*.cpp src/media/*.cpp)
  set_property(SOURCE ${parser_sources} APPEND PROPERTY COMPILE_OPTIONS
               -O1 -fsanitize=fuzzer-no-link)
endif()
