# Checks that PROGRAM fails on spoilt copies of the family "losses" in CASES, which it writes to WORK.
function(expect_failure expected)
  execute_process(COMMAND ${PROGRAM} ${WORK} RESULT_VARIABLE status OUTPUT_VARIABLE output)
  if(NOT status EQUAL 1 OR NOT output MATCHES "${expected}")
    message(FATAL_ERROR "expected status 1 and '${expected}', got ${status} and:\n${output}")
  endif()
endfunction()

function(spoil from to expected)
  file(READ ${CASES}/losses.jsonl lines)
  string(REPLACE "${from}" "${to}" lines "${lines}")
  file(WRITE ${WORK}/losses.jsonl "${lines}")
  expect_failure("${expected}.* passed, [1-9][0-9]* failed\n$")
endfunction()

file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})
expect_failure("0 passed, 0 failed\n$")

file(COPY ${CASES}/losses.safetensors DESTINATION ${WORK} NO_SOURCE_PERMISSIONS)
spoil([["sum"]] [["mean"]] "losses/mse_loss-1: f64, fused: output y, element 0")
spoil([["label_smoothing"]] [["smoothing"]] "unknown option 'smoothing'")
spoil([["kind": "l1_loss"]] [["kind": "l3_loss"]] "unknown kind 'l3_loss'")
spoil([["options": {}]] [["options": {}, "error": "it is wrong"]] "no error, though it is wrong")
