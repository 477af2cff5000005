# chat, structured output, convert and bench.
include(${CMAKE_CURRENT_LIST_DIR}/../../examples/tests/checks.cmake)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/../../tests/reference/pretrained/gpt2 DESTINATION ${WORK})

macro(refuse wanted_status reason)
  execute(${ARGN})
  expect(status EQUAL ${wanted_status} AND errors MATCHES "${reason}")
endmacro()

refuse(1 "no chat template" chat --model gpt2)
file(WRITE ${WORK}/gpt2/chat_template.jinja
     "{% for m in messages %}{{ m.role[0] + m.content }}{% endfor %}{{ eos_token + mark | default('') }}")
file(WRITE ${WORK}/messages.json [=[[{"role": "user", "content": "<|endoftext|>"}]]=])
set(once chat --model gpt2 --messages messages.json)
run(${once} --render --system S --variables [[{"mark": "!"}]])
expect(output STREQUAL "sSu<|endoftext|><|endoftext|>!")
run(${once} --render --ids)
expect(output MATCHES "^([1-9][0-9]* )+0\n$")
refuse(2 "--messages" chat --model gpt2 --render)
refuse(1 "is no date" ${once} --render --date 2026-02-30)

run(${once} --choice yes --choice no --json --log-probabilities 2)
read_results(text ending log_probabilities)
expect(text MATCHES "^ ?(yes|no)$" AND ending STREQUAL end_token AND log_probabilities MATCHES "likeliest")
file(WRITE ${WORK}/schema.json [[{"type": "integer", "minimum": 1000, "maximum": 1999}]])
run(generate --model gpt2 --prompt a --json-schema schema.json --beams 3)
expect(output MATCHES "^ ?1[0-9][0-9][0-9]$")
refuse(1 "cut off after 2 tokens" ${once} --json-schema schema.json --max-tokens 2)
file(WRITE ${WORK}/schema.json [[{"pattern": "a"}]])
refuse(1 "schema.json: .*pattern" ${once} --json-schema schema.json)

file(WRITE ${WORK}/request.json [=[{"messages": [], "tools": [1]}]=])
refuse(1 "has tools beside" chat --model gpt2 --messages request.json)

file(WRITE ${WORK}/request.json [=[[{"role": " User", "content": "a"}]]=])
refuse(1 "write it as 'user'" chat --model gpt2 --messages request.json)
file(WRITE ${WORK}/old_mac.txt "a\rb\r")
execute_process(COMMAND ${PROGRAM} chat --model gpt2 INPUT_FILE ${WORK}/old_mac.txt
                WORKING_DIRECTORY ${WORK} ERROR_VARIABLE errors)
expect(errors MATCHES "CR alone")

# Flags override beams that reel cannot follow, and a chat is not held to max_length.
file(COPY ${WORK}/gpt2/ DESTINATION ${WORK}/odd)
file(WRITE ${WORK}/odd/generation_config.json [[{"num_beams": 2, "do_sample": true, "max_length": 5}]])
refuse(1 "does not sample beams" generate --model odd --prompt a)
run(chat --model odd --messages messages.json --beams 1 --choice abcdef)
expect(output MATCHES "^ ?abcdef$")

# A chat on stdin, as a Windows editor saves it. The turn that is taken back leaves no trace.
file(WRITE ${WORK}/typed.txt "a\r\n\r\nb\\\r\nc\r\n/undo\r\nd\r\n/quit\r\ne\r\n")
execute_process(COMMAND ${PROGRAM} chat --model gpt2 --choice x --json INPUT_FILE ${WORK}/typed.txt
                WORKING_DIRECTORY ${WORK} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\"prompt_tokens\": ?[0-9]+" lengths "${output}")
list(TRANSFORM lengths REPLACE "[^0-9]" "")
list(JOIN lengths " " lengths)
expect(lengths STREQUAL "3 9 7" OR lengths STREQUAL "3 10 8")

# The GGUF file has the model, its tokenizer and its template.
run(generate --model gpt2 --prompt Hello --greedy --max-tokens 8 --ids)
set(wanted "${output}")
run(convert --model gpt2 --type F32 --out gpt2.gguf --json)
read_results(stored_dtype parameters)
expect(stored_dtype STREQUAL f32 AND parameters EQUAL 4128)
# No row of this model fills a block of q4_k, and the result says what was stored instead.
run(convert --model gpt2 --type q4_k --out narrow --json)
read_results(stored_dtype)
expect(stored_dtype STREQUAL q8_0)
run(generate --model gpt2.gguf --prompt Hello --greedy --max-tokens 8 --ids --speculate 4)
expect(output STREQUAL wanted)
run(chat --model gpt2.gguf --messages messages.json --render)
expect(output STREQUAL "u<|endoftext|><|endoftext|>")
refuse(1 "gpt2.gguf" convert --model gpt2 --out gpt2.gguf)
refuse(2 "q3_k" convert --model gpt2 --type q3_k --out other.gguf)
refuse(1 "needs a quantized" convert --model gpt2 --type f16 --calibrate typed.txt --out other.gguf)

run(bench --model gpt2.gguf --prompt-tokens 16 --decode-tokens 8 --sequences 2 --repetitions 2 --json)
read_results(prompt_tokens_per_second decode_tokens_per_second)
expect(prompt_tokens_per_second GREATER 0 AND decode_tokens_per_second GREATER 0)
refuse(1 "at most 32 tokens" bench --model gpt2.gguf)
