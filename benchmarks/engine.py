"""The decoding engine's targets on SmolLM2-135M: against itself, and against llama.cpp's server."""

import argparse
import http.client
import json
import random
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from contenders import BUILD
from encoders import Outcome
from llama_cpp import Speed, alternate, gguf_file, llama_program, speed_outcome

# What generation took for the mixed batch when it padded every prompt to the longest.
PADDED_MB = 328
SLOTS = 16
PERSON = {
    "name": {"type": "string"},
    "born": {"type": "integer", "minimum": 1000, "maximum": 2100},
    "field": {"enum": ["physics", "biology", "chemistry"]},
    "known_for": {"type": "string", "maxLength": 60},
}
SCHEMA = {
    "type": "array",
    "minItems": 8,
    "items": {"type": "object", "properties": PERSON, "required": list(PERSON)},
}
EDIT = (
    "Repeat this passage word for word, but correct its spelling:\n\nThe ferry left the harbour "
    "at dawn, with twelve passengers and a load of timber. By noon the wind had turned, and the "
    "captain desided to shelter behind the northern island. There they waited for two days, "
    "mending nets and playing cards, untill the sea was calm enough to go on. Nobody complained, "
    "because the cook had brought plenty of bread and cheese, and the old engineer knew more "
    "stories than anyone could remember."
)


def mixed_requests() -> list[dict[str, Any]]:
    """Prompts of 8 to 256 tokens and replies of 16 to 128, both even on a log scale."""
    draw = random.Random(1)
    return [
        {
            "prompt": [draw.randrange(100, 40_000) for _ in range(int(8 * 32 ** draw.random()))],
            "n_predict": int(16 * 8 ** draw.random()),
        }
        for _ in range(64)
    ]


def in_reel(file: Path, flags: argparse.Namespace, work: str) -> dict[str, Any]:
    order = {
        "model": str(file),
        "threads": flags.threads,
        "rounds": flags.rounds,
        "work": work,
        "schema": SCHEMA,
        "edit": EDIT,
        "requests": mixed_requests(),
    }
    done = subprocess.run(
        [BUILD / "benchmarks/engine"],
        input=json.dumps(order),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def ask(port: int, request: dict[str, Any]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(
        "POST",
        "/completion",
        json.dumps(request | {"temperature": 0, "top_k": 1, "ignore_eos": True}),
    )
    if json.load(connection.getresponse()).get("tokens_predicted") != request["n_predict"]:
        raise ConnectionError("llama-server did not answer in full")


def served_by_llama_cpp(file: Path, flags: argparse.Namespace, flash: str) -> Speed:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        llama_program(flags, "llama-server"),
        "-m",
        file,
        "-t",
        flags.threads,
        "-fa",
        flash,
        "-np",
        SLOTS,
        "-c",
        SLOTS * 512,
        "--cache-ram",
        0,
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for attempt in range(100, -1, -1):
                try:
                    ask(port, {"prompt": [1], "n_predict": 2})
                    break
                except ConnectionError:
                    if attempt == 0:
                        raise
                    time.sleep(0.2)
            requests, start = mixed_requests(), time.perf_counter()
            with ThreadPoolExecutor(len(requests)) as clients:
                list(clients.map(partial(ask, port), requests))
            return Speed(sum(r["n_predict"] for r in requests) / (time.perf_counter() - start), 0)
        finally:
            server.terminate()


def against(
    label: str, times: dict[str, Any], ours: str, other: str, target: float, is_cost: bool = False
) -> Outcome:
    """The ratio is of the times if it is a cost, and else of the speeds."""
    ratio = statistics.median(a / b for a, b in zip(times[ours], times[other], strict=True))
    our_ms, other_ms = (1000 * statistics.median(times[name]) for name in (ours, other))
    return Outcome(
        label, our_ms, other_ms, "ms", ratio if is_cost else 1 / ratio, target, other, is_cost
    )


def engine(dtype: str, flags: argparse.Namespace) -> Iterator[Outcome]:
    file = gguf_file("135M", dtype)
    run = partial(in_reel, file, flags)
    mixed = run("mixed")
    yield against(f"{dtype}, long with short", mixed, "together", "apart", 1.1, True)
    yield Outcome(
        f"{dtype}, its memory",
        mixed["memory_mb"],
        PADDED_MB,
        "MB",
        mixed["memory_mb"] / PADDED_MB,
        0.2,
        "padded",
        True,
    )
    turn = run("turns")
    yield Outcome(
        f"{dtype}, fourth turn",
        turn["read"],
        turn["new"],
        "",
        turn["read"] / turn["new"],
        1,
        f"its new tokens, of {turn['all']}",
        True,
    )
    sampled = run("sampled")
    for name in sorted(sampled.keys() - {"greedy"}):
        yield against(f"{dtype}, {name}", sampled, name, "greedy", 0.95)
    yield against(f"{dtype}, JSON by a schema", run("schema"), "schema", "free", 0.9)
    yield against(f"{dtype}, editing", run("speculation"), "speculation", "plain", 1.5)
    if dtype == "f32":
        times = run("reproducible")
        for count in (1, 16):
            cost = against("", times, f"{count} on", f"{count} off", 1, True).ratio
            print(f"  reproducible, {count} at once: {cost:.3f} times as long", flush=True)
    if flags.llama_cpp:
        tokens = sum(request["n_predict"] for request in mixed_requests())
        settings: dict[str, Callable[[], Speed]] = {
            f"-fa {flash}": partial(served_by_llama_cpp, file, flags, flash)
            for flash in ("on", "off")
        }
        mine, other, best = alternate(
            lambda: Speed(tokens / run("requests")["seconds"], 0), settings, flags.rounds
        )
        yield speed_outcome(f"{dtype}, 64 requests", mine, other, 1.5, f"llama-server {best}")


ENGINE_ROWS: dict[str, Callable[[argparse.Namespace], Iterator[Outcome]]] = {
    f"engine_{dtype}": partial(engine, dtype) for dtype in ("f32", "q8_0")
}
