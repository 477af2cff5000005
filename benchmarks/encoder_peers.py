#!/usr/bin/env python3
"""Times all-MiniLM-L6-v2 in an inference runtime, and prints a line of JSON.

Only the model is timed, not tokenizing or pooling. Batches are sorted by length, and have the size
that was the quickest while warming up. The loss is the furthest that an embedding, whose length is
1, lies from reel's.
"""

import argparse
import json
import queue
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file
from tokenizers import Tokenizer

BATCH_SIZES = (16, 32, 128)
Batch = list[list[int]]
# Gives the last hidden states, as [sentences, tokens, width].
Model = Callable[[Batch], ArrayLike]


def padded(batch: Batch) -> dict[str, Any]:
    ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
    for row, tokens in zip(ids, batch, strict=True):
        row[: len(tokens)] = tokens
    mask = (ids > 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def in_pytorch(flags: argparse.Namespace) -> Model:
    import torch
    import transformers

    torch.set_num_threads(flags.threads)
    dtype = torch.bfloat16 if flags.precision == "bf16" else torch.float32
    model = transformers.AutoModel.from_pretrained(
        flags.folder / "model", dtype=dtype, add_pooling_layer=False
    )

    def run(batch: Batch) -> ArrayLike:
        with torch.inference_mode():
            return model(**{k: torch.from_numpy(v) for k, v in padded(batch).items()})[0].float()

    return run


def in_onnxruntime(flags: argparse.Namespace) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = flags.threads // flags.streams
    name = "int8.onnx" if flags.precision == "int8" else "fused.onnx"
    session = onnxruntime.InferenceSession(flags.folder / name, options)
    types = {i.name: np.int32 if "32" in i.type else np.int64 for i in session.get_inputs()}
    return lambda b: session.run(None, {k: v.astype(types[k]) for k, v in padded(b).items()})[0]


def in_openvino(flags: argparse.Namespace) -> Model:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if flags.precision == "bf16" else "f32",
        "INFERENCE_NUM_THREADS": flags.threads,
        "NUM_STREAMS": str(flags.streams),
        # It would otherwise take one thread of a core that has two.
        "ENABLE_HYPER_THREADING": True,
    }
    name = "int8.xml" if flags.precision == "int8" else "plain.onnx"
    model = openvino.Core().compile_model(flags.folder / name, "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(flags.streams):
        idle.put(model.create_infer_request())

    def run(batch: Batch) -> ArrayLike:
        request = idle.get()
        hidden = request.infer(padded(batch), share_inputs=True)[0]
        idle.put(request)
        return hidden

    return run


def in_ctranslate2(flags: argparse.Namespace) -> Model:
    import ctranslate2

    model = ctranslate2.Encoder(
        str(flags.folder / "ctranslate2"),
        compute_type="int8" if flags.precision == "int8" else "float32",
        inter_threads=flags.streams,
        intra_threads=flags.threads // flags.streams,
    )
    return lambda batch: model.forward_batch(batch).last_hidden_state


ENGINES = {
    "PyTorch": in_pytorch,
    "ONNX Runtime": in_onnxruntime,
    "OpenVINO": in_openvino,
    "CTranslate2": in_ctranslate2,
}


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="what encoder_models.py made")
    add("lines", type=Path)
    add("expected", type=Path, help="reel's embeddings")
    add("workload", choices=["batched", "alone"])
    add("--engine", choices=ENGINES, required=True)
    add("--precision", choices=["fp32", "bf16", "int8"], default="fp32")
    add("--streams", type=int, default=1, help="batches that run at once and share the threads")
    add("--threads", type=int, default=1)
    add("--steps", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    tokenizer = Tokenizer.from_file(str(flags.folder / "model/tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    sentences = [tokenizer.encode(line).ids for line in flags.lines.read_text("utf-8").splitlines()]
    order = list(range(len(sentences)))
    if flags.workload == "batched":
        order.sort(key=lambda index: -len(sentences[index]))
    model = ENGINES[flags.engine](flags)
    spread = ThreadPoolExecutor(flags.streams).map if flags.streams > 1 else map

    def batches(size: int) -> list[Batch]:
        return [[sentences[i] for i in order[n : n + size]] for n in range(0, len(order), size)]

    def hidden_states(batch: Batch) -> list[Any]:
        # CTranslate2's array is only a view of its result.
        result = model(batch)
        return list(np.asarray(result).copy())

    def seconds(size: int) -> float:
        inputs = batches(size)
        start = time.perf_counter()
        for _ in spread(model, inputs):
            pass
        return time.perf_counter() - start

    sizes = BATCH_SIZES if flags.workload == "batched" else (1,)
    states = [state for batch in batches(sizes[-1]) for state in hidden_states(batch)]
    sums = np.stack([s[: len(sentences[i])].sum(0) for s, i in zip(states, order, strict=True)])
    embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    expected = load_file(flags.expected)["embeddings"][order]
    size = min(sizes, key=seconds)
    median = statistics.median(seconds(size) for _ in range(flags.steps))
    print(json.dumps({
        "parameters": sum(map(len, sentences)),
        "step_ms": median * 1e3,
        "gflops": 0,
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "loss": float(np.linalg.norm(embeddings - expected, axis=1).max()),
        "precision": flags.precision,
        "blas_kernel": "its own",
        "vector_target": f"batches of {size}",
    }))


if __name__ == "__main__":
    main()
