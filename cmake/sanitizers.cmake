# A sanitized build is compiled for one run of the tests, so only what they spend time in is
# optimised.
file(GLOB hot_sources src/core/*.cpp src/cpu/*.cpp)
# Optimising the unrolled tile kernels with a check on every load takes many minutes.
list(FILTER hot_sources EXCLUDE REGEX "/tile_product\\.cpp$")
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)

# A loop with a check on every load cannot be vectorised as it asks, and clang warns of that.
set_property(SOURCE src/cpu/rotary.cpp src/cpu/windows.cpp APPEND PROPERTY
             COMPILE_OPTIONS -Wno-pass-failed)

if(REEL_BUILD_FUZZERS)
  # The fuzzers follow coverage in what parses. The tests run the same objects and ignore it.
  file(GLOB parser_sources src/io/*.cpp src/text/*.cpp modules/pretrained/*.cpp)
  set_property(SOURCE ${parser_sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()
