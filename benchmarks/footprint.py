"""Compares the compile time of tests/consumer with a LibTorch program's, and gives its size."""

import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from contenders import BUILD, HERE

COMPILER = ["c++", "-std=c++20", "-O2"]
CONSUMER = [f"-I{HERE.parent}/include", "-DWITHOUT_TOKENIZER",
            str(HERE.parent / "tests/consumer/main.cpp")]
LIBRARIES = ["-lopenblas", "-lfmt", "-lhwy", "-lpcre2-8", "-lutf8proc", "-lz", "-fopenmp"]
TORCH_PROGRAM = """#include <torch/torch.h>
int main() {
  torch::nn::Linear layer(4, 1);
  layer(torch::randn({2, 4})).sum().backward();
}
"""
TORCH_INCLUDES = "from torch.utils.cpp_extension import include_paths as p; print(*p(), sep='\\n')"


def compile_seconds(arguments: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*COMPILER, "-c", *arguments], cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_footprint(peer: Path, rounds: int) -> None:
    includes = subprocess.check_output([peer / "bin/python", "-c", TORCH_INCLUDES], text=True)
    torch = [*(f"-isystem{path}" for path in includes.splitlines()), "torch.cpp"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "torch.cpp").write_text(TORCH_PROGRAM)
        times = [
            (compile_seconds(CONSUMER, folder), compile_seconds(torch, folder))
            for _ in range(rounds)
        ]
        link = [*COMPILER, "-s", "main.o", str(BUILD / "libreel.a"), *LIBRARIES, "-o", "consumer"]
        subprocess.run(link, cwd=folder, check=True)
        megabytes = (folder / "consumer").stat().st_size / 1e6
    ours, theirs = (statistics.median(side) for side in zip(*times, strict=True))
    share = statistics.median(a / b for a, b in times)
    print(f"\nThe consumer compiles in {ours:.2f} s of CPU time, {share:.3f} of the {theirs:.1f} s "
          f"of five lines of LibTorch.\nStripped, it has {megabytes:.2f} MB. "
          "The targets are 0.1 and 5 MB.")
