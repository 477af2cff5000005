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
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import chart
from contenders import (
    AVX2,
    BUILD,
    HERE,
    Benchmark,
    Contender,
    create_peers,
    find_peers,
    reel_contenders,
    torch_contenders,
)
from encoders import BANKING77, ENCODER_ROWS, SENTENCES, compare_rows, print_outcomes
from engine import ENGINE_ROWS
from families import FAMILY_ROWS
from footprint import compare_footprint
from llama_cpp import LLAMA_ROWS
from quality import compare_quality
from race import advantage, finalists, race
from ranks import compare_ranks
from single_ops import compare_single_ops
from targets import Row, print_targets

MODES = ["eager", "compile", "plain"]


def training(*arguments: str) -> Benchmark:
    # The sides have the same weights and tokens.
    return Benchmark("train_step", "torch_step.py", arguments, tolerance=0.002, drop_factor=1.02)


def roughly(benchmark: Benchmark) -> Benchmark:
    """For sides that differ in their weights, tokens, dropout or rounding."""
    return replace(benchmark, tolerance=0.15, drop_factor=2)


WORKLOADS = json.loads((HERE / "workloads.json").read_text())
BENCHMARKS = {
    **{name: replace(training(name), blas=True, small_state=name == "gpt2") for name in WORKLOADS},
    **{f"{name}_bf16": roughly(replace(training(name), mixed=True)) for name in WORKLOADS},
    **{f"{name}_avx2": replace(training(name), settings=AVX2) for name in WORKLOADS},
    "small_dropout": roughly(training("small", "--attention-dropout", "0.1")),
    "translation": roughly(Benchmark("translation_step", "torch_translation.py")),
    "beam_search": Benchmark("beam_search", "torch_beam_search.py", modes=("eager",)),
    **{
        f"decode_{name}": Benchmark("decode", "torch_decode.py", (name,), modes=("eager",))
        for name in ("gpt2", "gpt2_bf16", "smollm2", "smollm2_bf16")
    },
    **{
        f"lora_{name}": roughly(Benchmark("lora_step", "torch_lora.py", (name,)))
        for name in ("gpt2", "smollm2")
    },
    "lora_smollm2_bf16": roughly(Benchmark("lora_step", "torch_lora.py", ("smollm2",), mixed=True)),
    "conv_transpose": Benchmark("conv_transpose", "torch_conv_transpose.py"),
    "small_op": Benchmark("small_op", "torch_small_op.py", modes=("eager",)),
}
# `scaling` and `ranks` compare reel with itself.
NAMES = [*BENCHMARKS, *ENCODER_ROWS, *FAMILY_ROWS, *LLAMA_ROWS, *ENGINE_ROWS,
         "quality", "footprint", "scaling", "ranks"]
NAMES += ["ops"]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME",
        help="by default all, or with --llama-cpp and no --peer those that use it: "
        + ", ".join(NAMES))
    add("--peer", type=Path, action="append", default=[], metavar="PREFIX",
        help="a Python environment with PyTorch; repeat it, or set REEL_PEERS=PREFIX:PREFIX")
    add("--create-peers", action="store_true",
        help="install conda-forge's OpenBLAS and MKL builds in build/peers, with micromamba, and "
        "transformers, PEFT, ONNX Runtime, OpenVINO and CTranslate2 with pip")
    add("--llama-cpp", type=Path, default=os.environ.get("REEL_LLAMA_CPP"), metavar="BUILD",
        help="llama.cpp's build folder, made with -DGGML_NATIVE=ON; or set REEL_LLAMA_CPP")
    add("--baseline", type=Path, metavar="BUILD",
        help="compare with another commit's build folder instead of PyTorch")
    add("--modes", nargs="+", choices=MODES, default=MODES,
        help="PyTorch's; plain is eager without the malloc settings that speed it up")
    add("--rounds", type=int, default=5, help="runs of each side (default 5)")
    add("--steps", type=int, help="timed steps in each run")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--text", type=Path, metavar="FILE", help="Tiny Shakespeare, which quality needs")
    add("--data", type=Path, default=os.environ.get("REEL_DATA"), metavar="FOLDER",
        help=f"with {SENTENCES} and {BANKING77}, for embed*, tune* and t5*; or set REEL_DATA")
    add("--lines", type=int, default=1000,
        help="sentences to embed, and lines of each language to tokenize (default 1000)")
    add("--json", type=Path, metavar="FILE", help="also write every run to FILE")
    add("--chart", type=Path, metavar="FILE", help="also draw the headline speed-ups as SVG")
    flags = parser.parse_args()
    for name in flags.names:
        if name not in NAMES:
            parser.error(f"no benchmark is named {name}; choose from {', '.join(NAMES)}")
    if "quality" in flags.names and not flags.text:
        parser.error("quality needs --text")
    if not flags.llama_cpp and (needy := [name for name in flags.names if name in LLAMA_ROWS]):
        parser.error(f"{needy[0]} needs --llama-cpp")
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    return flags


