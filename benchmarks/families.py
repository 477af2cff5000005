"""The rows for T5, Whisper and ViT, whose workloads family_peers.py describes."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from contenders import Benchmark, reel_contenders, torch_contenders
from encoders import Outcome, Rows, peers_with, prepared, sentences, speed_up, step_flags, written
from race import race


def job(
    workload: str, precision: str, name: str, flags: argparse.Namespace, work: Path
) -> Iterator[Outcome]:
    runtimes = peers_with(flags, "ctranslate2", "transformers")[0]
    model = prepared(workload.removesuffix("_step"), runtimes) / "model"
    lines = written(work / "lines.txt", sentences(flags)[:128] if workload == "t5" else [])
    decodes = workload in ("t5", "whisper")
    benchmark = Benchmark(
        "family_jobs", "family_peers.py", (str(model), lines, workload, "--precision", precision),
        # CTranslate2 bans the end token before the softmax, which raises its scores by about 0.17.
        tolerance=0.25 if decodes else 0.002 if precision == "fp32" else 0.1,
        modes=("eager",) if decodes else ("eager", "compile"),
    )
    if decodes:
        peers = torch_contenders(benchmark, step_flags(flags), runtimes, ["eager"])
        peers[0].name = "CTranslate2"
    else:
        peers = [c for prefix in peers_with(flags, "transformers")
                 for c in torch_contenders(benchmark, step_flags(flags), prefix, flags.modes)]
    ours = reel_contenders(benchmark, step_flags(flags))
    race(benchmark, ours, peers, flags.rounds, flags.threads)
    yield speed_up(name, ours[0], peers, 1.3)


FAMILY_ROWS: Rows = {
    workload + suffix: partial(job, workload, precision)
    for workload, narrow in [("t5", "int8"), ("whisper", "int8"), ("vit", "bf16"),
                             ("t5_step", "bf16"), ("vit_step", "bf16")]
    for suffix, precision in [("", "fp32"), (f"_{narrow}", narrow)]
}
