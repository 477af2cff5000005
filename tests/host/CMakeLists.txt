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
