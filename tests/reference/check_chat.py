"""Checks `reel chat` on a real model against transformers, PEFT and jsonschema.

chats:     greedy chats of several turns, and a beam search, equal transformers' token for token.
schemas:   sampled replies to 20 schemas all pass jsonschema.
tuned:     a chat fine-tune has the same loss in PEFT.
templates: those in --templates give the texts in its expected.json, byte for byte.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

CHATS = [
    ["Name a river in Africa.", "Where does it start?", "How long is it?", "Say that again, in French."],
    ["Grüße! What is 12 + 30?", "Write a Python function for it.", "Thanks 🙂"],
    ["Give me three tips for sleep.", "Shorten the second.", "Why does that help?"],
]
TEXT = {"type": "string", "maxLength": 30}


def record(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def several(items: object, least: int, most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


SCHEMAS: list[dict[str, Any]] = [
    record(name=TEXT, age={"type": "integer", "minimum": 0, "maximum": 120}),
    record(name={"type": "string"}, alive={"type": "boolean"}),
    several(TEXT, 2, 4),
    several({"type": "integer", "exclusiveMinimum": -5, "maximum": 17}, 3, 3),
    {"type": "number", "minimum": 0.25, "exclusiveMaximum": 0.75},
    {"type": "integer"},
    {"type": "string", "minLength": 12, "maxLength": 14},
    {"enum": ["rot", "grün", "青", 3, None, {"a": [1]}]},
    {"anyOf": [record(error=TEXT), record(value={"type": "number"})]},
    {"$defs": {"point": record(x={"type": "number"}, y={"type": "number"})}} | several({"$ref": "#/$defs/point"}, 1, 2),
    # Given a schema that refers to itself, this model nests for ever and is cut off.
    {"$defs": {"last": record(value={"type": "integer"})}} | record(value={"type": "integer"}, next={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/last"}]}),
    {"type": "object", "properties": {"a": TEXT, "b": {"type": "null"}, "c": TEXT}, "required": ["b"]},
    record(city=TEXT, place=record(country=TEXT, coast={"type": "boolean"})),
    {"type": "array", "prefixItems": [TEXT, {"type": "integer"}], "items": False, "minItems": 2},
    record(kind={"const": "cat"}, tags=several({"enum": ["old", "older", "young"]}, 0, 3)),
    record(note={"type": ["string", "null"], "maxLength": 20}),
    record(**{'a "key"\n': {"type": "boolean"}, "ключ": TEXT}),
    several(several({"type": "boolean"}, 1, 2), 2, 2),
    several(record(title=TEXT, year={"type": "integer", "minimum": 1900, "maximum": 2026}), 1, 2),
    {"definitions": {"unit": {"enum": ["C", "F"]}}} | record(unit={"$ref": "#/definitions/unit"}, degrees={"type": "number", "minimum": -40, "maximum": 50.5}),
]


def reel(flags: argparse.Namespace, *arguments: object, typed: str = "", check: bool = True) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run([flags.program, *map(str, arguments)], input=typed.encode(), capture_output=True)
    if check and done.returncode != 0:
        sys.exit(done.stderr.decode())
    return done


def replies(done: subprocess.CompletedProcess[bytes]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b'{"') and b'"ending":' in line]


def load(flags: argparse.Namespace) -> tuple[Any, Any]:
    import torch
    import transformers

    return (transformers.AutoModelForCausalLM.from_pretrained(flags.model, dtype=torch.float32),
            transformers.AutoTokenizer.from_pretrained(flags.model))


def check_chats(flags: argparse.Namespace, _work: Path) -> tuple[int, int]:
    model, tokenizer = load(flags)
    equal = []
    for turns, beams in [*((turns, 1) for turns in CHATS), (CHATS[0][:2], 3)]:
        way = ["--greedy"] if beams == 1 else ["--beams", beams]
        ours = replies(reel(flags, "chat", "--model", flags.model, *way, "--max-tokens", 60, "--ids", "--json", typed="\n".join(turns)))
        messages = []
        for turn, reply in zip(turns, ours, strict=True):
            messages.append({"role": "user", "content": turn})
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
            output = model.generate(**inputs, max_new_tokens=60, do_sample=False, num_beams=beams)
            ids = [token for token in output[0, inputs["input_ids"].shape[1]:].tolist() if token != tokenizer.eos_token_id]
            messages.append({"role": "assistant", "content": tokenizer.decode(ids, skip_special_tokens=True)})
            equal.append(ids == reply["ids"] and messages[-1]["content"] == reply["text"])
    return sum(equal), len(equal)


def check_schemas(flags: argparse.Namespace, work: Path) -> tuple[int, int]:
    import jsonschema

    valid, cut = 0, 0
    (work / "messages.json").write_text(json.dumps([{"role": "user", "content": "Make up an example, as JSON."}]))
    for schema in SCHEMAS:
        (work / "schema.json").write_text(json.dumps(schema))
        for seed in range(10):
            done = reel(flags, "chat", "--model", flags.model, "--weights", flags.weights, "--messages", work / "messages.json",
                        "--json-schema", work / "schema.json", "--temperature", 1, "--seed", seed, "--max-tokens", 1000, "--ids", "--json", check=False)
            (reply,) = replies(done)
            cut += reply["ending"] == "max_tokens"
            if done.returncode == 0 and jsonschema.Draft202012Validator(schema).is_valid(json.loads(reply["text"])):
                valid += 1
            else:
                print(f"  {schema}: {reply['text'][:300]!r}")
    print(f"  {cut} were cut off")
    return valid, 10 * len(SCHEMAS)


def check_tuned(flags: argparse.Namespace, work: Path) -> tuple[int, int]:
    import peft
    import torch

    chats = [[{"role": role, "content": text} for turn in turns for role, text in [("user", turn), ("assistant", f"Arr, {turn.lower()}")]]
             for turns in CHATS]
    data = work / "chats.jsonl"
    data.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    done = reel(flags, "finetune", "--lora", "--model", flags.model, "--data", data, "--validation", data,
                "--out", work / "adapter", "--steps", 10, "--batch", 3, "--json")
    ours = json.loads(done.stdout.splitlines()[-1])["validation_loss"]
    base, tokenizer = load(flags)
    model = peft.PeftModel.from_pretrained(base, work / "adapter")
    losses = []
    for chat in chats:
        for end in range(1, len(chat), 2):
            prompt = tokenizer.apply_chat_template(chat[:end], add_generation_prompt=True, return_dict=False)
            ids = torch.tensor([*prompt, *tokenizer.encode(chat[end]["content"], add_special_tokens=False), tokenizer.eos_token_id])
            with torch.no_grad():
                logits = model(ids[None]).logits[0, len(prompt) - 1:-1]
            losses.append(torch.nn.functional.cross_entropy(logits, ids[len(prompt):], reduction="none"))
    theirs = torch.cat(losses).mean().item()
    print(f"  the loss is {ours:.6f} in reel and {theirs:.6f} in PEFT")
    return abs(ours - theirs) < 1e-4, 1


def check_templates(flags: argparse.Namespace, work: Path) -> tuple[int, int]:
    from datetime import datetime

    expected = json.loads((flags.templates / "expected.json").read_text("utf-8"))
    shutil.copytree(Path(__file__).parent / "pretrained/gpt2", work / "model")
    equal = 0
    for case in expected["cases"]:
        context = dict(expected["contexts"][case["context"]])
        (work / "messages.json").write_text(json.dumps(context.pop("messages")))
        done = reel(flags, "chat", "--render", "--model", work / "model", "--template", flags.templates / case["template"],
                    "--messages", work / "messages.json", "--variables", json.dumps(context),
                    "--date", datetime.fromisoformat(expected["now"]).date(), check=False)
        if done.stdout == case["text"].encode() if "text" in case else case["error"].encode() in done.stderr:
            equal += 1
        else:
            print(f"  {case}\n  gave {done.stdout.decode()!r} {done.stderr.decode()}")
    return equal, len(expected["cases"])


CHECKS: dict[str, Callable[[argparse.Namespace, Path], tuple[int, int]]] = {
    "chats": check_chats, "schemas": check_schemas, "tuned": check_tuned, "templates": check_templates,
}


def main() -> None:
    parser = argparse.ArgumentParser("./dev check-chat", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, help="by default all that have their inputs")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", default="f32", help="for the schemas")
    parser.add_argument("--templates", type=Path, metavar="FOLDER", help="with *.jinja and expected.json")
    parser.add_argument("--program", default="build/cli/reel")
    flags = parser.parse_args()
    names = flags.checks or [name for name in CHECKS if flags.templates or name != "templates"]
    if "templates" in names and not flags.templates:
        parser.error("templates needs --templates")
    misses = []
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            passed, count = CHECKS[name](flags, Path(work))
        print(f"{name}: {passed:d} of {count}", flush=True)
        if passed < count:
            misses.append(name)
    if misses:
        sys.exit(f"Missed: {', '.join(misses)}")


if __name__ == "__main__":
    main()
