#!/usr/bin/env bash
# Usage: data_parallel.sh MPIEXEC DATA_PARALLEL LANGUAGE_MODEL
# A job over TCP loses a rank, is stopped, and is resumed with other numbers of ranks. It must
# learn what language_model does.
set -euo pipefail
mpiexec=$1 program=$2 reference=$3
work=$(mktemp -d)
job=
trap '[[ -z $job ]] || kill "$job"; rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "$*" >&2
  cat log >&2
  exit 1
}

# Starts RANKS ranks, sends SIGNAL to rank 1 once there is a new checkpoint, and sets `status`.
interrupt() {
  local ranks=$1 signal=$2 before
  before=$(newest)
  # shellcheck disable=SC2016
  "$mpiexec" --mca btl self,tcp -n "$ranks" sh -c 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec "$@"' \
    sh "$program" "${flags[@]}" --out ranks --checkpoint-every 2 --resume >log 2>&1 &
  job=$!
  until (($(newest) > before)); do
    kill -0 "$job" || fail "the job ended before it saved"
    sleep 0.01
  done
  kill "-$signal" "$(<pid1)"
  status=0
  wait "$job" || status=$?
  job=
}

# The step of the newest checkpoint, or 0.
newest() {
  local files=(ranks/checkpoints/step-*.safetensors)
  echo $((10#0${files[-1]//[^0-9]/}))
}

for _ in {1..60}; do echo "a few words to learn"; done >text.txt
flags=(--text text.txt --preset nanogpt --steps 20 --json)
"$reference" train "${flags[@]}" --out alone >alone.log

interrupt 3 KILL
((status != 0 && $(newest) < 20)) || fail "the job outlived its rank"

interrupt 2 TERM
((status == 143)) || fail "the stopped job ended with $status"
[[ $(grep -o "saved after step [0-9]*" log) == "saved after step $(newest)" ]] ||
  fail "rank 0 alone should have saved as it stopped"

# The second rank works in a folder of its own, as if on a machine with no shared disk.
step=$(newest)
"$mpiexec" -n 1 "$program" "${flags[@]}" --out ranks --resume : \
  -n 1 "$program" "${flags[@]}" --out elsewhere >log 2>&1 || fail "the job did not finish"
[[ $(grep -c "^Resuming after step $step$" log) == 1 ]] || fail "it did not resume, once"
grep -q "^step 20/20  loss" log || fail "the log has no plain lines of progress"
[[ ! -e elsewhere ]] || fail "rank 1 wrote"

paste -d, alone/losses.csv ranks/losses.csv |
  awk -F, 'NR > 1 && ($2 - $4) ^ 2 <= 2e-8 { ++close_ones } END { exit close_ones != 20 }' ||
  fail "the losses differ: $(paste alone/losses.csv ranks/losses.csv)"
fields() { tail -n 1 "$1" | sed -E 's/(_seconds|_loss)":[^,}]*/\1/g'; }
[[ $(fields log) == "$(fields alone.log)" ]] || fail "the JSON differs from language_model's"
"$reference" sample --model ranks --max-tokens 5 >log 2>&1 || fail "language_model cannot load it"

"$mpiexec" -n 1 "$program" "${flags[@]}" --out one : \
  -n 1 "$program" "${flags[@]}" --out two --seed 2 >log 2>&1 && fail "two seeds were accepted"
grep -q "rank 0 has --seed '1' where rank 1 has --seed '2'" log || fail "the seeds were not named"
