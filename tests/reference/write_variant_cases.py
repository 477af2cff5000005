"""write_variant_cases.py FOLDER [SEED]: the cases of a stack's rarer options."""

import sys

import modules
import variants
from suite import Suite, lengths, normal

SMALL = {"dim": 4, "depth": 1, "heads": 2, "ff_dim": 3}
TWO = {"custom_layers": "aa"}
CROSS = {"custom_layers": "cc"}
ROTARY = {"positions": "rotary", "head_dim": 4}
DYNAMIC = {"positions": "dynamic", "dim": 12, "head_dim": 2, "custom_layers": "a"}
GROUPED = {"heads": 4, "kv_heads": 2, "head_dim": 2, "custom_layers": "a"}

DECODERS = [
    {"depth": 3, "par_ratio": 3},
    {"depth": 2, "deepnorm": True},
    {"residual_scale": 0.7, "learned_residual_scale": True, "norm": "scale"},
    {"gated_residual": True, "learned_residual_scale": True},
    {"dual": True, "dual_scale": 0.1, "macaron": True},
    {"norm": "rms", "norm_weight": False, "shifts": [2, 1]},
    {**TWO, "talking_heads": True, "positions": "alibi", "residual_attn": True, "zero_key": True},
    {"top_k": 2, "window": 4, "return_hiddens": True},
    {**GROUPED, "learned_keys": 2, "value_head_dim": 3, "qk_norm": True, "positions": "alibi", "alibi_heads": 3},
    {**GROUPED, "tensor_product": True, "head_scale": True, "gate_values": True, "gate_output": True},
    {**ROTARY, "shared_kv": True, "cosine_groups": 2, "cosine_scale": True, "learned_keys": 1, "zero_key": True},
    {**ROTARY, "xpos_scale_base": 4.0, "rotary_factor": 2.0},
    {"positions": "relative", "relative_buckets": 4, "also_rotary": True, "zero_key": True},
    {**DYNAMIC, "dynamic_log_distance": True, "dynamic_norm": True},
    {"glu": True, "glu_multiplier": True, "hidden_norm": True},
]
ENCODERS = [
    {"shift_tokens": 1},
    {**DYNAMIC, "dynamic_depth": 1, "learned_keys": 1},
    {"top_k": 3, "talking_heads": True, "cosine_groups": 1, "score_scale": 3.0},
]


def stack_variants(s):
    def add(kind, options, **inputs):
        options = {**SMALL, **options}
        s.add(kind, x=normal(2, 5, options["dim"]), **inputs, **options)

    for options in DECODERS:
        add("Decoder", options)
    for options in ENCODERS:
        add("Encoder", options, mask=lengths(5, 5, 3))
    add("Decoder", {"shift_tokens": 1, "learned_keys": 1}, mask=lengths(5, 5, 3).flip(1))
    add("Decoder", {**CROSS, "cross_residual_attn": True, "talking_heads": True, "learned_keys": 1,
                    "zero_key": True, "gate_values": True, "shift_tokens": 1, "return_hiddens": True},
        context=normal(2, 3, 4), context_mask=lengths(3, 3, 1))
    add("Decoder", {**TWO, **ROTARY, "xpos_scale_base": 4.0, "memories": 2}, mask=lengths(5, 5, 3),
        memory_mask=lengths(3, 3, 2).flip(1), **{"memory.0": normal(2, 3, 4), "memory.1": normal(2, 2, 4)})
    add("Encoder", {**TWO, "positions": "alibi", "memories": 2}, **{"memory.1": normal(2, 2, 4)})

    x = normal(1, 2, 4)
    for why, options in {
        "the ratio exceeds the sublayers": {"par_ratio": 3},
        "DeepNorm is post-norm": {"deepnorm": True, "norm_position": "pre"},
        "a gate has no constant": {"gated_residual": True, "residual_scale": 2.0},
        "an offset has no channel": {"shift_tokens": 4},
        "the list is too short": {"shifts": [1]},
        "keys and values differ in width": {"shared_kv": True, "value_head_dim": 3},
        "there is no glu": {"glu_multiplier": True},
        "there is one sublayer of self-attention": {"memories": 2},
    }.items():
        s.refuse("Decoder", why, x=x, **{**SMALL, **options})
    s.refuse("Encoder", "xPos is causal", x=x, xpos_scale_base=4.0, **{**SMALL, **ROTARY})


if __name__ == "__main__":
    modules.MODULES.update(variants.STACKS)
    suite = Suite("stack_variants", seed=int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    stack_variants(suite)
    suite.write(sys.argv[1])
