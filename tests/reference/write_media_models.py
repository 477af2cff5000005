"""Writes tiny random ViT, DINOv2, Whisper and BART classifiers into pretrained/, with what transformers gives for them."""

import json
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

OUT = Path(__file__).parent / "pretrained"
VISION = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 8, "patch_size": 4}
LABELS = {"id2label": {0: "cat", 1: "dog", 2: "fox"}}
BOTH = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 12, "decoder_ffn_dim": 12,
        "encoder_attention_heads": 2, "decoder_attention_heads": 2}
# The bytes come first, and 11 timestamps last.
END, START, NO_TIMESTAMPS = 256, 257, 262
WHISPER = BOTH | {"vocab_size": 274, "num_mel_bins": 6, "max_source_positions": 10, "max_target_positions": 14, "pad_token_id": END,
                  "bos_token_id": END, "eos_token_id": END, "decoder_start_token_id": START, "begin_suppress_tokens": None}
GENERATION = {"is_multilingual": True, "lang_to_id": {"<|en|>": 258, "<|de|>": 259}, "task_to_id": {"translate": 260, "transcribe": 261},
              "no_timestamps_token_id": NO_TIMESTAMPS, "max_initial_timestamp_index": 2, "max_length": 14, "pad_token_id": END,
              "eos_token_id": END, "decoder_start_token_id": START, "suppress_tokens": [7, *range(START, NO_TIMESTAMPS)],
              "begin_suppress_tokens": [END]}
results: dict[str, torch.Tensor] = {}


def made(name: str, auto: Any, family: str, settings: dict[str, Any]) -> Any:
    torch.manual_seed(3)
    model = auto.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight.requires_grad_(), mean=float(weight.dim() == 1), std=0.5)
    model.save_pretrained(OUT / name)
    return model


def keep(name: str, model: Any, output: torch.Tensor) -> None:
    """The output, and the gradients of the sum of its sines under the names that are stored."""
    results[f"{name}/output"] = output.detach().clone()
    output.sin().sum().backward()
    weights = {key: value.detach().clone() for key, value in model.state_dict().items()}
    for weight in model.parameters():
        weight.data = torch.zeros_like(weight) if weight.grad is None else weight.grad
    model.save_pretrained(OUT / name / "gradients")
    for path in (OUT / name / "gradients").iterdir():
        if path.suffix == ".safetensors":
            results.update({f"{name}/gradient/{key}": value for key, value in safetensors.torch.load_file(path).items()})
        path.unlink()
    (OUT / name / "gradients").rmdir()
    model.load_state_dict(weights)


def images() -> None:
    results["images"] = pixels = torch.randn(2, 3, 8, 8)
    results["wide_images"] = wide = torch.randn(2, 3, 12, 21)
    classifier = transformers.AutoModelForImageClassification
    vit = made("vit", classifier, "vit", VISION | LABELS | {"intermediate_size": 12})
    (OUT / "vit/preprocessor_config.json").write_text('{"image_processor_type": "ViTImageProcessor", "size": 8}\n')
    keep("vit", vit, vit(pixels).logits)
    bare = made("dinov2", transformers.AutoModel, "dinov2", VISION | {"mlp_ratio": 2, "qkv_bias": False})
    keep("dinov2", bare, bare(wide).pooler_output)
    gated = made("dinov2_swiglu", classifier, "dinov2", VISION | LABELS | {"mlp_ratio": 2, "use_swiglu_ffn": True})
    keep("dinov2_swiglu", gated, gated(wide).logits)

    adapted = peft.get_peft_model(vit, peft.LoraConfig(r=2, target_modules=["q_proj", "fc2"], modules_to_save=["classifier"], init_lora_weights=False))
    torch.nn.init.normal_(adapted.classifier.modules_to_save["default"].weight)
    adapted.save_pretrained(OUT / "vit_adapter")
    (OUT / "vit_adapter/README.md").unlink()
    results["vit_adapter/output"] = adapted(pixel_values=pixels).logits.detach()


def bart_classifier() -> None:
    settings = BOTH | LABELS | {"vocab_size": 24, "max_position_embeddings": 16}
    model = made("bart_classifier", transformers.AutoModelForSequenceClassification, "bart", settings)
    ids = torch.tensor([[0, 5, 9, 20, 7, 2], [0, 17, 2, 1, 1, 1]])
    keep("bart_classifier", model, model(ids, attention_mask=ids != 1).logits)


def whisper() -> None:
    model = made("whisper", transformers.AutoModelForSpeechSeq2Seq, "whisper", WHISPER)
    # Otherwise it repeats one token, and hardly closes a phrase.
    decoder = model.model.decoder
    for key, weight in model.named_parameters():
        weight.data *= 0.1 if key.endswith("bias") else 3 if ".encoder_attn." in key else 1
    decoder.embed_positions.weight.data *= 5
    decoder.layer_norm.weight.data[::2] *= -1
    decoder.embed_tokens.weight.data[NO_TIMESTAMPS + 1 :] *= 1.3
    model.save_pretrained(OUT / "whisper")
    (OUT / "whisper/generation_config.json").write_text(json.dumps(GENERATION) + "\n")
    (OUT / "whisper/preprocessor_config.json").write_text(
        '{"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 6, "chunk_length": 1, "hop_length": 800, "n_fft": 800}\n')
    model.generation_config = transformers.GenerationConfig.from_pretrained(OUT / "whisper")
    results["features"] = features = 2 * torch.randn(1, 6, 94)
    window = features[..., :20]
    ways: dict[str, dict[str, Any]] = {"detected": {}, "beams": {"num_beams": 3, "language": "de", "task": "translate"},
                                       "long": {"return_timestamps": True}, "long_beams": {"return_timestamps": True, "num_beams": 2}}
    results["whisper/language"] = model.detect_language(window)
    for way, settings in ways.items():
        found = model.generate(features if "long" in way else window, return_segments=True, time_precision=1,
                               **{"task": "transcribe"} | settings)
        segments = found["segments"][0]
        results[f"whisper/{way}/text"] = torch.tensor([int(t) for segment in segments for t in segment["tokens"] if t < END])
        results[f"whisper/{way}/ends"] = torch.tensor([float(s["end"]) for s in segments if s["tokens"][-1] > NO_TIMESTAMPS])
        print(way, [(float(segment["end"]), segment["tokens"].tolist()) for segment in segments])
    keep("whisper", model, model(window, decoder_input_ids=torch.tensor([[START, 258, 40, 3]])).logits)


if __name__ == "__main__":
    torch.manual_seed(0)
    images()
    bart_classifier()
    whisper()
    safetensors.torch.save_file({key: value.contiguous() for key, value in results.items()}, OUT / "media_models.safetensors")
