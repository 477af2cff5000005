#!/usr/bin/env bash
# Usage: limits.sh PROGRAM
# Gives each parser an input past its limit, with 1 GB of address space and 20 s of CPU time.
set -euo pipefail
program=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")"/../../tests/compatibility/v2/files/{bases/*,data/*} "$work"
cd "$work"
failures=0

# refuses REASON ARGUMENTS...
refuses() {
  local reason=$1 status=0
  shift
  (ulimit -v 1000000 -t 20 && exec "$program" "$@" --threads 1) >out 2>errors || status=$?
  ((status == 1)) && grep -qE "$reason" errors && return
  echo "'$*' should say '$reason', but gave $status: $(head -c 300 errors)" >&2
  failures=$((failures + 1))
}

# repeat COUNT TEXT
repeat() { (yes "$2" || true) | head -n "$1" | tr -d '\n'; }

# huge FILE [START]: 10 GB, of which the disk holds only the start.
huge() {
  printf '%b' "${2:-}" >"$1"
  truncate -s 10G "$1"
}

# with_huge MODEL FILE: the folder `changed` is the model with that file.
with_huge() {
  rm -rf changed
  cp -r "$1" changed
  huge "changed/$2"
}

zeros='\0\0\0\0'
huge keys.gguf "GGUF\x03\0\0\0$zeros$zeros\0\0\0\x01$zeros"
refuses "keys, over the limit of 1000000" info --model keys.gguf
huge tensors.gguf "GGUF\x03\0\0\0\0\0\0\x01$zeros$zeros$zeros"
refuses "tensors, over the limit of 1000000" info --model tensors.gguf
huge text.gguf "GGUF\x03\0\0\0$zeros$zeros\x01\0\0\0$zeros\0\0\0\x40$zeros"
refuses "over the limit of 256000000" info --model text.gguf

echo '[{"role": "user", "content": "a"}]' >messages.json
chat=(chat --model llama --messages messages.json)
huge huge.json
for flag in --template --tools --json-schema; do
  refuses "limit of 100000000 bytes" "${chat[@]}" $flag huge.json
done
refuses "limit of 100000000 bytes" chat --model llama --messages <(yes '{}' || true)
repeat 1000001 a >long
refuses "template is over the limit" "${chat[@]}" --template long
refuses "schema is over the limit" "${chat[@]}" --json-schema long
repeat 50000 '{% if 1 %}' >deep
refuses "nested over the limit" "${chat[@]}" --template deep
repeat 50000 '{"items":' >deep
refuses "over the limit of [0-9]+ levels" "${chat[@]}" --json-schema deep
echo '{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}' >slow
refuses "limit of its steps" "${chat[@]}" --template slow
echo '{{ "a" * 10000000000 }}' >wide
refuses "limit of its steps" "${chat[@]}" --template wide
with_huge llama chat_template.jinja
refuses "limit of 100000000 bytes" chat --model changed --messages messages.json

for file in config.json generation_config.json tokenizer.json tokenizer_config.json; do
  with_huge llama $file
  refuses "limit of 100000000 bytes" generate --model changed --prompt a
done
with_huge bert vocab.txt
refuses "limit of 16000000 bytes" tokenize --model changed --file lines.txt
with_huge t5 spiece.model
rm changed/tokenizer*
refuses "limit of 16000000 bytes" tokenize --model changed --file lines.txt
with_huge llama merges.txt
rm changed/{tokenizer*,config.json}
echo '{"a": 0}' >changed/vocab.json
refuses "limit of 100000000 bytes" tokenize --model changed --file lines.txt

huge huge.csv
refuses "limit of 2000000000 bytes" embed --model bert --file huge.csv --out a
refuses "limit of 2000000000 bytes" finetune --model bert --task classify --data huge.csv --out a
refuses "limit of 2000000000 bytes" finetune --model llama --data huge.csv --out a
refuses "limit of 2000000000 bytes" finetune --model t5 --data huge.csv --out a
{ echo text,label && repeat 5000000 'a,'; } >wide.csv
refuses "limit of 16384" evaluate --model bert --task similarity --data wide.csv
{ echo -n '{"text":' && repeat 1000000 '['; } >deep.jsonl
refuses "limit of 64 levels" evaluate --model bert --task mask --data deep.jsonl
(yes 'a O' || true) | head -n 1000000 >long.conll
refuses "limit of 100000 words" finetune --model bert --task tag --data long.conll --out a
refuses "limit of 100000 bytes" finetune --model bert --task tag --data long --out a
refuses "limit of 100000000 bytes" answer --model reader --file lines.txt --passage huge.json
{ echo -n '{"data":[{"paragraphs":[{"context":"' && repeat 1000000 a && echo -n '","qas":[' &&
  repeat 2000 '{"question":"q"},' && echo '{"question":"q"}]}]}]}'; } >squad.json
refuses "limit of 1000000000 bytes" answer --model reader --file squad.json

# A JPEG of 65,000 x 65,000 pixels, and a WAV of two million samples a second.
printf '\xFF\xD8\xFF\xC0\0\x0B\x08\xFD\xE8\xFD\xE8\x01\x01\x11\0\xFF\xDA\0\x08\x01\x01\0\0\x3F\0' >vast.jpg
refuses "limit is 200000000" classify --model vit vast.jpg
printf 'RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x84\x1E\0\0\x09\x3D\0\x02\0\x10\0data\x02\0\0\0\0\0' >fast.wav
refuses "1000000" transcribe --model whisper fast.wav
with_huge vit preprocessor_config.json
refuses "limit of 100000000 bytes" classify --model changed photo.jpg
echo '{"size": 100000}' >changed/preprocessor_config.json
refuses "8192" classify --model changed photo.jpg

((failures == 0))
