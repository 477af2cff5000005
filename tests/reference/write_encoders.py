#!/usr/bin/env python3
"""Writes tiny random encoders into pretrained/, with what transformers, PEFT and
sentence-transformers compute from them.

Each family's folder is a masked language model. encoders.safetensors has, for each task, the
tensors and the config that turn it into that task's model, its outputs, and its gradients.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

OUT = Path(__file__).resolve().parent / "pretrained"
# The second has one token, and the third both kinds of padding id within it.
SEQUENCES = [[2, 9, 4, 15, 7, 7, 5, 12, 8, 6, 11, 14, 4, 13, 10, 9, 5, 6, 3], [2], [2, 8, 1, 0, 5, 3]]
LABELS = {0: "no", 1: "perhaps", 2: "sí"}
BERT = {"vocab_size": 16, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2,
        "intermediate_size": 6, "max_position_embeddings": 22}
FAMILIES: dict[str, dict[str, Any]] = {
    "bert": BERT,
    "distilbert": {"vocab_size": 16, "dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 6,
                   "max_position_embeddings": 22},
    "roberta": BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "xlm-roberta": BERT | {"hidden_act": "relu", "tie_word_embeddings": False},
    "mpnet": BERT,
    "modernbert": BERT | {"global_attn_every_n_layers": 2, "local_attention": 6, "pad_token_id": 0,
                          "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2,
                          "sep_token_id": 3, "classifier_pooling": "mean"},
}
CLASSES = {
    "embed": transformers.AutoModel,
    "classify": transformers.AutoModelForSequenceClassification,
    "tag": transformers.AutoModelForTokenClassification,
    "answer": transformers.AutoModelForQuestionAnswering,
    "mask": transformers.AutoModelForMaskedLM,
}
ADAPTERS = [
    ("distilbert", "classify", "SEQ_CLS", ["q_lin", "lin2"]),
    ("roberta", "classify", "SEQ_CLS", ["query", "value"]),
    ("modernbert", "tag", "TOKEN_CLS", ["Wqkv", "Wi"]),
    ("bert", "embed", "FEATURE_EXTRACTION", ["dense"]),
]


def output_of(model: Any, task: str, ids: list[int]) -> torch.Tensor:
    """The head's rows for one sequence. In a padded batch ModernBERT gives NaN in f64."""
    inputs = {"input_ids": torch.tensor([ids])}
    # The tokens from the fourth on are a second text's, where the model knows of one.
    if getattr(model.config, "type_vocab_size", 1) > 1:
        inputs["token_type_ids"] = (torch.arange(len(ids)) > 2).long()[None]
    result = model(**inputs, attention_mask=torch.ones_like(inputs["input_ids"]))
    if task == "embed":
        return result.last_hidden_state.mean(1)
    if task == "answer":
        return torch.stack([result.start_logits[0], result.end_logits[0]], -1)
    return result.logits.flatten(0, -2)


def reference_outputs(model: Any, task: str) -> torch.Tensor:
    return torch.cat([output_of(model.double().eval(), task, ids) for ids in SEQUENCES])


def randomize(parameters: dict[str, torch.Tensor]) -> None:
    for name, parameter in parameters.items():
        is_scale = "norm" in name.lower() and name.endswith("weight")
        parameter.data.normal_(1 if is_scale else 0, 0.4)


def with_task(family: str, task: str) -> tuple[Any, set[str]]:
    """The family's model with this task's head, and the names of the new parameters."""
    labels = {"id2label": LABELS} if task in ("classify", "tag") else {}
    model, report = CLASSES[task].from_pretrained(
        OUT / family, output_loading_info=True, attn_implementation="eager", **labels)
    new = set(report["missing_keys"])
    randomize({name: p for name, p in model.named_parameters() if name in new})
    return model, new


def write_task(family: str, task: str, cases: dict[str, torch.Tensor],
               patches: dict[str, str]) -> None:
    model, new = with_task(family, task)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        stored = load_file(Path(folder) / "model.safetensors")
        config = json.loads((Path(folder) / "config.json").read_text())
    case = f"{family}/{task}"
    patches[case] = json.dumps({k: config[k] for k in ("architectures", "id2label") if k in config})
    cases |= {f"{case}/new/{name}": stored[name].clone() for name in new}
    outputs = reference_outputs(model, task)
    (outputs.flatten() * torch.arange(outputs.numel()).double().cos()).sum().backward()
    cases[f"{case}/outputs"] = outputs.detach().float()
    # The gradients lie end to end, in the order of the stored tensors' names. An untied head's bias
    # is stored twice, and only the second takes part.
    gradients = [model.get_parameter(name).grad for name in sorted(stored)]
    cases[f"{case}/gradients"] = torch.cat([g.flatten() for g in gradients if g is not None]).float()


def write_adapter(family: str, task: str, task_type: str, targets: list[str]) -> torch.Tensor:
    config = peft.LoraConfig(r=2, lora_alpha=3, task_type=task_type, target_modules=targets)
    if family == "modernbert":
        config.modules_to_save = ["head.dense"]
    model = peft.get_peft_model(with_task(family, task)[0], config)
    randomize({name: p for name, p in model.named_parameters() if p.requires_grad})
    folder = OUT / "adapters" / f"{family}_{task}"
    model.peft_config["default"].base_model_name_or_path = family
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    return reference_outputs(model, task).detach().float()


def write_sentence_model() -> dict[str, torch.Tensor]:
    """BERT with every way of pooling, two dense layers and a prompt that is not pooled."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijk"]
    with tempfile.TemporaryDirectory() as name:
        with_task("bert", "embed")[0].save_pretrained(name)
        transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(name)
        encoder = modules.Transformer(name, max_seq_length=12)
    modes = ("lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean")
    model = SentenceTransformer(
        modules=[encoder, modules.Pooling(8, modes, include_prompt=False), modules.Dense(48, 6),
                 modules.Dense(6, 5, bias=False, activation_function=None), modules.Normalize()],
        prompts={"query": "a b "}, default_prompt_name="query", similarity_fn_name="dot")
    shutil.rmtree(OUT / "sentence", ignore_errors=True)
    model.save(str(OUT / "sentence"), create_model_card=False)
    return {"sentence/outputs": model.encode(["c d e f", "k"], convert_to_tensor=True)}


def main() -> None:
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    cases: dict[str, torch.Tensor] = {}
    patches: dict[str, str] = {}
    for family, sizes in FAMILIES.items():
        model = CLASSES["mask"].from_config(transformers.AutoConfig.for_model(family, **sizes))
        randomize(dict(model.named_parameters()))
        model.save_pretrained(OUT / family)
        for task in CLASSES:
            write_task(family, task, cases, patches)
    for family, task, task_type, targets in ADAPTERS:
        cases[f"{family}/{task}/adapted"] = write_adapter(family, task, task_type, targets)
    cases |= write_sentence_model()
    assert all(tensor.isfinite().all() for tensor in cases.values())
    save_file(cases, OUT / "encoders.safetensors", patches)


if __name__ == "__main__":
    main()
