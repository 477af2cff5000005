# The command's verbs, the keys of their JSON and their exit statuses, as version 2.0 has them.
cmake_minimum_required(VERSION 3.22)
file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})
set(files ${CMAKE_CURRENT_LIST_DIR}/files)

# The last line that the command prints must have these keys, in which a dot leads inward.
function(expect_keys keys)
  execute_process(COMMAND ${PROGRAM} ${ARGN} --json WORKING_DIRECTORY ${WORK}
                  OUTPUT_VARIABLE output ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "'${ARGN}' ended with ${status}: ${errors}")
  endif()
  string(REGEX MATCH "[^\n]*\n$" line "${output}")
  string(REPLACE " " ";" keys "${keys}")
  foreach(key IN LISTS keys)
    string(REPLACE "." ";" path "${key}")
    string(JSON value GET "${line}" ${path})
  endforeach()
endfunction()

function(expect_status wanted)
  execute_process(COMMAND ${PROGRAM} ${ARGN} WORKING_DIRECTORY ${WORK}
                  OUTPUT_QUIET ERROR_QUIET RESULT_VARIABLE status)
  if(NOT status EQUAL wanted)
    message(SEND_ERROR "'${ARGN}' ended with ${status}, and not ${wanted}")
  endif()
endfunction()

set(llama --model ${files}/bases/llama)
set(bert --model ${files}/bases/bert)
set(lines --file ${files}/data/lines.txt)
set(labels --data ${files}/data/labels.csv)
set(tuned "parameters steps train_seconds last_loss")
set(text "text ids tokens ending prompt_tokens")

expect_keys("ids tokens" tokenize ${llama} ${lines})
expect_keys("${text} dropped_from_prompt dropped_later log_probabilities.0.id log_probabilities.0.text \
log_probabilities.0.log_probability log_probabilities.0.likeliest"
  generate ${llama} --prompt a --max-tokens 2 --greedy --log-probabilities 1)
file(WRITE ${WORK}/messages.json [=[[{"role": "user", "content": "a"}]]=])
expect_keys("${text} read_tokens dropped_messages"
  chat ${llama} --messages messages.json --choice yes --weights q8_0)
expect_keys("perplexity loss tokens" perplexity ${llama} --text ${files}/data/pairs.csv)
expect_keys("${tuned} validation_loss validation_perplexity"
  finetune ${llama} --data ${files}/data/chats.jsonl --hold-out 0.3 --epochs 1 --lora --out chatty)
expect_keys("out parameters" merge --model chatty --out merged)
expect_keys("out stored_dtype parameters weight_bytes" convert --model chatty --type q4_0 --out a.gguf)
expect_keys("prompt_tokens_per_second decode_tokens_per_second threads weight_bytes \
prompt_tokens decode_tokens sequences" bench --model a.gguf --prompt-tokens 2 --decode-tokens 2 --repetitions 1)
expect_keys("threads vector_target blas_kernel bf16_products matrix_engines model adapter family \
parameters layers dim ff_dim heads kv_heads head_dim vocab context_length stored_dtype weight_bytes \
cache_bytes_per_token" info --model chatty)
expect_keys("decoder_layers" info --model ${files}/bases/t5)

expect_keys("${tuned} validation_accuracy validation_f1"
  finetune --task classify ${bert} ${labels} --hold-out 0.25 --steps 1 --out judge)
expect_keys("task max_length labels" info --model judge)
expect_keys("label score" classify --model judge ${lines})
expect_keys("line" classify --model judge --file ${files}/data/labels.csv --text-column text)
file(WRITE ${WORK}/topics.csv "text,x,y\na,1,0\nb,1,1\n")
expect_keys("${tuned}" finetune --task classify ${bert} --data topics.csv --label-column x y
  --problem multi --steps 1 --out topics)
expect_keys("labels scores.x" classify --model topics ${lines})
expect_keys("examples accuracy f1" evaluate --task classify --model judge ${labels})
expect_keys("accuracy" evaluate --task similarity ${bert} ${labels})
expect_keys("loss" evaluate --task mask ${bert} ${labels})
file(WRITE ${WORK}/tags.conll "anna B-x\nparis B-y\n")
expect_keys("${tuned}" finetune --task tag ${bert} --data tags.conll --steps 1 --out tagger)
expect_keys("entities.0.label entities.0.text entities.0.start entities.0.end entities.0.score"
  tag --model tagger ${lines})
expect_keys("f1 precision recall accuracy" evaluate --task tag --model tagger --data tags.conll)
file(WRITE ${WORK}/scores.csv "query,passage,score\na,b,0.5\nc,d,0.1\n")
expect_keys("validation_spearman validation_mse" finetune --task classify ${bert} --data scores.csv
  --validation scores.csv --problem number --steps 1 --out ranker)
expect_keys("line score text" rerank --model ranker ${lines} --query cat)
expect_keys("answer start end score"
  answer --model ${files}/bases/reader ${lines} --passage ${files}/data/lines.txt)
file(WRITE ${WORK}/squad.json [=[{"data": [{"paragraphs": [{"context": "the cat", "qas":
  [{"question": "a", "answers": [{"text": "cat", "answer_start": 4}]}]}]}]}]=])
expect_keys("question answer" answer --model ${files}/bases/reader --file squad.json)
expect_keys("exact_match f1" evaluate --task answer --model ${files}/bases/reader --data squad.json)
expect_keys("out rows dim" embed ${bert} ${lines} --out rows.safetensors)

# This file was written by version 2.0's `embed`.
set(search search ${bert} --embeddings ${files}/embeddings.safetensors --query cat)
expect_keys("line score text" ${search} ${lines})
file(WRITE ${WORK}/others.txt "a cat\nthe dog\n")
expect_status(1 ${search} --file others.txt)
expect_status(2 generate --no-such-flag)

if(WITH_MEDIA)
  expect_keys("label score file" classify --model ${files}/bases/vit ${files}/data/photo.jpg)
  expect_keys("file language seconds text segments.0.start segments.0.end segments.0.text segments.0.ids"
    transcribe --model ${files}/bases/whisper --timestamps ${files}/data/sound.mp3)
  file(WRITE ${WORK}/heard.csv "file,text\n${files}/data/sound.mp3,go\n")
  expect_keys("wer" evaluate --task transcribe --model ${files}/bases/whisper --data heard.csv)
endif()
