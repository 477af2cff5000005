"""Compares variants.py and reel with Zeta's Encoder and Decoder, in values and gradients.

It needs torch, safetensors, einops and packaging, and `pip install --no-deps zetascale==2.8.8`.
Each of Zeta's options is tried alone, and then in random company. Zeta's results are written as
reference cases, which reel's runner must pass.

Zeta is run in float64 throughout, and where docs/zeta.md says that reel differs, it is bent to
reel's way from outside: see `bend`.
"""

import argparse
import importlib.util
import itertools
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import variants
from modules import Scope
from suite import Suite, lengths, normal

DIM, HEADS, WIDTH, TOKENS = 16, 4, 32, 6

# Zeta's options, each beside ours. At most one of a group is taken.
GROUPS = [
    [({"par_ratio": 3, "depth": 3}, {"par_ratio": 3, "depth": 3}),
     ({"par_ratio": 5, "depth": 4}, {"par_ratio": 5, "depth": 4}),
     ({"sandwich_coef": 1}, {"sandwich_coef": 1})],
    [({"macaron": True}, {"macaron": True})],
    [({"cross_attend": True}, {"cross_attend": True}),
     ({"cross_attend": True, "cross_residual_attn": True}, {"cross_attend": True, "cross_residual_attn": True})],
    [({"residual_attn": True}, {"residual_attn": True})],
    [({"deepnorm": True}, {"deepnorm": True}),
     ({"resi_dual": True, "resi_dual_scale": 0.1}, {"dual": True, "dual_scale": 0.1}),
     ({"resi_dual": True, "gate_residual": True}, {"dual": True, "gated_residual": True}),
     ({"gate_residual": True}, {"gated_residual": True}),
     ({"scale_residual_constant": 0.7}, {"residual_scale": 0.7}),
     ({"pre_norm": False}, {"norm_position": "post"}),
     ({"sandwich_norm": True}, {"norm_position": "sandwich"})],
    [({"scale_residual": True}, {"learned_residual_scale": True})],
    [({"use_scalenorm": True}, {"norm": "scale"}),
     ({"use_rmsnorm": True}, {"norm": "rms", "norm_eps": 1e-30}),
     ({"use_simple_rmsnorm": True}, {"norm": "rms", "norm_eps": 1e-30, "norm_weight": False})],
    [({"shift_tokens": 1}, {"shift_tokens": 1}), ({"shift_tokens": 2}, {"shift_tokens": 2})],
    [({"alibi_pos_bias": True, "alibi_num_heads": 3}, {"positions": "alibi", "alibi_heads": 3}),
     ({"rel_pos_bias": True}, {"positions": "relative"}),
     ({"dynamic_pos_bias": True}, {"positions": "dynamic"}),
     ({"dynamic_pos_bias": True, "dynamic_pos_bias_log_distance": True, "dynamic_pos_bias_mlp_depth": 3,
       "dynamic_pos_bias_norm": True},
      {"positions": "dynamic", "dynamic_log_distance": True, "dynamic_depth": 3, "dynamic_norm": True})],
    [({"rotary_pos_emb": True, "rotary_interpolation_factor": 2.0, "rotary_base_rescale_factor": 3.0},
      {"also_rotary": True, "rotary_factor": 2.0, "rotary_base": 1e4 * 3 ** (WIDTH / (WIDTH - 2))}),
     ({"rotary_xpos": True, "rotary_xpos_scale_base": 8}, {"also_rotary": True, "xpos_scale_base": 8.0})],
    [({"attn_talking_heads": True}, {"talking_heads": True})],
    [({"attn_sparse_topk": 3}, {"top_k": 3})],
    [({"attn_num_mem_kv": 2}, {"learned_keys": 2})],
    [({"attn_add_zero_kv": True}, {"zero_key": True})],
    [({"attn_qk_norm": True}, {"cosine_groups": 1}),
     ({"attn_qk_norm": True, "attn_qk_norm_groups": 4, "attn_qk_norm_scale": 2, "attn_qk_norm_dim_scale": True},
      {"cosine_groups": 4, "score_scale": 2.0, "cosine_scale": True})],
    [({"attn_shared_kv": True}, {"shared_kv": True}), ({"attn_one_kv_head": True}, {"kv_heads": 1}),
     ({"attn_value_dim_head": 5}, {"value_head_dim": 5})],
    [({"attn_max_attend_past": 3}, {"window": 4})],
    [({"attn_tensor_product": True}, {"tensor_product": True})],
    [({"attn_head_scale": True}, {"head_scale": True})],
    [({"attn_gate_values": True}, {"gate_values": True})],
    [({"attn_on_attn": True}, {"gate_output": True})],
    [({"ff_glu": True, "ff_glu_mult_bias": True, "ff_swish": True},
      {"glu": True, "glu_multiplier": True, "activation": "silu"}),
     ({"ff_relu_squared": True, "ff_no_bias": True}, {"activation": "relu_squared", "ff_bias": False})],
    [({"ff_post_act_ln": True}, {"hidden_norm": True})],
    [({}, {"mask": True})],
    [({}, {"memories": "equal"}), ({}, {"memories": "ragged"})],
]


