#!/usr/bin/env python3
"""Writes tiny random models of each family into pretrained/, with what transformers and PEFT
compute from them. Needs torch, transformers 5, peft and tokenizers."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

OUT = Path(__file__).with_name("pretrained")
IDS = torch.tensor([[3, 14, 1, 5, 9, 2, 6, 5]])
TEXT = "the reel turns, and the tape runs from one reel to the other\n"
PROMPT = "the reel"
END = "<|endoftext|>"

GPT2 = {"n_embd": 8, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = {
    "vocab_size": 16, "hidden_size": 8, "intermediate_size": 10, "num_hidden_layers": 2,
    "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 32,
}
# Of the four pairs, the first is kept, the second blended and the others slowed.
LLAMA3_ROTARY = {
    "rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0, "low_freq_factor": 1.0,
    "high_freq_factor": 3.0, "original_max_position_embeddings": 24,
}
Json = dict[str, Any]


def randomize(model: torch.nn.Module) -> None:
    """Far from the usual start, so that every bias, norm and setting shows in the logits."""
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            is_gain = weight.dim() == 1 and name.endswith("weight")
            torch.nn.init.normal_(weight, mean=float(is_gain), std=0.4)


def write(name: str, family: str, settings: Json, dtype: torch.dtype, shard: str = "1MB") -> None:
    config = transformers.AutoConfig.for_model(family, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomize(model)
    model.to(dtype).save_pretrained(OUT / name, max_shard_size=shard)


def edit(path: Path, change: Callable[[Json], Json]) -> None:
    path.write_text(json.dumps(change(json.loads(path.read_text())), indent=2) + "\n")


def as_version_4(config: Json) -> Json:
    rotary = config.pop("rope_parameters")
    config.pop("layer_types", None)
    scaling = {"type": "linear", "factor": rotary["factor"]} if "factor" in rotary else None
    older = {"torch_dtype": config.pop("dtype"), "transformers_version": "4.40.0"}
    return config | older | {"rope_theta": rotary["rope_theta"], "rope_scaling": scaling}


def as_first_published(path: Path) -> None:
    """GPT-2's own file has no prefix on its names, and holds each layer's causal mask."""
    tensors = {name.removeprefix("transformer."): x for name, x in load_file(path).items()}
    masks = {f"h.{layer}.attn.bias": torch.ones(1, 1, 8, 8).tril() for layer in range(2)}
    save_file(tensors | masks, path, {"format": "pt"})


def write_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=264, special_tokens=[END], initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    folder.mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return tokenizer


def write_models() -> None:
    f32, bf16, f16 = torch.float32, torch.bfloat16, torch.float16
    write("gpt2", "gpt2", GPT2 | {"vocab_size": 264, "n_positions": 32}, bf16)
    old = {"vocab_size": 16, "n_positions": 8, "n_inner": 10, "activation_function": "gelu"}
    write("gpt2_old", "gpt2", GPT2 | old | {"layer_norm_epsilon": 0.01}, f32)
    as_first_published(OUT / "gpt2_old/model.safetensors")

    llama3 = {"head_dim": 8, "rope_parameters": LLAMA3_ROTARY, "rms_norm_eps": 0.01}
    write("llama3", "llama", LLAMA | llama3, f32, shard="3KB")
    sampling = {"do_sample": True, "temperature": 0.6, "top_p": 0.9, "repetition_penalty": 1.1}
    edit(OUT / "llama3/generation_config.json", lambda c: c | sampling | {"eos_token_id": [2, 7]})
    linear = {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}}
    biased = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
    write("llama_v4", "llama", LLAMA | linear | biased, bf16)
    write("mistral", "mistral", LLAMA | {"sliding_window": 3}, f16)
    windowed = LLAMA | {"use_sliding_window": True, "sliding_window": 3}
    write("qwen2_v4", "qwen2", windowed | {"max_window_layers": 1}, bf16)
    kinds = ["sliding_attention", "full_attention"]
    write("qwen3", "qwen3", windowed | {"head_dim": 6, "layer_types": kinds}, bf16)
    for folder in OUT.glob("*_v4"):
        edit(folder / "config.json", as_version_4)


def load(name: str) -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(OUT / name, dtype=torch.float32)


def write_adapter(base: str, config: peft.LoraConfig) -> torch.Tensor:
    """Returns the logits with the adapter."""
    model = peft.get_peft_model(load(base), config).eval()
    randomize(model)
    folder = OUT / f"{base}_adapter"
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    edit(folder / "adapter_config.json", lambda c: c | {
        "base_model_name_or_path": base, "target_modules": sorted(c["target_modules"])
    })
    return model(IDS).logits


def text_results(tokenizer: Tokenizer) -> Json:
    """What the example program must print for gpt2."""
    model, ids, prompt = load("gpt2"), tokenizer.encode(TEXT).ids, tokenizer.encode(PROMPT).ids
    greedy = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
    # The line is longer than the model's 32 positions, so it takes two windows.
    windows = [torch.tensor(ids[start : start + 33]) for start in range(0, len(ids) - 1, 32)]
    total = sum(
        torch.nn.functional.cross_entropy(model(w[None, :-1]).logits[0], w[1:], reduction="sum")
        for w in windows
    )
    return {
        "text": TEXT,
        "ids": " ".join(map(str, ids)),
        "perplexity": f"{torch.exp(total / (len(ids) - 1)):.2f}",
        "prompt": PROMPT,
        "greedy": " ".join(map(str, greedy[0, len(prompt) :].tolist())),
        "greedy_text": tokenizer.decode(greedy[0, len(prompt) :].tolist()),
    }


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    tokenizer = write_tokenizer(OUT / "gpt2")
    write_models()
    logits = {folder.name: load(folder.name)(IDS).logits for folder in sorted(OUT.iterdir())}
    logits["gpt2_old_adapter"] = write_adapter("gpt2_old", peft.LoraConfig(
        r=2, lora_alpha=3, target_modules=["c_attn", "c_proj"], fan_in_fan_out=True
    ))
    logits["llama3_adapter"] = write_adapter("llama3", peft.LoraConfig(
        r=2, lora_alpha=3, lora_dropout=0.1, use_rslora=True, target_modules=["q_proj", "up_proj"],
        rank_pattern={"up_proj": 3}, alpha_pattern={"layers.1.self_attn.q_proj": 5},
    ))
    save_file(logits | {"ids": IDS}, OUT / "logits.safetensors")
    (OUT / "gpt2_text.json").write_text(json.dumps(text_results(tokenizer), indent=2) + "\n")


if __name__ == "__main__":
    main()
