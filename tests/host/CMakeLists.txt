add_executable(host_program main.cpp)
target_compile_options(host_program PRIVATE -O0)
target_link_libraries(host_program PRIVATE reel::reel)
# A sanitizer maps more for itself than any limit here allows.
string(FIND "${CMAKE_CXX_FLAGS}" -fsanitize sanitizer_flag)
add_test(NAME host
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:host_program>
          -DCAN_LIMIT=$<EQUAL:${sanitizer_flag},-1> -P ${CMAKE_CURRENT_SOURCE_DIR}/runs.cmake)
set_tests_properties(host PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

add_test(NAME library_statics
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:reel>
          -P ${CMAKE_CURRENT_SOURCE_DIR}/statics.cmake)

if(TARGET reel_media)
  add_test(NAME media_statics
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DLIBRARY=$<TARGET_FILE:reel>;$<TARGET_FILE:reel_media>"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/statics.cmake)
endif()

# Only clang knows REEL_LIFETIMEBOUND, so this runs in the sanitized build.
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  file(CONFIGURE OUTPUT dangling.cpp CONTENT [[
#include <reel/reel.hpp>
void keep_references_into_temporaries() {
  const reel::Shape& shape = reel::ones({3, 4}).shape();  // expected-warning {{temporary}}
  auto& model = reel::nn::Pretrained::load("").model();   // expected-warning {{temporary}}
}
]])
  add_test(NAME dangling_references COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only
           -Wno-deprecated-declarations -Xclang -verify -I${PROJECT_SOURCE_DIR}/include dangling.cpp)
endif()
