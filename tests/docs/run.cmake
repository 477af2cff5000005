# Runs a page's PROGRAM in the empty folder WORK. The tiny MODEL and those of WRITE_ENCODERS stand in
# for downloaded ones, and files/ for the reader's own. The output must match EXPECTED, if that is set.
file(REMOVE_RECURSE ${WORK})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/files/ DESTINATION ${WORK})
set(ENV{HF_HUB_OFFLINE} 1)
foreach(folder gpt2 smollm2 HuggingFaceTB/SmolLM2-135M-Instruct)
  file(COPY ${MODEL}/ DESTINATION ${WORK}/${folder})
endforeach()
execute_process(COMMAND ${WRITE_ENCODERS} WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${PROGRAM} WORKING_DIRECTORY ${WORK} OUTPUT_VARIABLE output
                COMMAND_ERROR_IS_FATAL ANY)
if(EXPECTED AND NOT output MATCHES "${EXPECTED}")
  message(FATAL_ERROR "The output lacks '${EXPECTED}':\n${output}")
endif()
