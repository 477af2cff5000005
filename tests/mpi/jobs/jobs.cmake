# Runs the jobs of PROGRAM through MPIEXEC. A job that hangs runs into the time limit.
cmake_minimum_required(VERSION 3.22)

# Runs a command. Its status must match `statuses`, and its stderr each pattern after SAYS.
function(expect statuses)
  cmake_parse_arguments(PARSE_ARGV 1 job "" "" SAYS)
  execute_process(COMMAND ${job_UNPARSED_ARGUMENTS} TIMEOUT 60
                  RESULT_VARIABLE status ERROR_VARIABLE errors)
  foreach(pattern IN LISTS job_SAYS)
    if(NOT status MATCHES "^${statuses}$" OR NOT errors MATCHES "${pattern}")
      message(SEND_ERROR
        "'${job_UNPARSED_ARGUMENTS}' should say '${pattern}', but gave ${status}:\n${errors}")
    endif()
  endforeach()
endfunction()

set(two ${MPIEXEC} -n 2 ${PROGRAM})

# A failure on one rank ends the job, and its message is not lost.
foreach(job caught_outside caught_inside exit)
  expect(1 ${two} ${job} SAYS "the disk is full" "rank 1 has failed or finished")
endforeach()
expect(1 ${two} others_busy SAYS "the disk is full")
expect(1 ${two} in_backward SAYS "the disk is full" "failed half way on rank 1")

expect(0 ${MPIEXEC} -n 4 ${PROGRAM} own_mpi
  SAYS "add up to 1\n" "add up to 5\n" "only the thread that initialised MPI"
       "the communicator is null" "MPI has been finalised")

# Unbound ranks divide the cores, bound ones have their own, and a user's choice stays.
unset(ENV{OMP_NUM_THREADS})
execute_process(COMMAND ${PROGRAM} default_threads ERROR_VARIABLE cores ERROR_STRIP_TRAILING_WHITESPACE)
math(EXPR half "${cores} / 2 + 1 / ${cores}")
expect(0 ${PROGRAM} threads SAYS "^${cores} threads on each of 1\n$")
expect(0 ${two} threads SAYS "^(${half} threads on each of 2\n)+$")
expect(0 ${MPIEXEC} --bind-to hwthread -n 1 ${PROGRAM} threads SAYS "^1 threads")
set(ENV{OMP_NUM_THREADS} 3)
expect(0 ${two} threads SAYS "^(3 threads on each of 2\n)+$")
