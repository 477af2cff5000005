#!/usr/bin/env python3
"""Adds to what write_pretrained.py wrote: more families, variants of configs and kinds of adapter,
with the logits and gradients of transformers and PEFT. Needs the same packages."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file
from write_pretrained import IDS, LLAMA, OUT, Json, edit, randomize, write

Tensors = dict[str, torch.Tensor]

# The padding row is that of a token in IDS, so it shows in the gradients.
SMALL = LLAMA | {"pad_token_id": 5, "bos_token_id": 0, "eos_token_id": None}
GEMMA = SMALL | {"head_dim": 6, "query_pre_attn_scalar": 3, "sliding_window": 3}
LONG_ROPE = {
    "rope_type": "longrope", "rope_theta": 50.0, "partial_rotary_factor": 0.5,
    "short_factor": [1.0, 1.5], "long_factor": [2.0, 5.0],
}
FAMILIES: dict[str, tuple[str, Json]] = {
    "gemma2": ("gemma2", GEMMA | {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 2.0}),
    "gemma3": ("gemma3_text", GEMMA | {
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 300.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        },
    }),
    "phi3": ("phi3", SMALL | {
        "hidden_size": 16, "original_max_position_embeddings": 5, "rope_parameters": LONG_ROPE,
        "sliding_window": 6,
    }),
    "smollm3": ("smollm3", SMALL | {
        "no_rope_layers": [1, 0], "use_sliding_window": True, "sliding_window": 3,
    }),
}

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
# Each is a model and a JSON merge patch for its config.
VARIANTS: dict[str, tuple[str, Json]] = {
    "yarn": ("llama3", {"rope_parameters": None, "rope_theta": 9.0, "rope_scaling": YARN}),
    "yarn_tuned": ("llama3", {"rope_parameters": None, "rope_theta": 9.0, "rope_scaling": YARN | {
        "beta_fast": 2, "beta_slow": 0.6, "truncate": False, "mscale": 2, "mscale_all_dim": 0.5,
    }}),
    "dynamic": ("llama_v4", {"rope_scaling": {"type": "dynamic"}, "max_position_embeddings": 5}),
    "last_row_pads": ("llama3", {"pad_token_id": -2}),
    "misspelt_class": ("llama3", {"architectures": ["LLaMAForCausalLM"], "sliding_window": 64}),
    "ministral": ("mistral", {"layer_types": ["full_attention", "sliding_attention"], "head_dim": 4}),
    "gpt2_aliases": ("gpt2_old", {"num_attention_heads": 4, "n_layer": None, "num_hidden_layers": 2}),
    "gpt2_unscaled": ("gpt2_old", {"scale_attn_weights": False}),
    "gpt2_by_layer": ("gpt2_old", {"scale_attn_by_inverse_layer_idx": True}),
    "gemma2_defaults": ("gemma2", dict.fromkeys(
        ["layer_types", "attn_logit_softcapping", "query_pre_attn_scalar", "tie_word_embeddings"]
    )),
    "gemma3_v4": ("gemma3", {
        "layer_types": None, "rope_parameters": None, "sliding_window_pattern": 2,
        "rope_theta": 70.0, "rope_local_base_freq": 5.0,
        "rope_scaling": {"rope_type": "linear", "factor": 2.0},
    }),
    "smollm3_interval": ("smollm3", {
        "no_rope_layers": None, "layer_types": None, "no_rope_layer_interval": 1,
    }),
}

# llama_v4 and gemma3 have tied heads, and llama_v4 has biases.
BOTH = ["embed_tokens", "lm_head"]
ADAPTERS: dict[str, tuple[str, Json]] = {
    "fused": ("phi3", {"target_modules": ["qkv_proj", "gate_up_proj"]}),
    "head": ("llama3", {"target_modules": ["q_proj", "lm_head"]}),
    "tied_head": ("gemma2", {"target_modules": ["q_proj", "lm_head"]}),
    "saved": ("llama3", {"modules_to_save": [*BOTH, "norm"]}),
    "saved_apart": ("llama_v4", {"modules_to_save": BOTH}),
    "saved_head": ("gemma3", {"modules_to_save": ["lm_head"]}),
    "saved_tied": ("llama_v4", {"modules_to_save": BOTH, "ensure_weight_tying": True}),
    "saved_fused": ("gpt2_old", {"target_modules": ["c_fc"], "modules_to_save": ["c_attn"]}),
    "biases": ("llama_v4", {"bias": "all"}),
    "table": ("gemma3", {"target_modules": ["q_proj", "embed_tokens"]}),
    "table_tied": ("llama_v4", {"target_modules": BOTH, "ensure_weight_tying": True}),
    "tokens": ("smollm3", {"trainable_token_indices": [3, 9]}),
    "resized": ("llama_v4", {}),
    "patterns": ("llama3", {
        "target_modules": r".*\.[qv]_proj", "rank_pattern": {r"^model\.layers\.1\..*": 3},
        "alpha_pattern": {r"0\.self_attn\.\w+": 7, "v_proj": 1},
    }),
}


def load(folder: Path) -> transformers.PreTrainedModel:
    # Only the eager attention applies Gemma 2's soft cap.
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    new = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if patch.get(key, 0) is not None}


def results(name: str, folder: Path, all_gradients: bool) -> Tensors:
    """The loss is that of IDS against its reverse. Each run has a model of its own, as dynamic
    RoPE remembers the longest text that it has seen."""
    model = load(folder)
    logits = model(IDS).logits
    torch.nn.functional.cross_entropy(logits[0], IDS[0].flip(0)).backward()
    weights = list(model.named_parameters())[: None if all_gradients else 1]
    found = {f"{name}/gradient/{key}": weight.grad for key, weight in weights}
    model = load(folder)
    cache = transformers.DynamicCache()
    steps = [model(ids, cache=cache).logits for ids in IDS.split([4, 1, 1, 2], 1)]
    return found | {f"{name}/logits": logits, f"{name}/cached": torch.cat(steps, 1)}


def variant_results(name: str, base: str, patch: Json) -> Tensors:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(OUT / base, Path(scratch) / "model"))
        edit(folder / "config.json", lambda config: merged(config, patch))
        return results(name, folder, all_gradients=False)


def write_adapter(name: str, base: str, settings: Json) -> torch.Tensor:
    """Returns the logits of the adapter as PEFT loads it again."""

    def base_model() -> transformers.PreTrainedModel:
        model = load(OUT / base)
        if name == "resized":
            model.resize_token_embeddings(19, mean_resizing=False)
        return model

    folder = OUT / "adapters" / name
    config = peft.LoraConfig(r=2, lora_alpha=3, **{"target_modules": ["q_proj"]} | settings)
    model = peft.get_peft_model(base_model(), config)
    randomize(model)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    edit(folder / "adapter_config.json", lambda config: {
        key: sorted(value) if key == "target_modules" and isinstance(value, list) else value
        for key, value in (config | {"base_model_name_or_path": base}).items() if value is not None
    })
    return peft.PeftModel.from_pretrained(base_model(), folder).eval()(IDS).logits


def main() -> None:
    torch.manual_seed(1)
    found: Tensors = {}
    for name, (family, settings) in FAMILIES.items():
        write(name, family, settings, torch.bfloat16)
        found |= results(name, OUT / name, all_gradients=True)
    for name, (base, patch) in VARIANTS.items():
        found |= variant_results(name, base, patch)
    for name, (base, settings) in ADAPTERS.items():
        found[f"adapters/{name}"] = write_adapter(name, base, settings)
    # The text outgrows LongRoPE's short factors on the way.
    found["phi3/greedy"] = load(OUT / "phi3").generate(IDS[:, :3], max_new_tokens=12)[0, 3:]
    tensors = {key: x.detach().contiguous().clone() for key, x in found.items()}
    save_file(tensors, OUT / "cases.safetensors")
    variants = {name: {"model": base, "patch": patch} for name, (base, patch) in VARIANTS.items()}
    (OUT / "variants.json").write_text(json.dumps(variants, indent=1) + "\n")


if __name__ == "__main__":
    main()
