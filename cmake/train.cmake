# The target reel::train, where libcsv is installed.
set(reel_missing "")
include(${CMAKE_CURRENT_LIST_DIR}/components/train.cmake)
if(reel_missing)
  message(STATUS "There is no libcsv, so reel::train and the programs that use it are left out")
  set(REEL_BUILD_EXAMPLES OFF)
  return()
endif()

reel_add_component(train)
target_link_libraries(reel_train PRIVATE reel::csv reel::utf8proc)
target_include_directories(reel_train PRIVATE modules)
