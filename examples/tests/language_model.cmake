include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

# With the newline, this has 12 different characters, of one to four bytes.
set(line "naïve café → 🙂")
string(REPEAT "${line}\n" 60 text)
file(WRITE ${WORK}/text.txt "${text}")

# It learns a text by heart, and its folder alone is enough to recite it past the context.
run(train --text text.txt --steps 15 --out modern --json)
read_results(validation_loss train_seconds)
expect(${validation_loss} LESS 0.3 AND ${train_seconds} GREATER 0)
expect(output MATCHES "\nstep 15/15  loss [0-9.]+  [0-9]+ tokens/s")
expect_falling_losses(modern 15 2 0.3)
file(READ ${WORK}/modern/vocabulary.json vocabulary)
string(JSON characters LENGTH "${vocabulary}")
expect(${characters} EQUAL 12)
run(sample --model modern --prompt "naïve" --max-tokens 099 --temperature 0)
string(REPEAT "${line}\n" 7 recited)
expect(output STREQUAL recited)
execute(sample --model modern --prompt "${recited}" --max-tokens 1)
expect(status EQUAL 0 AND errors MATCHES "its first 73 characters are dropped")

# nanoGPT's 804,096 parameters are for 65 characters, each with a row of 128.
run(train --text text.txt --preset nanogpt --steps 2 --threads 1 --out plain --json)
read_results(parameters)
math(EXPR expected "804096 - (65 - ${characters}) * 128")
expect(${parameters} EQUAL ${expected})

# The compact preset learns it too.
run(train --text text.txt --preset compact --steps 20 --out compact --json)
read_results(validation_loss)
expect(${validation_loss} LESS 0.3)

# A run goes on only with the bits for AdamW's state that it began with.
run(train --text text.txt --preset nanogpt --steps 1 --adam-bits 8 --out small_state)
expect_refusal("AdamW's state in 8 bits, and this run in 32"
  train --text text.txt --preset nanogpt --steps 1 --out small_state --resume)
expect_refusal("--adam-bits" train --adam-bits 4)

# Neither the threads nor the way the file was saved changes the model, but the seed does.
string(ASCII 239 187 191 byte_order_mark)
string(REPLACE "\n" "\r\n" windows_text "${text}")
file(WRITE ${WORK}/windows.txt "${byte_order_mark}${windows_text}")
run(train --text windows.txt --preset nanogpt --steps 2 --threads 2 --out windows)
run(train --text text.txt --preset nanogpt --steps 2 --seed 2 --out reseeded)
foreach(folder plain windows reseeded)
  file(SHA256 ${WORK}/${folder}/model.safetensors ${folder})
endforeach()
expect(${plain} STREQUAL ${windows} AND NOT ${plain} STREQUAL ${reseeded})

# A finished run is neither trained again nor replaced by another.
run(train --text text.txt --preset nanogpt --steps 2 --out plain)
expect(output MATCHES "has finished already" AND NOT output MATCHES "tokens/s")
expect_other_run("--preset is 'nanogpt' there" train --text text.txt --steps 2 --out plain)
file(SHA256 ${WORK}/plain/model.safetensors afterwards)
expect(${afterwards} STREQUAL ${plain})

# Its identity covers the validation text, and which characters the ids stand for.
string(REGEX REPLACE "café → 🙂\n$" "éfac → 🙂\n" other_end "${text}")
string(REPLACE "v" "w" other_letter "${text}")
foreach(other other_end other_letter)
  file(WRITE ${WORK}/other.txt "${${other}}")
  expect_other_run("all the data is" train --text other.txt --preset nanogpt --steps 2 --out plain)
endforeach()
foreach(name model.safetensors vocabulary.json losses.csv losses.svg)
  expect_left_alone(${name} train --text text.txt)
endforeach()

# A sample follows from its seed.
run(sample --model plain --prompt "café" --max-tokens 30 --seed 1)
set(first "${output}")
run(sample --model plain --prompt "café" --max-tokens 30 --seed 1)
expect(output STREQUAL first)
run(sample --model plain --prompt "café" --max-tokens 30 --seed 2)
expect(NOT output STREQUAL first)

# With no text it takes the project's own, where a few steps already beat guessing (about 4.6).
run(train --steps 5 --out docs --json)
read_results(validation_loss)
expect(output MATCHES "reel's docs and headers" AND ${validation_loss} LESS 4)

file(WRITE ${WORK}/empty.txt "")
file(WRITE ${WORK}/short.txt "${line}\n")
string(ASCII 233 latin1)
file(WRITE ${WORK}/latin1.txt "${text}caf${latin1}\n")
file(MAKE_DIRECTORY ${WORK}/taken/losses.svg)
expect_refusal("missing.txt" train --text missing.txt)
expect_refusal("empty.txt is empty" train --text empty.txt)
expect_refusal("short.txt is too short: it has 15 characters" train --text short.txt)
expect_refusal("latin1.txt.*61" train --text latin1.txt)
expect_refusal("cannot make the folder text.txt/out" train --text text.txt --out text.txt/out)
expect_refusal("taken has its own losses.svg" train --text text.txt --out taken)
expect_refusal("train or sample")
expect_refusal("--stepz" train --stepz 3)
expect_refusal("--steps: '0' is not a whole number" train --steps 0)
expect_refusal("--threads: 'two'" train --threads two)
expect_refusal("--preset.*nanogpt" train --preset huge)
expect_refusal("--model is required" sample --prompt a)
expect_refusal("--temperature: 'nan'" sample --model modern --temperature nan)
expect_refusal("there is no taken/model.safetensors" sample --model taken)
expect_refusal("character 4 of the prompt, \"ß\"" sample --model modern --prompt "naïß")
file(WRITE ${WORK}/modern/vocabulary.json "[")
expect_refusal("vocabulary.json is not a JSON list" sample --model modern)
expect(NOT EXISTS ${WORK}/runs)
