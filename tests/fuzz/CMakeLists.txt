set(examples ${PROJECT_SOURCE_DIR}/examples)

# Declared in every build, so that clang-tidy has their compile commands.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_include_directories(fuzz_targets PUBLIC ${examples} ${PROJECT_SOURCE_DIR}/cli)
target_compile_definitions(fuzz_targets PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC reel::train fmt::fmt nlohmann_json::nlohmann_json)
if(TARGET reel_hub)
  target_compile_definitions(fuzz_targets PRIVATE REEL_HAS_HUB)
  target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fuzz_targets PUBLIC reel::hub)
endif()
if(TARGET reel_media)
  target_compile_definitions(fuzz_targets PRIVATE REEL_HAS_MEDIA)
  target_link_libraries(fuzz_targets PUBLIC reel::media)
endif()
if(NOT REEL_BUILD_FUZZERS)
  return()
endif()

# The examples' readers are compiled again here, so that their coverage is followed.
find_package(ZLIB REQUIRED)
add_executable(fuzz
  ${examples}/autoencoder/images.cpp
  ${examples}/classifier/dataset.cpp ${examples}/classifier/read_labelled.cpp
  ${examples}/language_model/char_model.cpp ${examples}/language_model/vocabulary.cpp
  ${examples}/translate/recipe.cpp ${examples}/translate/translator.cpp)
target_compile_options(fuzz_targets PUBLIC -O1)
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz PRIVATE fuzz_targets ZLIB::ZLIB)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
