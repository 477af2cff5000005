# What the examples' tests share. Each runs PROGRAM in the folder WORK, which starts empty.
cmake_minimum_required(VERSION 3.22)
file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})

macro(execute)
  execute_process(COMMAND ${PROGRAM} ${ARGN} WORKING_DIRECTORY ${WORK}
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
endmacro()

# Runs the program, which must succeed, and leaves its stdout in `output`.
function(run)
  execute(${ARGN})
  if(NOT status EQUAL 0 OR NOT errors STREQUAL "")
    message(FATAL_ERROR "'${ARGN}' ended with ${status}:\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# The program must fail before it trains, with one line that matches `pattern`.
function(expect_refusal pattern)
  execute(${ARGN})
  if(NOT status MATCHES "^[12]$" OR NOT output STREQUAL ""
     OR NOT errors MATCHES "^[^\n]*${pattern}[^\n]*\n$")
    message(SEND_ERROR "'${ARGN}' should say '${pattern}', but gave ${status}:\n${output}${errors}")
  endif()
endfunction()

# The program must find that its output folder holds a run that differs as `pattern` says.
function(expect_other_run pattern)
  execute(${ARGN})
  expect(status EQUAL 1 AND errors MATCHES "holds a different run: ${pattern}")
endfunction()

# The program must refuse an output folder that has the user's own `name`, and leave it as it is.
function(expect_left_alone name)
  file(REMOVE_RECURSE ${WORK}/mine)
  file(WRITE ${WORK}/mine/${name} "precious")
  expect_refusal("(has its own|holds a model)" ${ARGN} --out mine)
  file(READ ${WORK}/mine/${name} contents)
  file(GLOB_RECURSE files RELATIVE ${WORK}/mine ${WORK}/mine/*)
  expect(contents STREQUAL "precious" AND files STREQUAL name)
endfunction()

# Takes a condition, as `if` does.
function(expect)
  if(NOT (${ARGN}))
    message(SEND_ERROR "expected '${ARGN}', after:\n${output}")
  endif()
endfunction()

# Sets a variable for each named field of the JSON on the last line of `output`.
function(read_results)
  string(REGEX MATCH "[^\n]*\n$" line "${output}")
  foreach(field IN LISTS ARGN)
    string(JSON value GET "${line}" ${field})
    set(${field} ${value} PARENT_SCOPE)
  endforeach()
endfunction()

# `folder` must have a curve, and a table of `steps` losses that falls from above `high` to
# below `low`.
function(expect_falling_losses folder steps high low)
  file(READ ${WORK}/${folder}/losses.svg curve)
  file(READ ${WORK}/${folder}/losses.csv table)
  expect(curve MATCHES "^<svg .*<polyline .*</svg>\n$")
  string(REGEX MATCH "^step,loss\n1,([0-9.]+)\n.*\n${steps},([0-9.]+)\n$" whole "${table}")
  expect("${CMAKE_MATCH_1}" GREATER ${high} AND "${CMAKE_MATCH_2}" LESS ${low})
endfunction()
