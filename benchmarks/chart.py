"""Draws the headline speed-ups of a run as an SVG of horizontal bars."""

from xml.sax.saxutils import escape

LABELS, SCALE, ROW, TOP = 400, 90, 22, 34
RUNTIMES = "ONNX Runtime, OpenVINO, CTranslate2"
# By the rows' labels: the work, and the peers whose best it is measured against.
HEADLINES = {
    "gpt2": ("Training GPT-2", "PyTorch"),
    "lora_smollm2": ("LoRA on SmolLM2", "PEFT"),
    "tune_step": ("Fine-tuning DistilBERT", "PyTorch"),
    "135M q8_0, prompt": ("SmolLM2-135M in Q8_0: reading a prompt", "llama.cpp"),
    "135M q8_0, decode": ("SmolLM2-135M in Q8_0: decoding one text", "llama.cpp"),
    "135M q8_0, batch": ("SmolLM2-135M in Q8_0: decoding 16", "llama.cpp"),
    "embed": ("MiniLM, f32", RUNTIMES),
    "embed_int8": ("MiniLM, int8", RUNTIMES),
    "t5_int8": ("Translating with T5, int8", "CTranslate2"),
    "whisper_int8": ("Transcribing with Whisper, int8", "CTranslate2"),
}


def draw(speed_ups: dict[str, float]) -> str:
    bars = [(*words, speed_ups[label]) for label, words in HEADLINES.items() if label in speed_ups]
    width = LABELS + round(SCALE * max([1.0, *(ratio for *_, ratio in bars)])) + 60
    bottom = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 12}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, (work, peers, ratio) in enumerate(bars):
        y, length = TOP + ROW * row, round(SCALE * ratio)
        parts += [
            f'<text x="8" y="{y + 13}">{escape(work)}</text>',
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end" fill="#666">'
            f"{escape(peers)}</text>",
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="17" fill="#1f5c99"/>',
            f'<text x="{LABELS + max(length, SCALE) + 6}" y="{y + 13}">{ratio:.2f}x</text>',
        ]
    level = LABELS + SCALE
    parts += [
        f'<path d="M{level} {TOP - 8}V{bottom}" stroke="#c0392b" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{TOP - 14}" text-anchor="middle">the fastest peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
