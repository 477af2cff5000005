include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

# The generated task has two equally likely labels, and it solves it.
run(--steps 250 --json)
read_results(accuracy baseline_accuracy)
expect(${accuracy} GREATER 0.95 AND ${baseline_accuracy} LESS 0.55)

# It learns three labels from a file, and the same from that file as a spreadsheet saves it.
string(ASCII 194 160 no_break_space)
set(clean "")
set(exported "\"Label\"\t\"Text\"\r\n")
foreach(i RANGE 1 20)
  foreach(row "good\tWhat a fine film, no. ${i}" "bad\tA \"classic\" (${i})"
              "mitigé\tça va ${i} fois")
    string(APPEND clean "${row}\n")
    string(REPLACE "\"" "\"\"" row "${row}")
    string(REPLACE " " "${no_break_space}" row "${row}")
    string(REPLACE "\t" "\"\t\"" row "${row}")
    string(APPEND exported "\"${row}\"\r\n\t\r\n")
  endforeach()
endforeach()
foreach(form clean exported)
  file(WRITE ${WORK}/${form}.tsv "${${form}}")
  run(--data ${form}.tsv --steps 20 --out ${form} --json)
  read_results(accuracy)
  expect(${accuracy} EQUAL 1 AND output MATCHES "48 to train on and 12 held out, with 3 labels")
  string(REGEX MATCH "20/20  loss [0-9.]+" ${form}_loss "${output}")
endforeach()
expect(clean_loss STREQUAL exported_loss AND output MATCHES "'Label', as a header")

# A table with the two columns, by name, gives the same again.
string(REPLACE "\"" "\"\"" table "${clean}")
string(REGEX REPLACE "([^\t\n]+)\t([^\n]+)" "\"\\2\",\\1" table "${table}")
file(WRITE ${WORK}/table.CSV "Text,Label\n${table}")
run(--data table.CSV --steps 20 --out table --tensorboard)
file(GLOB events ${WORK}/table/tensorboard/events.out.tfevents.*)
expect(output MATCHES "${clean_loss}" AND events)

# A label that is probably a slip is pointed out.
file(WRITE ${WORK}/slip.tsv "${clean}Good\tfine\n")
run(--data slip.tsv --steps 1 --out slip)
expect(output MATCHES "Only line 61 has the label 'Good'")
expect_other_run(".*the labels is .*the texts is " --data clean.tsv --steps 1 --out slip --resume)

string(REPLACE "good" "nice" renamed "${clean}")
file(WRITE ${WORK}/renamed.tsv "${renamed}")
expect_other_run("all the data is" --data renamed.tsv --steps 20 --out clean)
expect_left_alone(losses.csv --data clean.tsv)

# The texts have 8, 7 and 4 words.
run(--data clean.tsv --steps 1 --max-words 5 --out cut)
expect(output MATCHES "Cutting 40 of the texts to 5 words, which drops 100 words")

function(expect_file_refused pattern contents)
  file(WRITE ${WORK}/bad.tsv "${contents}")
  expect_refusal("bad.tsv.*${pattern}" --data bad.tsv)
endfunction()

string(REPEAT "same\ttext\n" 12 one_label)
string(REGEX REPLACE "([^\t\n]+)\t([^\n]+)" "\\2\t\\1" swapped "${clean}")
string(REPLACE "\n" "\t5 stars\n" three_columns "${clean}")
string(REPLACE "\n" "\r" old_line_ends "${clean}")
expect_file_refused("is empty" "\n")
expect_file_refused("too short" "a\tb\n")
expect_file_refused("line 61: there is no tab" "${clean}good,fine\n")
expect_file_refused("line 61: the label is empty" "${clean}\tfine\n")
expect_file_refused("line 61: the text is empty" "${clean}good\t \n")
expect_file_refused("only one label, 'same'" "${one_label}")
expect_file_refused("the label must come first" "${swapped}")
expect_file_refused("more than two columns" "${three_columns}")
expect_file_refused("CR alone" "${old_line_ends}")
expect_refusal("missing.tsv" --data missing.tsv)
