#!/usr/bin/env bash
# Usage: kills.sh KILLS PROGRAM [ARGUMENTS]
# Stops a training example with Ctrl-C, SIGTERM and SIGHUP, then kills it at random moments and
# resumes it on 1 to 3 threads. Each run must end with the model and the losses of an unbroken one.
set -euo pipefail
wanted=$1
shift
program=("$@")
work=$(mktemp -d)
out=$work/broken
pid=
trap '[[ -z $pid ]] || kill -KILL $pid 2>/dev/null; rm -rf "$work"' EXIT
export OMP_WAIT_POLICY=passive

fail() {
  echo "kills: $*" >&2
  cat "$work/log" >&2
  exit 1
}

start() {
  "${program[@]}" --out "$out" --checkpoint-every 1 --resume --threads $((1 + RANDOM % 3)) \
    >"$work/log" 2>&1 &
  pid=$!
}

await_status() {
  status=0
  wait "$pid" 2>/dev/null || status=$?
  pid=
}

newest() {
  local files=("$out"/checkpoints/step-*.safetensors)
  echo "${files[-1]}"
}

# Starts the run, and returns once it has saved after a step, or has ended.
start_and_progress() {
  local before
  before=$(newest)
  start
  while [[ $(newest) == "$before" || $(newest) == *-000000000.* ]] && kill -0 "$pid" 2>/dev/null; do
    sleep 0.005
  done
}

runs=0
compare_and_clear() {
  local file
  for file in "$work"/whole/{*model.safetensors,losses.csv}; do
    cmp "$file" "$out/${file##*/}" || fail "${file##*/} differs"
  done
  [[ -z $(find "$out" -name '.reel-*' -o -name '*.damaged') ]] || fail "files were left over"
  rm -r "$out"
  runs=$((runs + 1))
}

"${program[@]}" --out "$work/whole" --threads 1 >"$work/log" 2>&1 || fail "the whole run failed"

# On a busy machine, a short run may be over before the signal is sent.
stop_with() {
  for _ in {1..5}; do
    start_and_progress
    kill -"$1" "$pid" 2>/dev/null || true
    await_status
    if grep -q "stopped and saved after step" "$work/log"; then
      ((status == 128 + $(kill -l "$1"))) || fail "SIG$1 gave the status $status"
      return
    fi
    rm -r "$out"
  done
  fail "SIG$1 brought no save"
}

stop_with INT
stop_with TERM
[[ -n $(trap -p HUP) ]] || stop_with HUP

kills=0
in_a_save=0
while ((kills < wanted)); do
  # Some kills come while it starts and restores, and the others while it trains and saves.
  if ((RANDOM % 4 == 0)); then start; else start_and_progress; fi
  sleep "0.0$((RANDOM % 10))$((RANDOM % 10))"
  kill -KILL "$pid" 2>/dev/null || true
  await_status
  case $status in
    0) compare_and_clear ;;
    137)
      kills=$((kills + 1))
      [[ -z $(find "$work" -name '.reel-*') ]] || in_a_save=$((in_a_save + 1))
      ;;
    *) fail "a resumed run ended with the status $status" ;;
  esac
done
start
await_status
((status == 0)) || fail "the last run ended with the status $status"
compare_and_clear
echo "$kills kills, $in_a_save of which left a save unfinished: all $runs runs ended on the same bytes"
