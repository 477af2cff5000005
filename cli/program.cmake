# The target reel_program, which the `reel` command and the examples share.
include_guard(GLOBAL)
find_package(CLI11 REQUIRED)

# Marks the sources that include CLI11. Optimising it would triple their time to compile.
function(reel_flags_file)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

add_library(reel_program STATIC ${CMAKE_CURRENT_LIST_DIR}/program.cpp)
reel_flags_file(${CMAKE_CURRENT_LIST_DIR}/program.cpp)
target_include_directories(reel_program PUBLIC ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(reel_program PUBLIC reel::train fmt::fmt CLI11::CLI11)
