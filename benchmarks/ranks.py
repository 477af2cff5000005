"""Times two ranks of one thread against one process of one thread, on the workload `small`."""

import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from contenders import BUILD

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
TRANSPORTS = {"shared memory": "self,vader", "loopback TCP": "self,tcp"}
ONE = "one process, without MPI"


def step_times(command: list[str]) -> list[float]:
    """The milliseconds of each line of JSON that the command prints."""
    done = subprocess.run(command, env=os.environ | OPEN_MPI, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed with status {done.returncode}:\n{done.stderr}")
    return [json.loads(line)["step_ms"] for line in done.stdout.splitlines()]


def measure(flags: list[str]) -> dict[str, tuple[float, int]]:
    """For each way to run, the milliseconds of a step and the batches that it takes in."""
    alone = [str(BUILD / "benchmarks/train_step"), "small", *flags]
    rows = {ONE: (step_times(alone)[0], 1)}
    # What the cores lose by sharing caches and memory, no communication can win back.
    with ThreadPoolExecutor() as pool:
        [slower] = max(pool.map(step_times, [alone, alone]))
    rows["two processes that never communicate"] = (slower, 2)
    for name, components in TRANSPORTS.items():
        launcher = ["mpirun", "-n", "2", "--bind-to", "hwthread", "--mca", "btl", components]
        each, split = step_times([*launcher, str(BUILD / "benchmarks/parallel_step"), *flags])
        rows[f"two ranks, {name}, a batch each"] = (each, 2)
        rows[f"two ranks, {name}, one batch split"] = (split, 1)
    return rows


def compare_ranks(rounds: int, steps: int | None) -> None:
    flags = ["--threads", "1", *([] if steps is None else ["--steps", str(steps)])]
    measured = []
    for number in range(rounds):
        measured.append(measure(flags))
        print(f"  {number + 1}", *(f"{ms:8.1f}" for ms, _ in measured[-1].values()), flush=True)
    print(f"\n{'small, one thread each':<48}{'ms':>8}{'tokens/s over one':>20}")
    for name, (_, batches) in measured[0].items():
        ms = statistics.median(rows[name][0] for rows in measured)
        ratio = statistics.median(batches * rows[ONE][0] / rows[name][0] for rows in measured)
        print(f"{name:<48}{ms:>8.1f}{ratio:>19.2f}x")
