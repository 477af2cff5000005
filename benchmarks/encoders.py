"""Times encoders and their tokenizers against the best peer, and prints each ratio's target."""

import argparse
import csv
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from contenders import (
    BUILD,
    HERE,
    RUNTIME_PACKAGES,
    TUNED_MALLOC,
    Benchmark,
    Contender,
    find_peers,
    has_bf16,
    reel_contenders,
    torch_contenders,
)
from race import advantage, finalists, race
from translated_text import translated_messages

WORK = BUILD / "benchmarks/encoders"
SENTENCES, BANKING77 = "multi30k/test2016.en", "banking77/train.csv"


@dataclass(frozen=True)
class Outcome:
    label: str
    ours: float
    theirs: float
    unit: str
    ratio: float
    target: float
    against: str
    # Whether the ratio is a cost, so that its target is a ceiling.
    at_most: bool = False

    def __str__(self) -> str:
        met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        target = f"{'<=' if self.at_most else '>='} {self.target:g}"
        return (f"{self.label:<30}{self.ours:>9.1f}{self.theirs:>10.1f} {self.unit}"
                f"{self.ratio:>7.2f}x  {target:<8}{'met' if met else 'MISSED':<8}{self.against}")


def peers_with(flags: argparse.Namespace, *modules: str) -> list[Path]:
    probe = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
    found = [
        prefix
        for prefix in find_peers(flags.peer)
        if subprocess.run([prefix / "bin/python", "-c", probe, *modules]).returncode == 0
    ]
    if not found:
        sys.exit(f"no peer has {', '.join(modules)}: install them with pip, or use --create-peers")
    return found


def prepared(name: str, peer: Path) -> Path:
    """A folder that encoder_models.py fills, once."""
    folder, unfinished = WORK / name, WORK / f"{name}.part"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        command = [peer / "bin/python", HERE / "encoder_models.py"]
        if subprocess.run([*command, name, unfinished]).returncode != 0:
            sys.exit(f"{peer} could not prepare {name}")
        unfinished.rename(folder)
    return folder


def data_file(flags: argparse.Namespace, name: str) -> Path:
    if not flags.data or not (flags.data / name).is_file():
        sys.exit(f"pass --data, or set REEL_DATA, with a folder that has {name}")
    return flags.data / name


def sentences(flags: argparse.Namespace) -> list[str]:
    return data_file(flags, SENTENCES).read_text("utf-8").splitlines()[: flags.lines]


