# Defines the optional library reel::NAME from src/NAME/. It is installed as a component of the
# package, for which cmake/components/NAME.cmake finds what it links where it is used.
function(reel_add_component name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(reel_${name} STATIC ${sources})
  add_library(reel::${name} ALIAS reel_${name})
  set_target_properties(reel_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT REEL_INSTALL)
    set_target_properties(reel_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_include_directories(reel_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(reel_${name} PUBLIC reel::reel
    PRIVATE "$<BUILD_INTERFACE:fmt::fmt;nlohmann_json::nlohmann_json>")
  set(reel_components ${reel_components} ${name} PARENT_SCOPE)
endfunction()
