cmake_minimum_required(VERSION 3.22)

file(STRINGS include/reel/version.hpp version_parts REGEX "^#define")
list(TRANSFORM version_parts REPLACE ".* " "")
list(JOIN version_parts . version)
project(reel VERSION ${version} LANGUAGES CXX
        DESCRIPTION "Reverse-mode autodiff and transformer modules")

option(REEL_BUILD_CLI "Build the reel command" ${PROJECT_IS_TOP_LEVEL})
option(REEL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REEL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(REEL_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(REEL_BUILD_FUZZERS "Build the libFuzzer targets, with clang" OFF)
option(REEL_INSTALL "Let cmake --install install reel" ${PROJECT_IS_TOP_LEVEL})
option(REEL_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
# Under a parent project's -ffast-math or -Ofast, no check for NaN or infinity could fail.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math>)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
  add_compile_options(-Wall -Wextra $<$<BOOL:${REEL_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # At -O3, g++ 12 sees overlapping copies in every "text" + std::string.
    add_compile_options(-Wno-restrict)
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER 19)
    # It reports the deprecated function that libstdc++ 12's own stable_sort calls.
    add_compile_options(-Wno-deprecated-declarations)
  endif()
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # clang does not count detail::Access's templates as uses in a file that instantiates none.
    add_compile_options(-Wno-unused-private-field)
  endif()
endif()

find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
include(cmake/reelLibraries.cmake)
if(reel_missing)
  message(FATAL_ERROR "reel needs the development packages of: ${reel_missing}")
endif()

file(GLOB_RECURSE reel_sources CONFIGURE_DEPENDS src/*.cpp modules/*.cpp)
list(FILTER reel_sources EXCLUDE REGEX "/src/(hub|media|mpi|train)/[^/]*$")
add_library(reel STATIC ${reel_sources})
add_library(reel::reel ALIAS reel)
set_target_properties(reel PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(reel PUBLIC cxx_std_20)
target_include_directories(reel
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src modules)
# A project that fetches reel and names no build type would get kernels too slow to use.
target_compile_options(reel PRIVATE $<$<CONFIG:>:-O3>)
# Only an explicit MulAdd may fuse, so an element's bits cannot depend on how a loop was unrolled.
target_compile_options(reel PRIVATE -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
# Each vector target costs compile time. These add little over the scalar, AVX-512 and NEON kernels.
set(unused_targets HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)
if(hwy_VERSION VERSION_GREATER 1.0.3)
  string(APPEND unused_targets "|(HWY_AVX3-1)") # every later form of AVX-512
endif()
target_compile_definitions(reel PRIVATE "HWY_DISABLED_TARGETS=(${unused_targets})")
# Highway includes each of these files again for every target, so a unity build must leave them out.
foreach(source IN LISTS reel_sources)
  file(STRINGS ${source} includes_itself REGEX "^#define HWY_TARGET_INCLUDE")
  if(includes_itself)
    list(APPEND vector_sources ${source})
  endif()
endforeach()
set_property(SOURCE ${vector_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# A program links each of these groups whole or not at all, and its files share templates that are
# slow to compile. So each is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(reel PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  file(GLOB family_sources modules/pretrained/families/*.cpp)
  file(GLOB folder_sources modules/pretrained/*.cpp)
  file(GLOB_RECURSE tokenizer_sources src/text/files/*.cpp src/text/models/*.cpp
       src/text/stages/*.cpp)
  file(GLOB template_sources src/text/templates/*.cpp)
  file(GLOB grammar_sources src/text/grammar/*.cpp)
  file(GLOB engine_sources modules/generate/*.cpp)
  list(FILTER engine_sources EXCLUDE REGEX "/(chat|sample)\\.cpp$")
  foreach(group family folder tokenizer template grammar engine)
    set_property(SOURCE ${${group}_sources} PROPERTY UNITY_GROUP ${group})
  endforeach()
endif()
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  include(cmake/sanitizers.cmake)
endif()
# reelConfig.cmake says why an installed reel finds fmt and Highway in its own way.
target_link_libraries(reel PRIVATE
  reel::openblas reel::pcre2 reel::utf8proc reel::zlib OpenMP::OpenMP_CXX
  "$<BUILD_INTERFACE:fmt::fmt;hwy::hwy;nlohmann_json::nlohmann_json>"
  "$<INSTALL_INTERFACE:reel::fmt;reel::hwy>")

include(cmake/components.cmake)
include(cmake/hub.cmake)
include(cmake/media.cmake)
include(cmake/mpi.cmake)
include(cmake/train.cmake)
if(REEL_BUILD_CLI)
  find_package(CLI11 QUIET)
  if(NOT CLI11_FOUND OR NOT TARGET reel_train)
    message(STATUS "The reel command needs CLI11 and libcsv, and is left out")
    set(REEL_BUILD_CLI OFF)
  endif()
endif()
if(REEL_INSTALL)
  include(cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/packages.cmake)
  endif()
endif()

# The programs' time to compile goes into headers, so each is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(REEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(REEL_BUILD_CLI OR REEL_BUILD_EXAMPLES)
  add_subdirectory(cli)
endif()
if(REEL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(REEL_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
