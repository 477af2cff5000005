#!/usr/bin/env python3
"""Times reel and PyTorch in turn, and prints the median ratios against PyTorch at its best.

The first round tries every build and mode of PyTorch. Later rounds keep those that might be the
fastest, and the one that needed the least memory. For a quick look:

    ./dev bench tiny --rounds 1 --peer PREFIX --modes eager
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from contenders import (
    HERE,
    Benchmark,
    Contender,
    Run,
    create_peers,
    find_peers,
    reel_contenders,
    torch_contenders,
)

MODES = ["eager", "compile", "plain"]
# Times drift by up to a third, so a peer that starts this far behind may still be the fastest.
DRIFT = 1.35


def training(*arguments: str, mixed: bool = False) -> Benchmark:
    # The sides draw different tokens and weights, so their losses agree only roughly.
    return Benchmark("train_step", "torch_step.py", arguments, tolerance=0.15, mixed=mixed)


WORKLOADS = json.loads((HERE / "workloads.json").read_text())
BENCHMARKS = {
    **{name: training(name) for name in WORKLOADS},
    **{f"{name}_bf16": training(name, mixed=True) for name in WORKLOADS},
    "small_dropout": training("small", "--attention-dropout", "0.1"),
    "conv_transpose": Benchmark("conv_transpose", "torch_conv_transpose.py"),
    "small_op": Benchmark("small_op", "torch_small_op.py", modes=("eager",)),
}


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(BENCHMARKS)}")
    add("--peer", type=Path, action="append", default=[], metavar="PREFIX",
        help="a Python environment with PyTorch; repeat it, or set REEL_PEERS=PREFIX:PREFIX")
    add("--create-peers", action="store_true",
        help="install conda-forge's OpenBLAS and MKL builds in build/peers, with micromamba")
    add("--modes", nargs="+", choices=MODES, default=MODES,
        help="PyTorch's; plain is eager without the malloc settings that speed it up")
    add("--rounds", type=int, default=5, help="runs of each side (default 5)")
    add("--steps", type=int, help="timed steps in each run")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--json", type=Path, metavar="FILE", help="also write every run to FILE")
    flags = parser.parse_args()
    for name in flags.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; choose from {', '.join(BENCHMARKS)}")
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    return flags


def check(benchmark: Benchmark, contender: Contender, reference: Run) -> None:
    """Stops if the contender's last run did other work than `reference`, or was hobbled."""
    run = contender.runs[-1]
    if run.parameters != reference.parameters:
        sys.exit(f"{contender.name} has {run.parameters} parameters, not {reference.parameters}")
    if not abs(run.loss - reference.loss) <= benchmark.tolerance:
        sys.exit(f"{contender.name} has the loss {run.loss}, and reel's first run {reference.loss}")
    if "compile" in contender.command and run.vector_target == "scalar":
        sys.exit(f"{contender.name} fell back to scalar code, so the comparison would be unfair")


def finalists(peers: list[Contender]) -> list[Contender]:
    fastest = min(peer.runs[0].step_ms for peer in peers)
    leanest = min(peers, key=lambda peer: peer.runs[0].peak_rss_mb)
    return [peer for peer in peers if peer.runs[0].step_ms <= DRIFT * fastest or peer is leanest]


def race(
    benchmark: Benchmark, ours: list[Contender], peers: list[Contender], flags: argparse.Namespace
) -> None:
    for number in range(flags.rounds):
        # Every other round runs backwards, so that a steady drift favours neither side.
        contenders = ours + (finalists(peers) if number > 0 else peers)
        for contender in reversed(contenders) if number % 2 else contenders:
            run = contender.run(flags.threads)
            print(f"  {number + 1}  {contender.name:<33}{run.step_ms:>10.5g} ms"
                  f"{run.peak_rss_mb:>7} MB  loss {run.loss:.4f}"
                  f"  {run.precision}, BLAS {run.blas_kernel}, {run.vector_target}", flush=True)
            check(benchmark, contender, ours[0].runs[0])


def advantage(ours: Contender, peer: Contender, cost: Callable[[Run], float]) -> float:
    """The median, over the rounds, of the peer's cost over ours."""
    return statistics.median(cost(b) / cost(a) for a, b in zip(ours.runs, peer.runs, strict=True))


def summary(name: str, ours: Contender, peers: list[Contender]) -> str:
    speed_ups = {peer: advantage(ours, peer, lambda run: run.step_ms) for peer in peers}
    fastest = min(peers, key=speed_ups.__getitem__)
    memory = 1 / min(advantage(ours, peer, lambda run: run.peak_rss_mb) for peer in peers)
    our_ms, their_ms = (statistics.median(r.step_ms for r in c.runs) for c in (ours, fastest))
    return (f"{name:<16}{ours.name:<22}{our_ms:>10.5g}{their_ms:>12.5g}"
            f"{speed_ups[fastest]:>9.2f}x{memory:>8.2f}  {fastest.name}")


def main() -> None:
    flags = parse_flags()
    if flags.create_peers:
        create_peers()
    prefixes = find_peers(flags.peer)
    steps = [] if flags.steps is None else ["--steps", str(flags.steps)]
    print(f"{flags.threads} threads. The load average, which should be near 0, is "
          f"{os.getloadavg()[0]:.1f}.")

    rows, record = [], {}
    for name in flags.names or BENCHMARKS:
        benchmark = BENCHMARKS[name]
        ours = reel_contenders(benchmark, steps)
        peers = [c for p in prefixes for c in torch_contenders(benchmark, steps, p, flags.modes)]
        if not peers:
            sys.exit(f"{name} has none of the modes {', '.join(flags.modes)}")
        print(name, flush=True)
        race(benchmark, ours, peers, flags)
        rows += [summary(name, contender, finalists(peers)) for contender in ours]
        record[name] = {c.name: [asdict(run) for run in c.runs] for c in ours + peers}
        if flags.json:
            flags.json.write_text(json.dumps(record, indent=1) + "\n")

    print(f"\n{'':<38}{'ms':>10}{'PyTorch ms':>12}{'speed-up':>10}{'memory':>8}  fastest PyTorch")
    print(*rows, sep="\n")
    print("\nMemory is reel's peak over the least peak of any PyTorch.")


if __name__ == "__main__":
    main()
