# Marks the sources that include CLI11. Optimising it would triple their time to compile.
function(reel_flags_file)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# What the command and the examples add to CLI11.
add_library(reel_program STATIC program.cpp json_line.cpp)
reel_flags_file(program.cpp)
target_include_directories(reel_program PUBLIC .)
target_link_libraries(reel_program
  PUBLIC reel::train fmt::fmt CLI11::CLI11 PRIVATE nlohmann_json::nlohmann_json)
# The linker keeps the first copy of each inline function, such as std::string's. So the library's
# objects go ahead of a program's unoptimised ones, and a tokenizer loads in half the time.
target_sources(reel_program INTERFACE
  $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:reel>>)
get_target_property(openblas_file reel::openblas IMPORTED_LOCATION)
if(openblas_file MATCHES "\\.a$")
  target_compile_definitions(reel_program PRIVATE REEL_STATIC_OPENBLAS)
endif()

# The verbs, compiled once for the command and for the `pretrained` example.
file(GLOB verb_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER verb_sources EXCLUDE REGEX "/(main|program|json_line|fetch_[a-z_]+|media_[a-z]+)\\.cpp$")
add_library(reel_verbs STATIC ${verb_sources})
if(TARGET reel::media)
  target_sources(reel_verbs PRIVATE media_read.cpp)
  target_link_libraries(reel_verbs PRIVATE reel::media)
else()
  target_sources(reel_verbs PRIVATE media_absent.cpp)
endif()
find_package(Threads REQUIRED)
target_link_libraries(reel_verbs PUBLIC reel_program PRIVATE Threads::Threads)
# Optimising CLI11 would triple its time to compile, and the verbs' own time goes into the library.
target_compile_options(reel_verbs PRIVATE -O0)

if(NOT REEL_BUILD_CLI)
  return()
endif()

add_executable(reel_cli main.cpp)
set_target_properties(reel_cli PROPERTIES OUTPUT_NAME reel)
target_link_libraries(reel_cli PRIVATE reel_verbs)
if(TARGET reel::hub)
  target_sources(reel_cli PRIVATE fetch_from_hub.cpp)
  target_link_libraries(reel_cli PRIVATE reel::hub)
else()
  target_sources(reel_cli PRIVATE fetch_local.cpp)
endif()

if(REEL_INSTALL)
  install(TARGETS reel_cli)
  if(TARGET libraries)
    add_dependencies(libraries reel_cli)
  endif()
endif()

if(REEL_BUILD_TESTS)
  add_test(NAME command
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel_cli> -DWITH_HUB=$<TARGET_EXISTS:reel::hub>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch
            -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/command.cmake)
  add_test(NAME command_encoders
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel_cli>
            -DWRITE_ENCODERS=$<TARGET_FILE:tiny_encoders>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_encoders
            -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/encoders.cmake)
  add_test(NAME command_decoding
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel_cli>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_decoding
            -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/decoding.cmake)
  if(TARGET reel::media)
    set(command_media command_media)
    add_test(NAME command_media
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel_cli>
              -DWRITE_ENCODERS=$<TARGET_FILE:tiny_encoders>
              -DWORK=${CMAKE_CURRENT_BINARY_DIR}/scratch_media
              -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/media.cmake)
  endif()
  # A sanitizer needs more address space than this test allows.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND TARGET reel::media)
    add_test(NAME command_limits
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/limits.sh $<TARGET_FILE:reel_cli>)
  endif()
  set_tests_properties(command command_encoders command_decoding ${command_media}
    PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=1;OMP_WAIT_POLICY=passive")
endif()
