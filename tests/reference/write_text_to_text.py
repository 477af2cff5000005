"""Writes tiny random T5 and BART models into pretrained/, with what transformers gives for them."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

OUT = Path(__file__).parent / "pretrained"
T5 = {"vocab_size": 24, "d_model": 8, "d_kv": 3, "d_ff": 12, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0,
      "relative_attention_num_buckets": 8, "relative_attention_max_distance": 6}
BART = {"vocab_size": 24, "d_model": 8, "max_position_embeddings": 16, "encoder_layers": 1, "decoder_layers": 2,
        "encoder_ffn_dim": 12, "decoder_ffn_dim": 12, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
# The family, its config, and how its folder says to generate.
MODELS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "t5": ("t5", T5, {"max_new_tokens": 9, "repetition_penalty": 1.5}),
    "flan_t5": ("t5", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1},
                {"max_new_tokens": 9, "num_beams": 3}),
    "bart": ("bart", BART, {"max_length": 12, "min_length": 5, "num_beams": 4, "length_penalty": 2.0, "early_stopping": True,
                            "no_repeat_ngram_size": 2, "forced_bos_token_id": 0, "forced_eos_token_id": 2}),
}
SOURCES = [[5, 9, 1, 20, 7, 7, 13, 4, 11, 2], [17, 3, 2]]
TARGETS = [[8, 1, 22, 6], [3, 19, 10, 10, 14, 21, 9, 2]]


def padded(rows: list[list[int]], value: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)


def main() -> None:
    results = {}
    for name, (family, settings, generation) in MODELS.items():
        torch.manual_seed(1)
        model = transformers.AutoModelForSeq2SeqLM.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
        if settings.get("tie_word_embeddings") is False:
            model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        for weight in model.parameters():
            torch.nn.init.normal_(weight, mean=float(weight.dim() == 1), std=0.5)
        model.generation_config.update(**generation)
        model.save_pretrained(OUT / name)
        loss = model(padded(SOURCES, 0), attention_mask=padded(SOURCES, -1) >= 0, labels=padded(TARGETS, -100)).loss
        loss.backward()
        results[f"{name}/loss"] = loss.detach()
        results |= {f"{name}/{key}": weight.grad for key, weight in model.named_parameters()}
        for number, source in enumerate(SOURCES):
            results[f"{name}/output{number}"] = model.generate(torch.tensor([source]), attention_mask=torch.ones(1, len(source)))[0, 1:].clone()
        print(name, json.dumps([results[f"{name}/output{number}"].tolist() for number in range(2)]))
    safetensors.torch.save_file(results, OUT / "text_to_text.safetensors")


if __name__ == "__main__":
    main()
