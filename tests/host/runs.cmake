# Runs PROGRAM as each kind of host. With CAN_LIMIT, some runs have little address space.
cmake_minimum_required(VERSION 3.22)

# The shell runs `before` and then the program, which must end well and print `pattern`.
function(expect before pattern)
  execute_process(COMMAND sh -c "${before} && exec \"$0\"" ${PROGRAM} TIMEOUT 120
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0 OR NOT output MATCHES "^${pattern}$")
    message(SEND_ERROR "after '${before}', the program gave ${status}:\n${output}")
  endif()
endfunction()

set(edges "a static's initialiser" "a thread" "a thread_local's destructor" "an atexit handler"
          "a static's destructor" "")
list(JOIN edges ": right\n" all_right)
foreach(threads 1 2)
  # The C library then fills freed blocks, and reuses large ones as it does small ones.
  expect("export CALL_AT_THE_EDGES=1 OMP_NUM_THREADS=${threads} MALLOC_PERTURB_=85 \
          MALLOC_MMAP_THRESHOLD_=8000000" "${all_right}")
endforeach()

if(CAN_LIMIT)
  expect("ulimit -v 150000" "3: right\n600: out of memory: [^\n]* OpenBLAS needs\n")
  expect("ulimit -d 100000" "3: right\n600: out of memory: [^\n]* OpenBLAS needs\n")
  # This has space for one of OpenBLAS's buffers, and two threads want one.
  expect("ulimit -v 290000 && export MALLOC_ARENA_MAX=1" "3: right\n600: right\n")
endif()
