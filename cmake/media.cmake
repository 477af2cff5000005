# The target reel::media, where the libraries for images and sound are installed.
set(reel_missing "")
include(${CMAKE_CURRENT_LIST_DIR}/components/media.cmake)
if(reel_missing)
  list(JOIN reel_missing " and no " reel_missing)
  message(STATUS "There is no ${reel_missing}, so reel::media is left out")
  return()
endif()

reel_add_component(media)
target_link_libraries(reel_media PRIVATE
  reel::jpeg reel::png reel::zlib reel::sndfile reel::mpg123 reel::soxr reel::kissfft)
# A fused multiply-add could round a resized pixel's weight the other way from Pillow's.
target_compile_options(reel_media PRIVATE $<$<CONFIG:>:-O3> -ffp-contract=off)
