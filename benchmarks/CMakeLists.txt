add_library(benchmark_harness STATIC harness.cpp training.cpp)
target_link_libraries(benchmark_harness
  PUBLIC reel::reel nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11)
# Only calls into the library are timed, and optimising CLI11 would slow the build.
target_compile_options(benchmark_harness PRIVATE -O0)

set(programs train_step translation_step lora_step beam_search decode tokenize conv_transpose
    small_op scaling fma_limit bandwidth engine embed_sentences tune_classifier family_jobs
    single_ops)
add_custom_target(benchmarks DEPENDS ${programs})
foreach(benchmark IN LISTS programs)
  add_executable(${benchmark} ${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE benchmark_harness)
endforeach()
target_compile_definitions(translation_step PRIVATE
  REEL_BATCHES="${CMAKE_CURRENT_BINARY_DIR}/translation_batches.safetensors")
target_link_libraries(fma_limit PRIVATE hwy::hwy)
target_include_directories(fma_limit PRIVATE .)
target_compile_definitions(fma_limit PRIVATE $<TARGET_PROPERTY:reel,COMPILE_DEFINITIONS>)
target_compile_definitions(benchmark_harness PRIVATE
  REEL_WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads.json")
if(TARGET reel_mpi)
  add_executable(parallel_step parallel_step.cpp)
  target_link_libraries(parallel_step PRIVATE benchmark_harness reel::mpi)
endif()

add_executable(products products.cpp)
target_link_libraries(products PRIVATE benchmark_harness fmt::fmt)

add_executable(growth growth.cpp)
target_link_libraries(growth PRIVATE reel::reel fmt::fmt)

# The numbers are those of torch_step.py, which has the same weights and tokens.
if(REEL_BUILD_TESTS)
  add_test(NAME benchmark_train_step COMMAND train_step tiny --steps 1)
  set_tests_properties(benchmark_train_step PROPERTIES
    PASS_REGULAR_EXPRESSION "\"parameters\":809856,.*\"loss\":4\\.180[0-9],\"loss_drop\":0\\.0133")
endif()
