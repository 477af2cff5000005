# Writes the `cpp` and `diff` blocks of PAGE to OUTPUT, as a program.
#   - A block with a main function is the whole program.
#   - One that starts with a class or a function goes before main.
#   - Any other opens a scope within that of the block before it, and so may use its variables.
#   - One after the line "<!-- throws -->" must throw a reel::Error.
# A block inside an HTML comment counts too, and sets up what a reader need not see.
cmake_minimum_required(VERSION 3.22)

file(READ ${PAGE} rest)
set(head "#include <iostream>\n#include <reel/reel.hpp>\nusing namespace reel;\n")
set(line 1)

# Moves the first `count` bytes of `rest` into `taken`.
macro(take count)
  string(SUBSTRING "${rest}" 0 ${count} taken)
  string(SUBSTRING "${rest}" ${count} -1 rest)
  string(REGEX REPLACE "[^\n]" "" newlines "${taken}")
  string(LENGTH "${newlines}" lines)
  math(EXPR line "${line} + ${lines}")
endmacro()

while(rest MATCHES "(<!-- throws -->\n)?```(cpp|diff)\n")
  set(throws "${CMAKE_MATCH_1}")
  set(language ${CMAKE_MATCH_2})
  string(LENGTH "${CMAKE_MATCH_0}" fence)
  string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
  math(EXPR start "${start} + ${fence}")
  take(${start})
  set(place "#line ${line} \"${PAGE}\"\n")
  string(FIND "${rest}" "```" end)
  take(${end})

  if(language STREQUAL diff)
    string(REGEX REPLACE "\n(-[^\n]*|[+ ])" "\n" taken "\n${taken}")
    string(SUBSTRING "${taken}" 1 -1 taken)
  endif()
  if(taken MATCHES "\nint main\\(")
    string(APPEND program "${place}${taken}")
    continue()
  endif()
  string(REGEX MATCHALL "#include <[^>]*>\n" includes "${taken}")
  string(APPEND head ${includes})
  if(throws)
    string(APPEND body "try {\n${place}${taken}return 1;\n} catch (const Error&) {}\n")
  elseif(taken MATCHES "^(#include <[^>]*>\n|\n)*(struct |class |Tensor [a-z_]+\\()")
    string(APPEND head "${place}${taken}")
  else()
    string(APPEND body "{\n${place}${taken}")
    string(APPEND closing "}")
  endif()
endwhile()

if(program AND body)
  message(FATAL_ERROR "${PAGE} has both a whole program and fragments")
elseif(NOT program)
  set(program "${head}int main() {\n${body}${closing}}\n")
endif()
file(WRITE ${OUTPUT} "${program}")
