find_package(CLI11 REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(example_common STATIC ${common_sources})
target_include_directories(example_common PUBLIC .)
target_link_libraries(example_common
  PUBLIC reel::reel fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11 PNG::PNG ZLIB::ZLIB)
# Nothing shared is hot, and optimising CLI11 would triple its time to compile.
target_compile_options(example_common PRIVATE -O0)

# What language_model shares with data_parallel.
file(GLOB shared_sources CONFIGURE_DEPENDS language_model/*.cpp)
list(FILTER shared_sources EXCLUDE REGEX "/(main|train)\\.cpp$")
add_library(char_model STATIC ${shared_sources})
target_link_libraries(char_model PUBLIC example_common)
target_compile_options(char_model PUBLIC $<$<CONFIG:Release>:-O1>)
target_compile_definitions(char_model PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Each example is a folder of sources, and has a script in tests/ that runs it.
foreach(example language_model autoencoder classifier custom_op translate pretrained)
  file(GLOB example_sources CONFIGURE_DEPENDS ${example}/*.cpp)
  list(REMOVE_ITEM example_sources ${shared_sources})
  add_executable(${example} ${example_sources})
  target_link_libraries(${example} PRIVATE example_common)
  # The time goes into the library, so more would only slow the build.
  target_compile_options(${example} PRIVATE $<$<CONFIG:Release>:-O1>)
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

if(REEL_BUILD_TESTS)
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
target_link_libraries(autoencoder PRIVATE ZLIB::ZLIB)

if(TARGET reel_mpi)
  add_executable(data_parallel data_parallel/main.cpp)
  target_link_libraries(data_parallel PRIVATE char_model reel::mpi)
  if(REEL_BUILD_TESTS)
    add_mpi_test(example_data_parallel ${CMAKE_CURRENT_SOURCE_DIR}/tests/data_parallel.sh
      ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:data_parallel> $<TARGET_FILE:language_model>)
    set_tests_properties(example_data_parallel PROPERTIES LABELS long)
  endif()
endif()