def has_no_twin(o, causal):
    """Whether Zeta fails on these options, or reel departs from it in a way that is not bent."""
    has = o.get
    return any([
        has("xpos_scale_base") and (not causal or has("memories") or has("learned_keys")),
        has("memories") and (has("mask") or (has("also_rotary") and has("learned_keys"))),
        has("memories") == "ragged" and has("residual_attn"),
        # Zeta's ALiBi reuses the corner of the first bias that it made.
        has("memories") == "ragged" and has("positions") == "alibi",
        has("positions") == "dynamic" and (has("memories") or has("learned_keys")),
        has("learned_keys") and (has("kv_heads") or has("value_head_dim")),
        has("window") and (not causal or has("cross_attend")),
        has("top_k") and has("zero_key"),
        has("mask") and has("norm_position") == "sandwich" and has("norm"),  # a norm of zeros
    ])


def load_zeta():
    """Only the one file, as the package's own imports need much else."""
    path = Path(importlib.util.find_spec("zeta").submodule_search_locations[0]) / "structs/transformer.py"
    spec = importlib.util.spec_from_file_location("zeta_transformer", path)
    zeta = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(zeta)
    torch.Tensor.float, turn, calls = torch.Tensor.double, zeta.apply_rotary_pos_emb, itertools.count(1)
    # Queries, keys and values are turned in that order, and reel leaves the values.
    zeta.apply_rotary_pos_emb = lambda x, *rest: turn(x, *rest) if next(calls) % 3 else x
    return zeta


def bend(zeta, model, top_k, mask):
    def softmax(scores, dim):
        if 0 < top_k < scores.shape[-1]:
            scores = scores.masked_fill(scores < scores.topk(top_k).values[..., -1:], -torch.inf)
        return scores.softmax(dim)

    for module in model.modules():
        if isinstance(module, zeta.Attend):
            module.attn_fn, module.sparse_topk = softmax, None
        if isinstance(module, zeta.RelativePositionBias):
            module.scale = 1
        if isinstance(module, zeta.ShiftTokens) and not isinstance(module.fn, zeta.Attention):
            # The feed-forward's shift is told of the padding too.
            module.register_forward_pre_hook(lambda _, x, named: (x, {"mask": mask}), with_kwargs=True)
            module.fn.register_forward_pre_hook(lambda _, x, named: (x, {}), with_kwargs=True)


RENAMED = [
    ("rel_pos.relative_attention_bias", "relative_bias"), (".fn.", "."), (".fn.", "."),
    ("attend.pre_softmax_talking_heads.weight", "score_mix"), ("attend.post_softmax_talking_heads.weight", "weight_mix"),
    ("to_q", "query"), ("to_k", "key"), ("to_v_gate", "value_gate"), ("to_v", "value"), ("to_r", "relation"),
    ("to_out.0", "output+output_gate"), ("to_out", "output"), ("mem_k", "learned_keys"), ("mem_v", "learned_values"),
    ("qk_norm_q_scale", "query_scale"), ("qk_norm_k_scale", "key_scale"), ("head_scale_params", "head_scale"),
    ("ff.0.proj", "up+gate"), ("ff.0.mult_bias", "multiplier"), ("ff.0.0", "up"), ("ff.1", "hidden_norm"),
    ("ff.2", "down"), ("ff.3", "down"), ("residual_scale", "scale"),
    ("gru.weight_ih", "branch.weight"), ("gru.bias_ih", "branch.bias"),
    ("gru.weight_hh", "stream.weight"), ("gru.bias_hh", "stream.bias"),
]


