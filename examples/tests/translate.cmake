include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

# Runs the program on `text` as its standard input.
macro(feed text)
  file(WRITE ${WORK}/input.txt "${text}")
  execute(${ARGN} INPUT_FILE ${WORK}/input.txt)
endmacro()

# With no files it learns to spell dates that it has not seen.
run(train --out dates --json)
read_results(accuracy steps)
expect(${accuracy} GREATER 0.9 AND output MATCHES "Keeping the mean of the last 3 epochs")
expect_falling_losses(dates ${steps} 5 1.1)

# A line for each line, however the file was saved.
set(spelt "March twenty-one, nineteen eighty-four\n\nDecember five, twenty twenty-six\n")
feed("1984-03-21\n\n2026-12-05\n" run --model dates)
expect(output STREQUAL spelt)
string(ASCII 239 187 191 byte_order_mark)
feed("${byte_order_mark}1984-03-21 \r\n\t\r\n2026-12-05" run --model dates --beam 1 --alpha 0)
expect(output STREQUAL spelt)
feed("" run --model dates)
expect(status EQUAL 0 AND output MATCHES "^$")
string(REPEAT "1984-03-21 " 100 long_line)
feed("${long_line}\n" run --model dates)
expect(output MATCHES "^[^\n]+\n$" AND errors MATCHES "Line 1 has [0-9]+ tokens")

# The picture has a cell for each pair of tokens, and markup in the text stays text.
feed("1984-03-21\n<&>\n" run --model dates --attention map.svg --attention-line 2)
file(READ ${WORK}/map.svg picture)
expect(picture MATCHES ">&#60.</text>.*>&#38.</text>.*fill-opacity=\"0\\.[0-9]+\".*</svg>\n$")

# A picture replaces an earlier one, and nothing else.
feed("${long_line}\n" run --model dates --attention map.svg)
expect(status EQUAL 0 AND errors MATCHES "drops the last [0-9]+ of the line's")
foreach(file input.txt dates/model.safetensors dates/losses.svg)
  expect_refusal("${file} exists" run --model dates --attention ${file} INPUT_FILE ${WORK}/input.txt)
endforeach()
foreach(name tokenizer.json epochs/1.safetensors)
  expect_left_alone(${name} train)
endforeach()
expect_refusal("cannot read 'standard input'" run --model dates INPUT_FILE ${WORK}/dates)

file(WRITE ${WORK}/reference.txt "a b c d e f\ng h i j\n")
feed("a b c d e x\ng h i j\n" score --reference reference.txt)
expect(output MATCHES "^BLEU = 83.76 ")
feed("a b c d e x\ng h i j\n\n \n" score --reference reference.txt)
expect(output MATCHES "^BLEU = 83.76 ")
feed("a\n" score --reference reference.txt)
expect(status EQUAL 1 AND errors MATCHES "has 1 lines and reference.txt has 2")

# Pairs that are empty or too long are counted. A model that learns nothing stops early.
string(REPEAT "x y " 20 long_sentence)
file(WRITE ${WORK}/a.txt "one\ntwo\n\n${long_sentence}\nthree\n")
file(WRITE ${WORK}/b.txt "eins\nzwei\nleer\nlang\n \n\n")
file(WRITE ${WORK}/c.txt "Q\nQ\nQ\nQ\nQ\n")
set(small train --source a.txt --target b.txt --val-source a.txt --val-target c.txt --preset dates
          --max-length 16 --learned-positions --head-dim 8 --warmup 2 --patience 2 --smoothing 0)
execute(${small} --out small --epochs 200)
expect(status EQUAL 0 AND output MATCHES "Stopping after 2 epochs without")
expect(errors MATCHES "Skipping 3 of the 5 pairs of a.txt and b.txt: 2 empty and 1 over 16 tokens")

# A translation is right even if its target ends with a space.
file(WRITE ${WORK}/one.txt "one\n")
file(WRITE ${WORK}/eins.txt "eins \n")
run(train --source one.txt --target eins.txt --val-source one.txt --val-target eins.txt
    --preset dates --warmup 2 --steps 20 --out spaced)
expect(output MATCHES "100.0% exactly right")

# A run that lost its last checkpoint goes on from the one before, to the same bytes.
set(short train --steps 100 --batch-tokens 1024 --dim 16 --depth 1 --dropout 0.1 --checkpoint-every 70)
run(${short} --out resumed)
file(SHA256 ${WORK}/resumed/model.safetensors unbroken)
file(GLOB checkpoints ${WORK}/resumed/checkpoints/*)
list(GET checkpoints -1 newest)
file(REMOVE ${newest} ${WORK}/resumed/model.safetensors)
expect_refusal("the run in resumed has not finished" run --model resumed)
run(${short} --out resumed --resume --threads 2)
file(SHA256 ${WORK}/resumed/model.safetensors resumed)
expect(output MATCHES "Resuming after step 70" AND resumed STREQUAL unbroken)

# A damaged epoch does not cost the model.
file(GLOB epochs ${WORK}/resumed/epochs/*)
foreach(epoch IN LISTS epochs)
  file(WRITE ${epoch} "cut")
endforeach()
file(REMOVE ${WORK}/resumed/model.safetensors)
execute(${short} --out resumed)
expect(status EQUAL 0 AND errors MATCHES "Leaving epoch [0-9]+ out" AND EXISTS ${WORK}/resumed/model.safetensors)

file(WRITE ${WORK}/sharded/model.safetensors.index.json "{}")
execute(${short} --out sharded)
expect(status EQUAL 1 AND errors MATCHES "sharded holds a model" AND NOT EXISTS ${WORK}/sharded/tokenizer.json)

expect_refusal("a.txt has 5 lines and reference.txt has 2" train --source a.txt
               --target reference.txt --val-source a.txt --val-target b.txt)
file(COPY_FILE ${WORK}/dates/tokenizer.json ${WORK}/small/tokenizer.json)
expect_refusal("tokens.weight|do not fit" run --model small)
expect_refusal("give all of --source" train --source a.txt)
expect_refusal("--max-length 512 needs more --batch-tokens than that, not 512" train --max-length 512)
expect_refusal("--attention-line needs --attention" run --model dates --attention-line 2)
expect_refusal("not both" train --steps 1 --epochs 1)
expect_refusal("there is no missing/model.safetensors" run --model missing)
