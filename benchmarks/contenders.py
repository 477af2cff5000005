"""The programs that compare.py times, each with the environment that is fair to it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"

# Which of PyTorch's builds is the faster depends on the CPU. Without a least version, the solver
# would take the newest Python, for which PyTorch may be old.
CONDA_BUILDS = {
    "openblas": ["pytorch>=2.13[build=cpu_generic*]", "libblas=*=*openblas"],
    "mkl": ["pytorch>=2.13[build=cpu_mkl*]"],
}
CONDA_PACKAGES = ["numpy", "setuptools", "pip"]
# From PyPI, as conda-forge has had a PEFT too old for its transformers.
MODEL_PACKAGES = ["transformers", "peft"]
# Their makers publish these on PyPI. None of them brings a PyTorch of its own.
RUNTIME_PACKAGES = ["onnx", "onnxruntime", "openvino", "nncf", "ctranslate2"]
# Settings that would slow or speed up one side, were the caller's shell to have them.
CLEARED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MALLOC_", "REEL_GEMM", "REEL_VECTOR_TARGET")
# Keeps glibc from handing freed tensors back to the system, which costs PyTorch page faults.
TUNED_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(16 << 30), "MALLOC_MMAP_MAX_": "0"}
# Holds every library on both sides to AVX2.
AVX2 = {
    "REEL_VECTOR_TARGET": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclass(frozen=True)
class Benchmark:
    program: str
    twin: str
    arguments: tuple[str, ...] = ()
    # How far the two sides' losses may lie apart.
    tolerance: float = 0.01
    # For one that trains, the most by which the sides' falls in loss on one batch may differ.
    drop_factor: float | None = None
    modes: tuple[str, ...] = ("eager", "compile")
    # Whether reel runs in bf16, against PyTorch in either precision.
    mixed: bool = False
    # Whether reel also runs with every product on OpenBLAS.
    blas: bool = False
    # Whether reel also runs with AdamW's state in 16 and in 8 bits.
    small_state: bool = False
    # Added to the environment of both sides.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    step_ms: float
    gflops: int
    peak_rss_mb: int
    loss: float
    parameters: int
    precision: str
    blas_kernel: str
    vector_target: str
    # Older builds, which --baseline may name, do not measure it.
    loss_drop: float | None = None


def last_json(
    name: str, command: list[str], settings: dict[str, str], threads: int
) -> dict[str, Any]:
    """Runs a program, and returns the line of JSON that it ends with."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(CLEARED)}
    counts = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "OPENBLAS", "MKL")}
    done = subprocess.run(
        [*command, "--threads", str(threads)],
        env=inherited | counts | settings,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(f"{name} failed with status {done.returncode}:\n{done.stderr}")
    line: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return line


class Contender:
    def __init__(self, name: str, command: list[str], settings: dict[str, str]) -> None:
        self.name, self.command, self.settings = name, command, settings
        self.runs: list[Run] = []

    def run(self, threads: int) -> Run:
        line = last_json(self.name, self.command, self.settings, threads)
        # JSON has no NaN, so reel prints null.
        line = {key: float("nan") if value is None else value for key, value in line.items()}
        self.runs.append(Run(**{key: line[key] for key in Run.__annotations__ if key in line}))
        return self.runs[-1]


def reel_contenders(benchmark: Benchmark, flags: list[str], build: Path = BUILD) -> list[Contender]:
    program = build / "benchmarks" / benchmark.program
    if not program.exists():
        sys.exit(f"{program} is not built; run ./dev bench")
    command = [str(program), *benchmark.arguments, *flags]
    if benchmark.mixed:
        return [Contender("reel, bf16", [*command, "--precision", "bf16"], {})]
    contenders = [Contender("reel", command, {})]
    if benchmark.blas:
        contenders.append(Contender("reel, REEL_GEMM=blas", command, {"REEL_GEMM": "blas"}))
    for bits in ("16", "8") if benchmark.small_state else ():
        contenders.append(Contender(f"reel, {bits}-bit state", [*command, "--adam-bits", bits], {}))
    return contenders


def has_bf16() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def fma_limit() -> Contender:
    return Contender("the FMA limit", [str(BUILD / "benchmarks/fma_limit")], {})


def sleef_preload(prefix: Path) -> dict[str, str]:
    """Without this, torch.compile's code is scalar in conda-forge's builds."""
    sleef = prefix / "lib/libsleef.so"
    return {"LD_PRELOAD": str(sleef)} if sleef.exists() else {}


def torch_contenders(
    benchmark: Benchmark, flags: list[str], prefix: Path, modes: list[str]
) -> list[Contender]:
    """Each mode with malloc tuned for speed, and eager untuned, which may need less memory."""
    command = [str(prefix / "bin/python"), str(HERE / benchmark.twin), *benchmark.arguments, *flags]
    preload = sleef_preload(prefix)
    name = f"PyTorch {prefix.name}"
    contenders = [
        Contender(f"{name}, {mode}", [*command, "--mode", mode], TUNED_MALLOC | preload)
        for mode in benchmark.modes
        if mode in modes
    ]
    if "plain" in modes:
        contenders.append(Contender(f"{name}, plain", command, {}))
    if benchmark.mixed:
        contenders += [
            Contender(f"{c.name}, bf16", [*c.command, "--precision", "bf16"], c.settings)
            for c in contenders
        ]
    return contenders


def create_peers() -> None:
    if not shutil.which("micromamba"):
        sys.exit("--create-peers needs micromamba on the PATH")
    for name, packages in CONDA_BUILDS.items():
        prefix = BUILD / "peers" / name
        if not (prefix / "bin/python").exists():
            create = ["micromamba", "create", "--yes", "--prefix", str(prefix), "-c", "conda-forge"]
            subprocess.run([*create, *packages, *CONDA_PACKAGES], check=True)
        wanted = MODEL_PACKAGES + (RUNTIME_PACKAGES if name == "openblas" else [])
        install = [str(prefix / "bin/python"), "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, *wanted], check=True)


def find_peers(given: list[Path]) -> list[Path]:
    """Those given, or else those in REEL_PEERS, or else those under build/peers."""
    listed = [Path(entry) for entry in os.environ.get("REEL_PEERS", "").split(":") if entry]
    peers = given or listed or sorted((BUILD / "peers").glob("*"))
    if not peers:
        sys.exit("no PyTorch to compare with: pass --peer PREFIX, or --create-peers")
    for prefix in peers:
        if not (prefix / "bin/python").exists():
            sys.exit(f"{prefix} is not a Python environment: it has no bin/python")
    return [prefix.resolve() for prefix in peers]
