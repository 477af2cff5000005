# The C++ samples of each page are one program, which is built and run.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  file(STRINGS ${page} samples REGEX "^```cpp")
  file(STRINGS ${page} uses_mpi REGEX "#include <reel/mpi.hpp>")
  if(NOT samples OR (uses_mpi AND NOT TARGET reel_mpi))
    continue()
  endif()
  cmake_path(GET page STEM stem)
  set(name docs_${stem})
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${page} extract.cmake
    COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DOUTPUT=${name}.cpp
            -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake)
  add_executable(${name} ${name}.cpp)
  target_compile_options(${name} PRIVATE -O0 -Wno-unused)

  set(run ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${name}>
    -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch/${stem}
    -DMODEL=${PROJECT_SOURCE_DIR}/tests/reference/pretrained/gpt2
    -P ${CMAKE_CURRENT_SOURCE_DIR}/run.cmake)
  if(uses_mpi)
    target_link_libraries(${name} PRIVATE reel::mpi)
    add_mpi_test(${name} ${run})
  else()
    target_link_libraries(${name} PRIVATE reel::reel)
    add_test(NAME ${name} COMMAND ${run})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  endif()
endforeach()
set_tests_properties(docs_README docs_getting-started PROPERTIES LABELS long)
