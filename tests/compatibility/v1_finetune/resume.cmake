# Version 1's `pretrained finetune` left these runs at step 4 of 8. PROGRAM must end them on the
# losses that it did. Today's rules differ for this model in the start token, the end token, the
# padding row, the context's length, and the reading of CSV.
include(${CMAKE_CURRENT_LIST_DIR}/../../../examples/tests/checks.cmake)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/ DESTINATION ${WORK})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/../v1/files/pretrained/tokenizer.json DESTINATION ${WORK}/model)

function(expect_ending low high)
  execute(finetune --model model --steps 8 --learning-rate 0.05 --resume --json ${ARGN})
  expect(status EQUAL 0 AND output MATCHES "Resuming after step 4")
  read_results(last_loss)
  expect(last_loss GREATER ${low} AND last_loss LESS ${high})
endfunction()

expect_ending(4.4934 4.4936 --out full --data pairs.jsonl)
expect_ending(5.7385 5.7387 --out lora --data pairs.csv
              --lora --lora-dropout 0.1 --targets "*.up , *.query")
