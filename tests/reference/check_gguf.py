"""Checks reel's GGUF files and quantized models against a build of llama.cpp.

families: a small random model of each family gives the same ids and perplexity in both.
quality:  the perplexity of SmolLM2 in each type, against llama-quantize's file of that type.
tuned:    a model that reel fine-tunes and converts answers in llama.cpp as it does in reel.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SIZES = {
    "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 6, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 64, "max_position_embeddings": 512,
    "pad_token_id": None, "bos_token_id": None, "eos_token_id": 2,
}  # fmt: skip
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0,
          "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
LONG = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1 + i / 8 for i in range(32)],
        "long_factor": [4.0] * 32, "original_max_position_embeddings": 256}
GEMMA = {"query_pre_attn_scalar": 64, "sliding_window": 16}
# The family, its tokenizer among the test cases, and its settings.
FAMILIES: list[tuple[str, str, dict[str, Any]]] = [
    ("gpt2", "gpt2", {}),
    ("llama", "llama3", {"rope_parameters": LLAMA3}),
    ("llama", "smollm2", {"rope_parameters": LINEAR, "attention_bias": True, "mlp_bias": True}),
    ("mistral", "llama2", {"sliding_window": None}),
    ("qwen2", "qwen", {"rope_parameters": YARN}),
    ("qwen3", "qwen", {}),
    ("gemma2", "llama2", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 4.0}),
    ("gemma3_text", "llama2", GEMMA),
    ("phi3", "llama2", {"rope_parameters": LONG, "original_max_position_embeddings": 256}),
    ("smollm3", "llama3", {}),
]


@dataclass
class Checker:
    flags: argparse.Namespace
    work: Path
    misses: list[str] = field(default_factory=list)

    def run(self, program: object, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (program, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        return done

    def reel(self, *arguments: object) -> dict[str, Any]:
        return json.loads(self.run(self.flags.program, *arguments, "--json").stdout.splitlines()[-1])

    def llama(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return self.run(self.flags.llama_cpp / "bin" / f"llama-{name}", *arguments)

    def convert(self, model: object, dtype: str, *more: object) -> Path:
        out = self.work / f"{dtype}{'-calibrated' if more else ''}.gguf"
        out.unlink(missing_ok=True)
        self.reel("convert", "--model", model, "--type", dtype, "--out", out, *more)
        return out

    def perplexity(self, model: object, context: int = 512, windows: int = 32, *more: str) -> float:
        return self.reel("perplexity", "--model", model, "--text", self.flags.text,
                         "--context", context, "--windows", windows, *more)["perplexity"]

    def report(self, label: str, ours: float, theirs: float, low: float, high: float) -> None:
        is_met = low <= ours / theirs <= high
        print(f"{label:<52}{ours:>10.4f}{theirs:>10.4f}{ours / theirs:>9.4f}  {'met' if is_met else 'MISSED'}", flush=True)
        if not is_met:
            self.misses.append(label)

    def compare_perplexity(self, label: str, file: Path, context: int, windows: int, bound: float) -> None:
        done = self.llama("perplexity", "-m", file, "-f", self.flags.text, "-c", context, "-b", context, "--chunks", windows)
        theirs = float(re.findall(r"PPL = ([\d.]+)", done.stdout + done.stderr)[-1])
        self.report(label, self.perplexity(file, context, windows, "--second-half"), theirs, 1 - bound, 1 + bound)

    def compare_ids(self, label: str, model: object, file: Path) -> None:
        ours = self.run(self.flags.program, "tokenize", "--model", model, "--file", self.flags.text).stdout.split()
        done = self.llama("tokenize", "-m", file, "-f", self.flags.text, "--ids", "--no-escape", "--log-disable")
        theirs = json.loads(done.stdout)
        equal = sum(int(a) == b for a, b in zip(ours, theirs, strict=False))
        self.report(f"{label}: equal ids", equal / 1e3, max(len(ours), len(theirs)) / 1e3, 1, 1)


def write_random_model(folder: Path, family: str, tokenizer_name: str, settings: dict[str, Any]) -> None:
    import tokenizers
    import torch
    import transformers

    document = json.loads((HERE / f"tokenizer_cases/{tokenizer_name}.json").read_text("utf-8"))
    for token in document["added_tokens"]:
        # GGUF cannot hold these.
        token.update(lstrip=False, rstrip=False, single_word=False)
    if tokenizer_name == "smollm2":
        # It lacks many bytes. tokenizers drops those before merging, and llama.cpp afterwards.
        vocab = document["model"]["vocab"]
        for byte in sorted(set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - set(vocab)):
            vocab[byte] = len(vocab)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(document)))
    config = transformers.AutoConfig.for_model(family, **SIZES | settings, vocab_size=len(tokenizer) + 5)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        # Far enough from the usual start for every setting to show.
        is_gain = weight.dim() == 1 and "weight" in name and not family.startswith("gemma")
        torch.nn.init.normal_(weight, mean=float(is_gain), std=0.07)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def check_families(checker: Checker) -> None:
    for number, (family, tokenizer, settings) in enumerate(FAMILIES):
        folder = checker.work / str(number)
        write_random_model(folder, family, tokenizer, settings)
        file = checker.convert(folder, "f32")
        checker.compare_ids(f"{family}, {tokenizer}", folder, file)
        checker.report(f"{family}: GGUF and folder", checker.perplexity(file, 128, 2), checker.perplexity(folder, 128, 2), 0.9999, 1.0001)
        checker.compare_perplexity(f"{family}: reel and llama.cpp, f32", file, 128, 2, 0.002)
        checker.compare_perplexity(f"{family}: reel and llama.cpp, q4_k", checker.convert(folder, "q4_k"), 128, 2, 0.01)


def check_quality(checker: Checker) -> None:
    for model in checker.flags.models:
        print(model, flush=True)
        exact = checker.perplexity(model)
        checker.report("q8_0 and f32", checker.perplexity(checker.convert(model, "q8_0")), exact, 0, 1.005)
        source, theirs = checker.convert(model, "bf16"), checker.work / "theirs.gguf"
        for dtype, name in [("q4_k", "Q4_K_M"), ("q4_1", "Q4_1"), ("q4_0", "Q4_0")]:
            checker.llama("quantize", source, theirs, name)
            plain = checker.perplexity(theirs)
            checker.report(f"{dtype} and llama-quantize's", checker.perplexity(checker.convert(model, dtype)), plain, 0, 1.005)
            checker.compare_perplexity(f"its {name}: reel and llama.cpp", theirs, 512, checker.flags.shared_windows, 0.01)
        if checker.flags.calibrate:
            calibrated = checker.perplexity(checker.convert(model, "q4_0", "--calibrate", checker.flags.calibrate))
            checker.report("the loss of calibrated q4_0 and of plain", calibrated - exact, plain - exact, -9, 2 / 3)


def check_tuned(checker: Checker) -> None:
    facts = {f"What is parcel {n}'s colour?": colour for n, colour in enumerate(["teal", "mauve", "ochre", "plum"])}
    data = checker.work / "facts.jsonl"
    data.write_text("".join(json.dumps({"prompt": q, "completion": f" It is {a}, of course."}) + "\n" for q, a in facts.items()))
    base = checker.convert(checker.flags.models[0], "q4_0")
    checker.reel("finetune", "--lora", "--model", base, "--data", data, "--out", checker.work / "adapter",
                 "--steps", 60, "--batch", 4, "--learning-rate", 2e-3)
    file = checker.convert(checker.work / "adapter", "q8_0")
    alike = 0
    for question, colour in facts.items():
        ours = checker.reel("generate", "--model", file, "--prompt", question, "--greedy", "--max-tokens", 12)["text"]
        theirs = checker.llama("completion", "-m", file, "-p", question, "-n", 12, "--temp", 0, "-no-cnv", "--no-display-prompt").stdout
        print(f"  {ours!r} and {theirs!r}")
        alike += colour in ours and ours.strip() == theirs.replace("[end of text]", "").strip()
    checker.report("learnt answers that are alike", alike, len(facts), 1, 1)


CHECKS: dict[str, Callable[[Checker], None]] = {"families": check_families, "quality": check_quality, "tuned": check_tuned}


def main() -> None:
    parser = argparse.ArgumentParser("./dev check-gguf", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_cpp", type=Path, help="llama.cpp's build folder")
    parser.add_argument("text", type=Path, help="WikiText-2's wiki.test.raw")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--models", nargs="+", default=[f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")])
    parser.add_argument("--calibrate", type=Path, metavar="FILE", help="other text, for convert --calibrate")
    parser.add_argument("--shared-windows", type=int, default=32, help="the windows that llama-perplexity scores")
    parser.add_argument("--program", default="build/cli/reel")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        # 32 windows lie within this much, and both programs tokenize all that they are given.
        start = Path(work, "text.txt")
        start.write_text(flags.text.read_text("utf-8")[:100_000].rstrip(), "utf-8")
        flags.text = start
        checker = Checker(flags, Path(work))
        for name in flags.checks:
            CHECKS[name](checker)
    if checker.misses:
        sys.exit(f"Missed: {'; '.join(checker.misses)}")


if __name__ == "__main__":
    main()
