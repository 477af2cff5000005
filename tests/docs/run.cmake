# Runs a page's PROGRAM in the empty folder WORK. The tiny MODEL stands in for downloaded ones.
file(REMOVE_RECURSE ${WORK})
foreach(folder gpt2 smollm2)
  file(COPY ${MODEL}/ DESTINATION ${WORK}/${folder})
endforeach()
execute_process(COMMAND ${PROGRAM} WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
