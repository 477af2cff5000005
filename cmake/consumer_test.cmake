# Installs the library, then builds and runs tests/consumer against that, as a user's project would.
if(CMAKE_VERSION VERSION_LESS 3.25)
  message(STATUS "The consumer test needs CMake 3.25, and is left out")
  return()
endif()

set(work ${PROJECT_BINARY_DIR}/consumer)
add_test(NAME consumer_clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${work})
add_test(NAME consumer_install
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${work}/prefix)
add_test(NAME consumer
  COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/tests/consumer ${work}/build
    --build-generator ${CMAKE_GENERATOR}
    --build-options -Dreel_ROOT=${work}/prefix
                    -DCMAKE_PREFIX_PATH=${PROJECT_SOURCE_DIR}/tests/consumer/newer_fmt
                    -DWITH_MPI=$<TARGET_EXISTS:reel_mpi> -DWITH_TRAIN=$<TARGET_EXISTS:reel_train>
                    -DWITH_HUB=$<TARGET_EXISTS:reel_hub> -DWITH_MEDIA=$<TARGET_EXISTS:reel_media>
                    -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}
    --test-command consumer)
# With every library hidden, configuring goes on, and says what is missing unless it is QUIET.
add_test(NAME consumer_without_dependencies
  COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/tests/consumer/optional -B ${work}/optional
          -G ${CMAKE_GENERATOR} -Dreel_ROOT=${work}/prefix -DCMAKE_FIND_ROOT_PATH=${work}/nothing
          -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY)
set_tests_properties(consumer_without_dependencies PROPERTIES FIXTURES_REQUIRED installed_library
  PASS_REGULAR_EXPRESSION "reel_FOUND is 0.*libopenblas.*Generating done")

# A project that uses only reel::reel needs no libcsv.
add_test(NAME consumer_without_libcsv
  COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/tests/consumer -B ${work}/without_libcsv
          -G ${CMAKE_GENERATOR} -Dreel_ROOT=${work}/prefix -DREEL_CSV_LIBRARY=OFF)
set_tests_properties(consumer_without_libcsv PROPERTIES FIXTURES_REQUIRED installed_library)

set_tests_properties(consumer_clean PROPERTIES FIXTURES_SETUP empty_prefix)
set_tests_properties(consumer_install PROPERTIES
  FIXTURES_REQUIRED empty_prefix FIXTURES_SETUP installed_library)
set_tests_properties(consumer PROPERTIES FIXTURES_REQUIRED installed_library
  LABELS long ENVIRONMENT OMP_WAIT_POLICY=passive)

if(TARGET reel_mpi)
  add_mpi_test(consumer_mpi ${work}/build/ranks)
  set_tests_properties(consumer PROPERTIES FIXTURES_SETUP built_consumer)
  set_tests_properties(consumer_mpi PROPERTIES FIXTURES_REQUIRED built_consumer LABELS long)
endif()
