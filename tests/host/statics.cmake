# Looks through the symbols that NM finds in LIBRARY for statics that core/lifetime.hpp forbids. One
# with a destructor is gone too soon at exit, and one with a guard can hang the child of a fork.
cmake_minimum_required(VERSION 3.22)

execute_process(COMMAND ${NM} --demangle --print-file-name ${LIBRARY}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "reel::detail::per_process")
  message(FATAL_ERROR "the symbols of ${LIBRARY} were not read")
endif()

string(REGEX MATCHALL "\\.o:[0-9a-f]+ . (guard variable|TLS init function) for reel::[^\n]*"
       faults "${symbols}")
string(REGEX MATCHALL "[a-z0-9_.]+\\.o: +U __cxa_atexit" destructors "${symbols}")
foreach(destructor IN LISTS destructors)
  # <iostream> gives each file that includes it a harmless one.
  string(REPLACE "__cxa_atexit" "std::ios_base::Init::~Init" harmless "${destructor}")
  string(FIND "${symbols}" "${harmless}" place)
  if(place EQUAL -1)
    list(APPEND faults "${destructor}")
  endif()
endforeach()
if(faults)
  list(JOIN faults "\n" faults)
  message(FATAL_ERROR "use a constant, per_process or per_thread for these:\n${faults}")
endif()