def ported(model, tensors):
    """Zeta's parameters, or their gradients, by our names and in our shapes."""
    result = {}
    for name, tensor in tensors.items():
        for theirs, ours in RENAMED:
            name = name.replace(theirs, ours)
        parts = ["weight" if part == "g" else part for part in name.split(".")]
        if parts[0] == "rel_pos":
            parts = ["dynamic_bias", "norms" if parts[3] == "1" else "layers", parts[2], parts[-1]]
        elif parts[0] == "layers" and parts[2] == "0":
            parts[2:4] = ["output_norm" if parts[3] == "1" else "norm"]
        elif parts[0] == "layers":
            branch = "feed_forward" if model.layer_types[int(parts[1])] == "f" else "attention"
            parts[2] = branch if parts[2] == "1" else "residual"
        tensor = tensor.squeeze() if tensor.dim() == 4 else tensor
        layers = parts[-2].split("+")
        for layer, part in zip(layers, tensor.chunk(len(layers))):
            result[".".join([*parts[:-2], layer, parts[-1]])] = part
    return result


def compare(zeta, suite, theirs, ours, causal):
    """Records Zeta's results as a case, and returns their gaps to those of variants.py."""
    model = (zeta.Decoder if causal else zeta.Encoder)(
        **{"dim": DIM, "depth": 2, "heads": HEADS, "attn_dim_head": WIDTH, "ff_mult": 1, **theirs}).eval()
    options = {"dim": DIM, "depth": 2, "heads": HEADS, "head_dim": WIDTH, "ff_dim": DIM, **ours}
    if "positions" not in options and options.pop("also_rotary", False):
        options["positions"] = "rotary"
    for parameter in model.parameters():
        parameter.data = parameter.data + 0.05 * torch.randn_like(parameter)
    inputs = {"x": normal(2, TOKENS, DIM)}
    if options.pop("mask", False):
        inputs["mask"] = lengths(TOKENS, TOKENS, 4)
    if options.get("cross_attend"):
        inputs |= {"context": normal(2, 5, DIM), "context_mask": lengths(5, 2, 5)}
    if "memories" in options:
        step, options["memories"] = options["memories"] == "ragged", model.num_attn_layers
        inputs |= {f"memory.{i}": normal(2, 3 - step * (i % 3), DIM) for i in range(model.num_attn_layers)}
    leaves = {name: t.requires_grad_() for name, t in inputs.items() if t.is_floating_point()}
    inputs |= leaves

    bend(zeta, model, options.get("top_k", 0), inputs.get("mask"))
    memories = [t for name, t in inputs.items() if name.startswith("memory")]
    want = model(**{name: t for name, t in inputs.items() if "." not in name}, mems=memories or None)
    cotangent = normal(*want.shape)
    want.backward(cotangent)
    named = dict(model.named_parameters())
    gradients = {name: t.grad for name, t in leaves.items()} | ported(model, {n: p.grad for n, p in named.items()})
    parameters = {name: p.detach().requires_grad_() for name, p in ported(model, named).items()}
    kind = "Decoder" if causal else "Encoder"
    suite.record(kind, options, input={n: t.detach() for n, t in inputs.items()}, parameter=parameters,
                 output={"y": want}, cotangent={"y": cotangent}, gradient=gradients)

    got = variants.STACKS[kind](Scope(dict(parameters)), **inputs, **options)
    ours = torch.autograd.grad(got, [*leaves.values(), *parameters.values()], cotangent)
    return gap(got, want), max(map(gap, ours, gradients.values()))


def gap(got, want):
    """What the runner of the cases holds to its tolerance."""
    return ((got - want).abs() / (1 + want.abs() + want.square().mean().sqrt())).nan_to_num(torch.inf).max().item()


def configurations(count):
    alone = [([row], causal) for group in GROUPS for row in group for causal in (True, False)]
    mixed = (([random.choice(group) for group in GROUPS if random.random() < 0.3], random.random() < 0.6)
             for _ in itertools.count())

    def usable(candidates):
        for rows, causal in candidates:
            theirs, ours = ({k: v for row in rows for k, v in row[side].items()} for side in (0, 1))
            if not has_no_twin(ours, causal):
                yield theirs, ours, causal

    return [*usable(alone), *itertools.islice(usable(mixed), count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", default="build/tests/reference_cases")
    parser.add_argument("--mixed", type=int, default=200, help="random combinations of options")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    random.seed(flags.seed)
    suite, zeta = Suite("zeta", flags.seed), load_zeta()
    gaps = [compare(zeta, suite, *each) for each in configurations(flags.mixed)]
    for case, own in zip(suite.cases, gaps):
        if max(own) > 1e-9:
            print(f"{case['name']} differs by {own}: {case['options']}")
    values, gradients = map(max, zip(*gaps))
    print(f"variants.py, in {len(gaps)} configurations: values {values:.1e}, gradients {gradients:.1e}")
    with tempfile.TemporaryDirectory() as folder:
        suite.write(folder)
        status = subprocess.run([flags.runner, folder]).returncode
    sys.exit(status or max(values, gradients) > 1e-9)


if __name__ == "__main__":
    main()
