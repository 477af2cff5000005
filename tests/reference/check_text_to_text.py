"""Compares real T5 and BART models with transformers: greedy and beam tokens, the loss, and an adapter in PEFT."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import peft
import transformers

COMMAND = Path(__file__).resolve().parents[2] / "build/cli/reel"
PASSAGE = (
    "The ferry left the harbour at dawn, with twelve passengers and a load of timber. By noon the wind had turned, and the "
    "captain decided to shelter behind the northern island. There they waited for two days, mending nets and playing cards, "
    "until the sea was calm enough to go on. The company has promised to refund all tickets, and says that a larger boat "
    "will serve the route from next spring."
)
PAIRS = [("translate English to German: The house is wonderful.", "Das Haus ist wunderbar."),
         ("translate English to French: Two dogs are playing in the snow near a café.", "Deux chiens jouent dans la neige."),
         (f"summarize: {PASSAGE}", "A ferry was delayed for two days.")]


def reel(*arguments: object, flag: str | None = "--json") -> list[dict[str, Any]]:
    done = subprocess.run([COMMAND, *map(str, arguments), *filter(None, [flag])], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def their_loss(model: Any, tokenizer: Any) -> float:
    inputs = tokenizer([source for source, _ in PAIRS], text_target=[target for _, target in PAIRS], padding=True, return_tensors="pt")
    inputs["labels"][inputs["labels"] == tokenizer.pad_token_id] = -100
    return model.eval()(**inputs).loss.item()


def check_text_to_text(name: Path, data: Path | None, work: Path) -> dict[str, bool]:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    lines, rows = work / "sources.txt", work / "rows.jsonl"
    lines.write_text("".join(source + "\n" for source, _ in PAIRS), "utf-8")
    rows.write_text("".join(json.dumps({"source": source, "target": target}) + "\n" for source, target in PAIRS))
    results = {}
    for beams, way in [(1, ["--greedy"]), (4, ["--beams", "4"])]:
        ours = reel("generate", "--model", name, "--file", lines, "--max-tokens", 70, *way)
        theirs = [model.generate(**tokenizer(source, return_tensors="pt"), num_beams=beams, max_new_tokens=70)[0, 1:].tolist()
                  for source, _ in PAIRS]
        results[f"tokens, {beams} beams"] = [o["ids"] for o in ours] == [[t for t in ids if t != tokenizer.eos_token_id] for ids in theirs]
        print(f"  {ours[-1]['text']}")

    def compare_loss(label: str, folder: object, other: Any) -> None:
        gap = abs(reel("perplexity", "--model", folder, "--text", rows)[0]["loss"] - their_loss(other, tokenizer))
        results[f"{label} (a gap of {gap:.1e})"] = gap < 1e-4

    compare_loss("loss", name, model)
    reel("finetune", "--lora", "--model", name, "--data", rows, "--steps", 3, "--out", work / "adapter")
    compare_loss("an adapter's loss", work / "adapter", peft.PeftModel.from_pretrained(model, work / "adapter"))
    reel("merge", "--model", work / "adapter", "--out", work / "merged")
    compare_loss("an export's loss", work / "merged", transformers.AutoModelForSeq2SeqLM.from_pretrained(work / "merged"))
    return results
