# The C++ samples of each page are one program, which is built and run.
# Only a model that has learnt to predict the next token can continue input.txt.
set(expected_README "The miller took two carts down the river")
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  file(STRINGS ${page} samples REGEX "^```cpp")
  # A page names each optional library that it uses by including its header.
  file(STRINGS ${page} components REGEX "^.?#include <reel/(hub|media|mpi|train)[./]")
  list(TRANSFORM components REPLACE ".*<reel/([a-z]+).*" "\\1")
  set(missing ${components})
  list(REMOVE_ITEM missing ${reel_components} none)
  if(NOT samples OR missing)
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
    -DWRITE_ENCODERS=$<TARGET_FILE:tiny_encoders>
    "-DEXPECTED=${expected_${stem}}" -P ${CMAKE_CURRENT_SOURCE_DIR}/run.cmake)
  list(TRANSFORM components PREPEND reel::)
  target_link_libraries(${name} PRIVATE reel::reel ${components})
  if(reel::mpi IN_LIST components)
    add_mpi_test(${name} ${run})
  else()
    add_test(NAME ${name} COMMAND ${run})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  endif()
  if(stem MATCHES "^(README|getting-started)$")
    set_tests_properties(${name} PROPERTIES LABELS long)
  endif()
endforeach()
