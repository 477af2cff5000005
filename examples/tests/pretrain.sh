#!/usr/bin/env bash
# Usage: pretrain.sh PRETRAIN WRITE_TOKENS
# A run that is stopped and killed must end on the bytes of an unbroken one.
set -euo pipefail
pretrain=$1 write_tokens=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
tokenizer=$root/tests/reference/pretrained/gpt2
work=$(mktemp -d)
pid=
trap '[[ -z $pid ]] || kill -KILL $pid 2>/dev/null; rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "pretrain: $*" >&2
  cat log >&2
  exit 1
}

newest() {
  local files=(broken/checkpoints/step-*.safetensors)
  echo $((10#0${files[-1]//[^0-9]/}))
}

# Sends SIGNAL once there is a new checkpoint. The run must end with STATUS.
interrupt() {
  local before status=0
  before=$(newest)
  "$pretrain" "$tokenizer" tokens.bin broken 40 >log 2>&1 &
  pid=$!
  until (($(newest) > before)); do
    kill -0 "$pid" || fail "the run ended before it saved"
    sleep 0.005
  done
  kill "-$1" "$pid"
  wait "$pid" 2>/dev/null || status=$?
  pid=
  ((status == $2)) || fail "SIG$1 gave the status $status"
}

for i in {1..1000}; do echo "the reel turns $((i % 7)) times"; done >text.txt
"$write_tokens" "$tokenizer" tokens.bin text.txt text.txt >log 2>&1 || fail "no tokens were written"
"$write_tokens" "$tokenizer" text.txt text.txt >log 2>&1 && fail "the text was overwritten"
(($(wc -l <"$root/examples/pretrain/main.cpp") <= 50)) || fail "the program is over 50 lines"

"$pretrain" "$tokenizer" tokens.bin whole 40 >log 2>&1 || fail "the whole run failed"
awk -F, 'NR == 2 { first = $2 } END { exit !(first > 5 && $3 < 2) }' whole/losses.csv ||
  fail "it did not learn: $(cat whole/losses.csv)"

interrupt KILL 137
interrupt INT 1
grep -q "stopped and saved after step $(newest);" log || fail "Ctrl-C brought no save"
"$pretrain" "$tokenizer" tokens.bin other 1e3 >log 2>&1 && fail "1e3 steps were taken as 1"
OMP_NUM_THREADS=2 "$pretrain" "$tokenizer" tokens.bin broken 40 >log 2>&1 || fail "it did not resume"
for file in best.safetensors losses.csv losses.svg; do
  cmp "whole/$file" "broken/$file" || fail "$file differs"
done
events=(broken/tensorboard/*)
((${#events[@]} == 3)) || fail "each process should have written one event file"