def written(path: Path, lines: list[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


def step_flags(flags: argparse.Namespace) -> list[str]:
    return [] if flags.steps is None else ["--steps", str(flags.steps)]


def speed_up(label: str, ours: Contender, peers: list[Contender], target: float) -> Outcome:
    ratios = {peer: advantage(ours, peer, lambda run: run.step_ms) for peer in finalists(peers)}
    best = min(ratios, key=ratios.__getitem__)
    our_ms, their_ms = (statistics.median(run.step_ms for run in c.runs) for c in (ours, best))
    return Outcome(label, our_ms, their_ms, "ms", ratios[best], target, best.name)


def embed(
    workload: str, precision: str, target: float, name: str, flags: argparse.Namespace, work: Path
) -> Iterator[Outcome]:
    runtimes = peers_with(flags, *RUNTIME_PACKAGES, "transformers")[0]
    folder = prepared("minilm", runtimes)
    lines = written(work / "lines.txt", sentences(flags)[: 200 if workload == "alone" else None])
    shared = [lines, str(work / "embeddings.safetensors"), workload, "--precision", precision]
    benchmark = Benchmark("embed_sentences", "encoder_peers.py", (str(folder / "model"), *shared),
                          tolerance={"fp32": 1e-4, "bf16": 0.05, "int8": 0.5}[precision])

    def peer(label: str, prefix: Path, *choices: str) -> Contender:
        script = [str(prefix / "bin/python"), str(HERE / benchmark.twin), str(folder)]
        return Contender(label, [*script, *shared, *step_flags(flags), *choices], TUNED_MALLOC)

    peers = [
        peer(f"PyTorch {prefix.name}", prefix, "--engine", "PyTorch")
        for prefix in peers_with(flags, "transformers")
        if precision != "int8"
    ]
    if precision == "int8" and has_bf16():
        in_bf16 = ("--engine", "OpenVINO", "--precision", "bf16")
        peers.append(peer("OpenVINO, bf16", runtimes, *in_bf16))
    # The other two have no bf16 on a CPU.
    engines = ["OpenVINO"] if precision == "bf16" else ["OpenVINO", "ONNX Runtime", "CTranslate2"]
    for engine in engines:
        peers.append(peer(engine, runtimes, "--engine", engine))
        if workload == "batched" and flags.threads > 1:
            streams = ["--engine", engine, "--streams", str(flags.threads)]
            peers.append(peer(f"{engine}, {flags.threads} streams", runtimes, *streams))
    ours = reel_contenders(benchmark, step_flags(flags))
    race(benchmark, ours, peers, flags.rounds, flags.threads)
    yield speed_up(name, ours[0], peers, target)


def banking77(flags: argparse.Namespace) -> list[tuple[int, str]]:
    """Shuffled, with numbers for labels."""
    with data_file(flags, BANKING77).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    labels = sorted({row["category"] for row in rows})
    return [(labels.index(row["category"]), " ".join(row["text"].split())) for row in rows]


def tune(
    workload: str, precisions: list[str], name: str, flags: argparse.Namespace, work: Path
) -> Iterator[Outcome]:
    """reel runs in the last of `precisions`, and transformers in each."""
    prefixes = peers_with(flags, "transformers")
    # For `step`, each text is repeated until it fills its 64 tokens.
    lines = [
        f"{label}\t{' '.join((text.split() * 64)[:64]) if workload == 'step' else text}"
        for label, text in banking77(flags)
    ]
    arguments = (str(prepared("distilbert", prefixes[0])), written(work / "rows.tsv", lines))
    benchmark = Benchmark(
        "tune_classifier", "torch_classifier.py", (*arguments, workload),
        # The sides' dropout differs, but not while they measure the fall in loss.
        tolerance=0.1, drop_factor=1.2 if "bf16" in precisions else 1.02,
        # An epoch's many lengths would each be compiled anew.
        modes=("eager", "compile") if workload == "step" else ("eager",),
    )
    ours = reel_contenders(benchmark, [*step_flags(flags), "--precision", precisions[-1]])
    peers = [
        Contender(f"{c.name}, {precision}", [*c.command, "--precision", precision], c.settings)
        for prefix in prefixes
        for c in torch_contenders(benchmark, step_flags(flags), prefix, flags.modes)
        for precision in precisions
    ]
    if not peers:
        sys.exit(f"{name} has none of the modes {', '.join(flags.modes)}")
    is_long = workload == "epoch" and flags.steps is None
    race(benchmark, ours, peers, 1 if is_long else flags.rounds, flags.threads)
    yield speed_up(name, ours[0], peers, 1.3 if workload == "step" else 2)
    if workload == "epoch":
        peaks = {c: statistics.median(run.peak_rss_mb for run in c.runs) for c in ours + peers}
        leanest = min(peers, key=peaks.__getitem__)
        mine, theirs = peaks[ours[0]], peaks[leanest]
        yield Outcome(f"{name}, memory", mine, theirs, "MB", mine / theirs, 0.5, leanest.name, True)


def tokenize(name: str, flags: argparse.Namespace, work: Path) -> Iterator[Outcome]:
    prefix = peers_with(flags, "transformers")[0]
    messages = translated_messages(flags.lines, random.Random(0))
    # After a first character that Precompiled drops, the offsets of tokenizers are wrong.
    lines = [" ".join(message.splitlines()) for message in messages if message[0].isprintable()]
    text = written(work / "text.txt", lines)
    for file in sorted(prepared("tokenizers", prefix).iterdir()):
        for workload in ("ids", "offsets"):
            benchmark = Benchmark("tokenize", "hf_tokenize.py", (str(file), text, workload), 0)
            ours = reel_contenders(benchmark, step_flags(flags))
            peers = torch_contenders(benchmark, step_flags(flags), prefix, ["eager"])
            peers[0].name = "tokenizers"
            race(benchmark, ours, peers, flags.rounds, threads=1)
            yield speed_up(f"{name}, {file.stem}, {workload}", ours[0], peers, 3)


def growth(name: str, flags: argparse.Namespace, work: Path) -> Iterator[Outcome]:
    """Runs the command `reel embed`. The time for a single line, mostly loading, is taken off."""
    model = prepared("minilm", peers_with(flags, *RUNTIME_PACKAGES, "transformers")[0]) / "model"
    # The weights are packed once, after a few batches, which is not growth.
    lines = sentences(flags) * 2

    def cost(texts: list[str]) -> tuple[float, float]:
        """Milliseconds, and megabytes at the peak."""
        command = [str(BUILD / "cli/reel"), "embed", "--model", str(model), "--threads",
                   str(flags.threads), "--file", written(work / "lines.txt", texts),
                   "--out", str(work / "embeddings.safetensors")]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed")
        return (time.perf_counter() - start) * 1e3, usage.ru_maxrss / 1024

    rounds = [[cost(lines[:1]), cost(lines), cost(lines * 10)] for _ in range(flags.rounds)]
    few, many = (statistics.median(r[size][0] - r[0][0] for r in rounds) for size in (1, 2))
    against = "a tenth of the lines"
    # Each target allows a twentieth for noise.
    yield Outcome(name, many, few, "ms", many / few, 10.5, against, True)
    few, many = (max(r[size][1] for r in rounds) for size in (1, 2))
    yield Outcome(f"{name}, memory", many, few, "MB", many / few, 1.05, against, True)


Rows = dict[str, Callable[[str, argparse.Namespace, Path], Iterator[Outcome]]]
ENCODER_ROWS: Rows = {
    "embed": partial(embed, "batched", "fp32", 1.3),
    "embed_bf16": partial(embed, "batched", "bf16", 1.3),
    "embed_int8": partial(embed, "batched", "int8", 1.3),
    "embed_alone": partial(embed, "alone", "fp32", 1.1),
    "embed_growth": growth,
    "tune_step": partial(tune, "step", ["fp32"]),
    "tune_step_bf16": partial(tune, "step", ["bf16"]),
    "tune_epoch": lambda *given: tune("epoch", ["fp32", "bf16"][: 1 + has_bf16()], *given),
    "tokenize": tokenize,
}


def compare_rows(rows: Rows, names: list[str], flags: argparse.Namespace) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for name in names:
        if name.endswith("_bf16") and not has_bf16():
            print(f"{name} is left out, as this CPU has no bf16")
        elif name != "tokenize" and not flags.data and not flags.names:
            print(f"{name} is left out, as it needs --data")
        else:
            print(name, flush=True)
            with tempfile.TemporaryDirectory() as work:
                outcomes += rows[name](name, flags, Path(work))
    print_outcomes(outcomes)
    return outcomes


def print_outcomes(outcomes: list[Outcome]) -> None:
    print(f"\n{'':<30}{'reel':>9}{'other':>10}{'ratio':>11}  {'target':<16}against")
    print(*outcomes, sep="\n")
