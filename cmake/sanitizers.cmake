# A sanitized build is compiled for one run of the tests, so only what they spend time in is
# optimised.
file(GLOB hot_sources src/core/*.cpp src/cpu/*.cpp)
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)

# With a check inlined at every load, the unrolled kernels take a quarter of an hour to compile.
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  if(CMAKE_CXX_FLAGS MATCHES address)
    set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS
      -fsanitize-address-outline-instrumentation -fno-sanitize-address-use-after-scope
      -fno-sanitize=null,object-size,alignment,pointer-overflow)
  endif()
  # A tile stays unrolled, or its sums would leave the registers and each be checked at every step.
  set_property(SOURCE src/cpu/tile_product.cpp APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=undefined)
  list(FILTER vector_sources EXCLUDE REGEX "/tile_product\\.cpp$")
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -mllvm -unroll-count=1)
  # A loop with checks cannot be vectorised as it asks, and clang warns of that.
  set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)
endif()

if(REEL_BUILD_FUZZERS)
  file(GLOB parser_sources src/io/*.cpp src/text/*.cpp modules/pretrained/*.cpp
       src/train/csv*.cpp src/train/table*.cpp)
  set_property(SOURCE ${parser_sources} APPEND PROPERTY COMPILE_OPTIONS
               -O1 -fsanitize=fuzzer-no-link)
endif()
