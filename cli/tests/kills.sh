#!/usr/bin/env bash
# Usage: kills.sh KILLS PROGRAM
# Kills and resumes each kind of `reel finetune`, on tiny models.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
kills=$1
program=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$checkout"/tests/compatibility/v2/files/{bases/*,data/*,exports/llama.gguf} "$work"
cd "$work"
# The stored images and sounds are stand-ins, which only the compatibility test can read.
rm images/*/*
for class in cat dog; do cp photo.jpg images/$class; done
printf 'file,text\nsound.mp3,go\nsound.mp3,no\n' >speech.csv
printf 'text1,text2,score\nthe cat,a dog,0.2\nred,blue,0.5\na cat,the cat,0.9\n' >scores.csv
printf 'text,labels\nthe cat,a;b\na dog,a\nred,b\n' >sets.csv

try() {
  echo -n "$*: "
  "$checkout/examples/tests/kills.sh" "$kills" "$program" finetune --steps 40 --batch 2 "$@"
}

try --model llama --data lines.txt --context 4 --batches-per-step 2
try --model llama --data chats.jsonl --lora --lora-dropout 0.1 --hold-out 0.3
try --model llama.gguf --data pairs.csv --lora
try --model t5 --data pairs.csv
try --model t5 --data pairs.csv --lora
try --model bert --task classify --data labels.csv --hold-out 0.25
try --model bert --task classify --data labels.csv --lora
try --model bert --task classify --data sets.csv
try --model bert --task classify --data scores.csv
try --model bert --task tag --data tags.conll
try --model bert --task mask --data lines.txt
try --model bert --task embed --data scores.csv
try --model bert --task embed --data labels.csv
try --model vit --data images
try --model vit --data images --lora
try --model whisper --data speech.csv --language en
try --model whisper --data speech.csv --language en --lora
