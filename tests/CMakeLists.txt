find_package(Catch2 REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
# Catch2 2 defines its runner only where it is first included.
set_property(SOURCE support/main.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support
  PUBLIC reel::reel fmt::fmt nlohmann_json::nlohmann_json Catch2::Catch2)
target_compile_definitions(test_support PUBLIC REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The time goes into the library, so optimising the tests would only slow their build.
target_compile_options(test_support PUBLIC -O0)

# Each folder with files named *_test.cpp is one program.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(FILTER test_files EXCLUDE REGEX "^mpi/")
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)
if(NOT REEL_BUILD_EXAMPLES)
  list(REMOVE_ITEM suites examples)
endif()
if(NOT TARGET reel_hub)
  list(REMOVE_ITEM suites hub)
endif()
if(NOT TARGET reel_media)
  list(REMOVE_ITEM suites media)
endif()
if(NOT TARGET reel_train)
  list(REMOVE_ITEM suites train)
endif()
# These have cases tagged [long], which run as a test of their own.
set(suites_with_long_cases core nn reliability runtime text)
foreach(suite IN LISTS suites)
  file(GLOB suite_sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${suite_sources})
  target_link_libraries(${suite}_tests PRIVATE test_support)
  if(suite IN_LIST suites_with_long_cases)
    add_test(NAME ${suite} COMMAND ${suite}_tests ~[long])
    add_test(NAME ${suite}_long COMMAND ${suite}_tests [long])
    set_tests_properties(${suite}_long PROPERTIES LABELS long
      FAIL_REGULAR_EXPRESSION "No tests ran")
    list(APPEND long_suites ${suite}_long)
  else()
    add_test(NAME ${suite} COMMAND ${suite}_tests)
  endif()
endforeach()
target_link_libraries(core_tests PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(pretrained_tests PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(reliability_tests PRIVATE nlohmann_json::nlohmann_json)
# reliability/file_calls.cpp stands between the library and these.
target_link_options(reliability_tests PRIVATE
  LINKER:--wrap=fopen,--wrap=fwrite,--wrap=fflush,--wrap=fsync,--wrap=rename)
if(TARGET reel_hub)
  target_link_libraries(hub_tests PRIVATE reel::hub reel::crypto)
endif()
if(TARGET reel_media)
  target_link_libraries(media_tests PRIVATE reel::media reel::zlib)
  # For ./dev check-media.
  add_executable(media_probe EXCLUDE_FROM_ALL reference/media_probe.cpp)
  target_link_libraries(media_probe PRIVATE reel::media)
endif()
if(TARGET reel_train)
  target_link_libraries(train_tests PRIVATE reel::train)
endif()
if(REEL_BUILD_EXAMPLES)
  target_link_libraries(examples_tests PRIVATE example_common)
endif()

add_test(NAME library_calls COMMAND ${CMAKE_NM} --undefined-only $<TARGET_FILE:reel>)
set_tests_properties(library_calls PROPERTIES PASS_REGULAR_EXPRESSION " U fsync"
  FAIL_REGULAR_EXPRESSION " U (signal|sigaction|sigprocmask|pthread_sigmask|exit|_exit|_Exit|quick_exit|abort|raise)\n")
if(TARGET reel_media)
  add_test(NAME media_calls COMMAND ${CMAKE_NM} --undefined-only $<TARGET_FILE:reel_media>)
  get_test_property(library_calls FAIL_REGULAR_EXPRESSION forbidden_calls)
  set_tests_properties(media_calls PROPERTIES PASS_REGULAR_EXPRESSION " U soxr_create"
    FAIL_REGULAR_EXPRESSION "${forbidden_calls}")
endif()

file(GLOB reference_sources CONFIGURE_DEPENDS reference_cases/*.cpp)
add_executable(reference_cases ${reference_sources})
target_include_directories(reference_cases PRIVATE .)
target_compile_options(reference_cases PRIVATE -O0)
target_link_libraries(reference_cases PRIVATE reel::reel fmt::fmt nlohmann_json::nlohmann_json)
foreach(name reference reference_blas)
  add_test(NAME ${name} COMMAND reference_cases ${CMAKE_CURRENT_SOURCE_DIR}/reference/cases)
endforeach()
add_test(NAME reference_failures
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reference_cases>
          -DCASES=${CMAKE_CURRENT_SOURCE_DIR}/reference/cases -DWORK=${CMAKE_CURRENT_BINARY_DIR}/spoilt
          -P ${CMAKE_CURRENT_SOURCE_DIR}/reference_cases/failures.cmake)

# Idle threads that spin would slow the tests a hundredfold on a machine that is busy otherwise.
set_tests_properties(${suites} ${long_suites} reference reference_blas
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
# LLVM's OpenMP loses some of its own buffers when a team grows past twice the cores, as here.
set_property(TEST runtime_long APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
set_property(TEST reference_blas APPEND PROPERTY ENVIRONMENT REEL_GEMM=blas)

if(TARGET reel_mpi)
  add_subdirectory(mpi)
endif()

# The docs' and the command's tests run this for their models.
add_executable(tiny_encoders tiny_encoders/main.cpp)
target_include_directories(tiny_encoders PRIVATE .)
target_compile_options(tiny_encoders PRIVATE -O0)
target_compile_definitions(tiny_encoders PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tiny_encoders PRIVATE reel::reel)

# ./dev check-pretrained runs this.
add_executable(encoder_probe encoder_probe/main.cpp)
target_include_directories(encoder_probe PRIVATE .)
target_compile_options(encoder_probe PRIVATE -O0)
target_link_libraries(encoder_probe PRIVATE reel::reel)

add_subdirectory(compatibility)
add_subdirectory(docs)
if(TARGET reel_train)
  add_subdirectory(fuzz)
endif()
add_subdirectory(host)
if(REEL_INSTALL)
  include(${PROJECT_SOURCE_DIR}/cmake/consumer_test.cmake)
endif()

# For ./dev check-tokenizers.
add_executable(answer_requests EXCLUDE_FROM_ALL reference/answer_requests.cpp)
target_include_directories(answer_requests PRIVATE .)
target_link_libraries(answer_requests PRIVATE reel::reel fmt::fmt nlohmann_json::nlohmann_json)