def summary(name: str, ours: Contender, peers: list[Contender], limit: float) -> Row:
    speed_ups = {peer: advantage(ours, peer, lambda run: run.step_ms) for peer in peers}
    fastest = min(peers, key=speed_ups.__getitem__)
    memory = 1 / min(advantage(ours, peer, lambda run: run.peak_rss_mb) for peer in peers)
    our_ms, their_ms = (statistics.median(r.step_ms for r in c.runs) for c in (ours, fastest))
    share = statistics.median(run.gflops for run in ours.runs) / limit
    label = name + ours.name.removeprefix("reel")
    return Row(label, our_ms, their_ms, speed_ups[fastest], memory, share, fastest.name,
               ours.runs[0].precision)


def compare(names: list[str], flags: argparse.Namespace) -> list[Row]:
    prefixes = find_peers(flags.peer)
    steps = [] if flags.steps is None else ["--steps", str(flags.steps)]
    rows, record, limit = [], {}, 0.0
    for name in names:
        benchmark = BENCHMARKS[name]
        ours = reel_contenders(benchmark, steps)
        peers = [c for p in prefixes for c in torch_contenders(benchmark, steps, p, flags.modes)]
        if not peers:
            sys.exit(f"{name} has none of the modes {', '.join(flags.modes)}")
        print(name, flush=True)
        limit = max(limit, race(benchmark, ours, peers, flags.rounds, flags.threads))
        rows += [(name, contender, finalists(peers)) for contender in ours]
        record[name] = {c.name: [asdict(run) for run in c.runs] for c in ours + peers}
        if flags.json:
            flags.json.write_text(json.dumps(record, indent=1) + "\n")

    print(f"\n{'':<32}{'ms':>10}{'PyTorch ms':>12}{'speed-up':>10}{'memory':>8}{'limit':>7}"
          "  fastest PyTorch")
    summaries = [summary(*row, limit) for row in rows]
    print(*summaries, sep="\n")
    print("\nMemory is reel's peak over the least peak of any PyTorch. Limit is reel's share of "
          f"the CPU's f32 FMA limit, {limit:.0f} GFLOP/s.")
    print_targets(summaries)
    return summaries


def compare_builds(names: list[str], flags: argparse.Namespace) -> None:
    steps = [] if flags.steps is None else ["--steps", str(flags.steps)]
    rows = []
    for name in names:
        benchmark = BENCHMARKS[name]
        if benchmark.drop_factor:
            # Another commit may start from other weights and tokens.
            benchmark = replace(benchmark, tolerance=0.5)
        ours = reel_contenders(benchmark, steps)[0]
        older = reel_contenders(benchmark, steps, flags.baseline)[0]
        older.name = "baseline"
        print(name, flush=True)
        limit = race(benchmark, [ours], [older], flags.rounds, flags.threads)
        rows.append(summary(name, ours, [older], limit))
    print(f"\n{'':<32}{'ms':>10}{'baseline ms':>12}{'speed-up':>10}{'memory':>8}{'limit':>7}")
    print(*rows, sep="\n")


def main() -> None:
    flags = parse_flags()
    if flags.create_peers:
        create_peers()
    print(f"{flags.threads} threads. The load average, which should be near 0, is "
          f"{os.getloadavg()[0]:.1f}.", flush=True)
    only_llama_cpp = flags.llama_cpp and not flags.peer
    names = flags.names or ([*LLAMA_ROWS, *ENGINE_ROWS] if only_llama_cpp else NAMES)
    if flags.baseline:
        compare_builds([name for name in names if name in BENCHMARKS], flags)
        return
    speed_ups: dict[str, float] = {}
    if against_pytorch := [name for name in names if name in BENCHMARKS]:
        speed_ups |= {row.label: row.speed_up for row in compare(against_pytorch, flags)}
    if on_models := [name for name in names if name in ENCODER_ROWS | FAMILY_ROWS]:
        outcomes = compare_rows(ENCODER_ROWS | FAMILY_ROWS, on_models, flags)
        speed_ups |= {outcome.label: outcome.ratio for outcome in outcomes}
    if flags.llama_cpp and (rows := [LLAMA_ROWS[name] for name in names if name in LLAMA_ROWS]):
        outcomes = [outcome for row in rows for outcome in row(flags)]
        print_outcomes(outcomes)
        speed_ups |= {outcome.label: outcome.ratio for outcome in outcomes}
    if flags.chart:
        flags.chart.write_text(chart.draw(speed_ups))
    if rows := [ENGINE_ROWS[name] for name in names if name in ENGINE_ROWS]:
        print_outcomes([outcome for row in rows for outcome in row(flags)])
    if "quality" in names and flags.text:
        peers = find_peers(flags.peer)
        compare_quality(flags.text, peers, flags.modes, flags.rounds, flags.threads)
    if "ops" in names:
        compare_single_ops(find_peers(flags.peer), flags.rounds, flags.threads, flags.steps)
    if "footprint" in names:
        compare_footprint(find_peers(flags.peer)[0], flags.rounds)
    if "scaling" in names:
        sys.stdout.flush()
        subprocess.run([BUILD / "benchmarks/scaling", "--threads", str(flags.threads)], check=True)
    if "ranks" in names:
        compare_ranks(flags.rounds, flags.steps)


if __name__ == "__main__":
    main()
