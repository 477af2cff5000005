"""Runs contenders in turn, and checks that they did the same work."""

import statistics
import sys
from collections.abc import Callable

from contenders import Benchmark, Contender, Run, fma_limit

# Times drift by up to a third, so a peer that starts this far behind may still be the fastest.
DRIFT = 1.35


def check(benchmark: Benchmark, contender: Contender, reference: Run) -> None:
    """Stops if the contender's last run did other work than `reference`, or was hobbled."""
    run = contender.runs[-1]
    if run.parameters != reference.parameters:
        sys.exit(f"{contender.name} has {run.parameters} parameters, not {reference.parameters}")
    if not abs(run.loss - reference.loss) <= benchmark.tolerance:
        sys.exit(f"{contender.name} has the loss {run.loss}, and reel's first run {reference.loss}")
    factor = benchmark.drop_factor
    if factor and run.loss_drop is not None and reference.loss_drop is not None:
        low, high = reference.loss_drop / factor, reference.loss_drop * factor
        if not 0 < low <= run.loss_drop <= high:
            sys.exit(f"on a repeated batch, {contender.name} lowers the loss by {run.loss_drop}, "
                     f"and reel's first run by {reference.loss_drop}")
    if "compile" in contender.command and run.vector_target == "scalar":
        sys.exit(f"{contender.name} fell back to scalar code, so the comparison would be unfair")


def finalists(peers: list[Contender]) -> list[Contender]:
    fastest = min(peer.runs[0].step_ms for peer in peers)
    leanest = min(peers, key=lambda peer: peer.runs[0].peak_rss_mb)
    return [peer for peer in peers if peer.runs[0].step_ms <= DRIFT * fastest or peer is leanest]


def race(
    benchmark: Benchmark, ours: list[Contender], peers: list[Contender], rounds: int, threads: int
) -> float:
    """Returns the FMA limit in GFLOP/s: the most that it was in any round."""
    limit = fma_limit()
    for contender in ours + peers:
        contender.settings = contender.settings | benchmark.settings
    for number in range(rounds):
        limit.run(threads)
        # Every other round runs backwards, so that a steady drift favours neither side.
        contenders = ours + (finalists(peers) if number > 0 else peers)
        for contender in reversed(contenders) if number % 2 else contenders:
            run = contender.run(threads)
            print(f"  {number + 1}  {contender.name:<33}{run.step_ms:>10.5g} ms"
                  f"{run.peak_rss_mb:>7} MB  loss {run.loss:.4f}"
                  f"  {run.precision}, BLAS {run.blas_kernel}, {run.vector_target}", flush=True)
            check(benchmark, contender, ours[0].runs[0])
    return max(run.gflops for run in limit.runs)


def advantage(ours: Contender, peer: Contender, cost: Callable[[Run], float]) -> float:
    """The median, over the rounds, of the peer's cost over ours."""
    return statistics.median(cost(b) / cost(a) for a, b in zip(ours.runs, peer.runs, strict=True))
