find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

# The time goes into the library, so more would only slow the build.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_library(example_common STATIC common/example.cpp)
target_include_directories(example_common PUBLIC .)
target_link_libraries(example_common PUBLIC reel_program nlohmann_json::nlohmann_json)

# What language_model shares with data_parallel.
file(GLOB shared_sources CONFIGURE_DEPENDS language_model/*.cpp)
list(FILTER shared_sources EXCLUDE REGEX "/(main|train)\\.cpp$")
add_library(char_model STATIC ${shared_sources})
target_link_libraries(char_model PUBLIC example_common)
target_compile_definitions(char_model PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Each example is a folder of sources, and has a script in tests/ that runs it.
foreach(example language_model autoencoder classifier custom_op translate pretrained)
  file(GLOB example_sources CONFIGURE_DEPENDS ${example}/*.cpp)
  list(REMOVE_ITEM example_sources ${shared_sources})
  add_executable(${example} ${example_sources})
  if(example STREQUAL pretrained)
    target_link_libraries(pretrained PRIVATE reel_verbs)
  else()
    target_link_libraries(${example} PRIVATE example_common)
    reel_flags_file(${example}/main.cpp)
  endif()
  if(REEL_BUILD_TESTS)
    add_test(NAME example_${example}
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${example}>
              -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch/${example}
              -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/${example}.cmake)
    # Under `ctest -j`, threads that spin would take the cores from those that work.
    set_tests_properties(example_${example} PROPERTIES
      ENVIRONMENT "OMP_NUM_THREADS=1;OMP_WAIT_POLICY=passive")
  endif()
endforeach()

# These need nothing but reel.
foreach(example pretrain write_tokens)
  add_executable(${example} ${example}/main.cpp)
  target_link_libraries(${example} PRIVATE reel::train)
endforeach()

if(REEL_BUILD_TESTS)
  add_test(NAME example_pretrain COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/pretrain.sh
           $<TARGET_FILE:pretrain> $<TARGET_FILE:write_tokens>)
  set_tests_properties(example_pretrain PROPERTIES LABELS long
    ENVIRONMENT "OMP_NUM_THREADS=1;OMP_WAIT_POLICY=passive")
  add_test(NAME kills
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/kills.sh 4 $<TARGET_FILE:classifier> --steps 40)
  add_test(NAME kills_translate
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/kills.sh 4 $<TARGET_FILE:translate> train
            --steps 60 --dim 16 --depth 1 --batch-tokens 1024 --dropout 0.1)
  add_test(NAME kills_pretrained
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/kills.sh 4 $<TARGET_FILE:pretrained> finetune
            --model ${PROJECT_SOURCE_DIR}/tests/reference/pretrained/gpt2
            --data ${PROJECT_SOURCE_DIR}/README.md --batches-per-step 2 --steps 40)
  set_tests_properties(example_language_model example_classifier example_translate
                       kills kills_translate PROPERTIES LABELS long)
endif()

target_link_libraries(language_model PRIVATE char_model)
target_link_libraries(autoencoder PRIVATE PNG::PNG ZLIB::ZLIB)

if(TARGET reel_mpi)
  add_executable(data_parallel data_parallel/main.cpp)
  reel_flags_file(data_parallel/main.cpp)
  target_link_libraries(data_parallel PRIVATE char_model reel::mpi)
  if(REEL_BUILD_TESTS)
    add_mpi_test(example_data_parallel ${CMAKE_CURRENT_SOURCE_DIR}/tests/data_parallel.sh
      ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:data_parallel> $<TARGET_FILE:language_model>)
    set_tests_properties(example_data_parallel PROPERTIES LABELS long)
  endif()
endif()
