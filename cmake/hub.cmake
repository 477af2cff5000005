# The target reel::hub, where libcurl and libcrypto are installed.
set(reel_missing "")
include(${CMAKE_CURRENT_LIST_DIR}/components/hub.cmake)
if(reel_missing)
  list(JOIN reel_missing " and no " reel_missing)
  message(STATUS "There is no ${reel_missing}, so reel::hub is left out")
  return()
endif()

reel_add_component(hub)
target_link_libraries(reel_hub PRIVATE reel::curl reel::crypto)
