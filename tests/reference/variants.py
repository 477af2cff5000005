"""What a stack computes at inference with its rarer options, beyond those of modules.py.

A stack with `memories = k` has k self-attention sublayers, and may take "memory.0" and so on.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F

import modules
import ops
from modules import linear, merge_heads, project_heads


@dataclass
class Options(modules.StackOptions):
    score_scale: float | None = None  # 1 / sqrt(head_dim), or 10 in cosine attention
    rotary_factor: float = 1.0
    norm_weight: bool = True
    talking_heads: bool = False
    top_k: int = 0
    learned_keys: int = 0
    zero_key: bool = False
    cosine_groups: int | None = None
    cosine_scale: bool = False
    shared_kv: bool = False
    tensor_product: bool = False
    head_scale: bool = False
    gate_values: bool = False
    gate_output: bool = False
    glu_multiplier: bool = False
    hidden_norm: bool = False
    also_rotary: bool = False
    xpos_scale_base: float = 0.0
    alibi_heads: int = 0  # all
    dynamic_depth: int = 2
    dynamic_log_distance: bool = False
    dynamic_norm: bool = False
    residual_scale: float = 1.0
    learned_residual_scale: bool = False
    gated_residual: bool = False
    deepnorm: bool = False
    dual: bool = False
    dual_scale: float = 1.0
    par_ratio: int = 0
    shift_tokens: int = 0
    shifts: list | None = None  # one for each sublayer


def sublayer_order(o):
    usual = modules.sublayer_order(o)
    if not o.par_ratio:
        return usual
    core = usual[:len(usual) // o.depth].replace("f", "")
    blocks, early = len(usual) // o.par_ratio, 2 * len(usual) // 3
    return (core.ljust((early + early // blocks) // blocks, "f") * blocks).ljust(len(usual), "f")


def layer_norm(scope, x):
    size = x.shape[-1]
    return ops.layer_norm(x, scope.parameter("weight", size, mean=1.0), scope.parameter("bias", size))


def norm(scope, x, o):
    if o.norm == "scale":
        return F.normalize(x, dim=-1, eps=o.norm_eps) * scope.parameter("weight", 1, mean=o.dim**0.5)
    if o.norm_weight:
        return modules.norm(scope, x, o)
    if o.norm == "rms":
        return ops.rms_norm(x, eps=o.norm_eps)
    return ops.layer_norm(x, None, scope.parameter("bias", o.dim) if o.norm_bias else None, eps=o.norm_eps)


def feed_forward(scope, x, o):
    activate, size = ops.ACTIVATIONS[o.activation], o.ff_dim or 4 * o.dim
    hidden = linear(scope["up"], x, size, o.ff_bias)
    hidden = hidden * activate(linear(scope["gate"], x, size, o.ff_bias)) if o.glu else activate(hidden)
    if o.glu_multiplier:
        hidden = hidden * scope.parameter("multiplier", size, mean=1.0)
    if o.hidden_norm:
        hidden = layer_norm(scope["hidden_norm"], hidden)
    return linear(scope["down"], hidden, o.dim, o.ff_bias) * (0.5 if o.macaron else 1)


def position_bias(scope, behind, causal, o):
    """[heads, n, m], for keys that lie `behind` [n, m] their queries."""
    if o.positions == "alibi":
        slopes = modules.alibi_slopes(o.alibi_heads or o.heads)
        return -F.pad(slopes, (0, o.heads - len(slopes)))[:, None, None] * behind.abs()
    if o.positions == "relative":
        table = scope["relative_bias"].parameter("weight", o.relative_buckets, o.heads)
        return table[behind.clone().apply_(lambda d: modules.relative_bucket(d, causal, o))].permute(2, 0, 1)
    if o.positions != "dynamic":
        return 0
    network, x = scope["dynamic_bias"], behind[..., None].double()
    x = x.sign() * x.abs().log1p() if o.dynamic_log_distance else x
    for i in range(o.dynamic_depth):
        x = linear(network["layers"][i], x, o.dim // 4, True)
        x = F.silu(layer_norm(network["norms"][i], x) if o.dynamic_norm else x)
    return linear(network["layers"][o.dynamic_depth], x, o.heads, True).permute(2, 0, 1)


def rotate(x, first, sign, o):
    """x's tokens count on from position `first`. xPos fades with sign 1, and grows with -1."""
    dims = o.rotary_dims or x.shape[-1]
    positions = first + torch.arange(x.shape[-2]).double()
    phase = ops.angles(positions / o.rotary_factor, dims, o.rotary_base)
    a, b = x[..., :dims].chunk(2, -1)
    turned = torch.complex(a, b) * torch.polar(torch.ones_like(phase), phase)
    if o.xpos_scale_base:
        fades = (torch.arange(0, dims, 2) / dims + 0.4) / 1.4
        turned = turned * fades ** (sign * positions[:, None] / o.xpos_scale_base)
    return torch.cat([turned.real, turned.imag, x[..., dims:]], -1)


def normalize_heads(scope, name, x, o, groups):
    if o.qk_norm:
        return modules.norm(scope[f"{name}_norm"], x, o, "rms")
    if not o.cosine_groups:
        return x
    x = F.normalize(x.unflatten(-1, (groups, -1)), dim=-1).flatten(-2)
    return x * scope.parameter(f"{name}_scale", x.shape[-1], mean=1.0) if o.cosine_scale else x


def talk(scope, name, x, o):
    if not o.talking_heads:
        return x
    return torch.einsum("gh,bhij->bgij", scope.parameter(name, o.heads, o.heads), x)


def weigh(scores, visible, o):
    scores = scores.masked_fill(~visible, -math.inf)
    if 0 < o.top_k < scores.shape[-1]:
        scores = scores.masked_fill(scores < scores.topk(o.top_k).values[..., -1:], -math.inf)
    return ops.attention_weights(F.pad(scores, (int(o.zero_key), 0)))[..., int(o.zero_key):]


def attend(root, scope, x, source, real, carried, o, is_self, causal):
    """Returns the branch's output, its scores before masking, and its weights."""
    width, kv_heads = o.head_dim or o.dim // o.heads, o.kv_heads or o.heads
    value_width, batch = o.value_head_dim or width, len(x)
    q = project_heads(scope["query"], x, o.heads, width, o.attention_bias)
    k = project_heads(scope["key"], source, kv_heads, width, o.attention_bias)
    v = k if o.shared_kv else project_heads(scope["value"], source, kv_heads, value_width, o.attention_bias)
    q = normalize_heads(scope, "query", q, o, o.cosine_groups)
    k = normalize_heads(scope, "key", k, o, o.cosine_groups)
    if is_self and (o.positions == "rotary" or o.also_rotary):
        q, k = rotate(q, 0, 1, o), rotate(k, x.shape[1] - source.shape[1], -1, o)
    if o.learned_keys:
        keys = normalize_heads(scope, "key", scope.parameter("learned_keys", kv_heads, o.learned_keys, width), o, 1)
        values = scope.parameter("learned_values", kv_heads, o.learned_keys, value_width)
        k, v = (torch.cat([first.expand(batch, -1, -1, -1), t], -2) for first, t in ((keys, k), (values, v)))

    scale = o.score_scale or (10 if o.cosine_groups else None)
    scores = talk(scope, "score_mix", ops.attention_scores(q, k, carried, scale), o)
    visible = F.pad(real, (o.learned_keys, 0), value=True)[:, None, None]
    if is_self:
        behind = ops.distances(*scores.shape[-2:])
        scores = scores + position_bias(root, behind, causal, o)
        visible = visible & ((behind >= 0) | (not causal)) & (behind.abs() < (o.window or math.inf))
    weights = weigh(scores, visible, o)

    mixed = talk(scope, "weight_mix", weights, o) @ ops.share_heads(v, o.heads)
    if o.tensor_product:
        mixed = mixed * (1 + ops.share_heads(project_heads(scope["relation"], x, kv_heads, value_width, False), o.heads))
    if o.head_scale:
        mixed = mixed * scope.parameter("head_scale", o.heads, mean=1.0)[:, None, None]
    mixed = merge_heads(mixed)
    if o.gate_values:
        mixed = mixed * linear(scope["value_gate"], x, mixed.shape[-1], True).sigmoid()
    y = linear(scope["output"], mixed, o.dim, o.attention_bias)
    if o.gate_output:
        y = y * linear(scope["output_gate"], mixed, o.dim, o.attention_bias).sigmoid()
    return y, scores, weights


def shift(x, reach, real, causal):
    offsets = range(0 if causal else -reach, reach + 1)
    width, behind = x.shape[-1] // len(offsets), ops.distances(x.shape[1], x.shape[1])
    parts = [((behind == offset) & (real[:, None] | (offset == 0))).double() @ x[..., i * width:(i + 1) * width]
             for i, offset in enumerate(offsets)]
    return torch.cat([*parts, x[..., len(offsets) * width:]], -1)


def join(scope, y, x, o):
    if o.learned_residual_scale or o.deepnorm:
        x = x * scope.parameter("scale", o.dim, mean=1.0)
    if not o.gated_residual:
        return y + x * ((2 * o.depth) ** 0.25 if o.deepnorm else o.residual_scale)
    weights = [scope[side].parameter("weight", 3 * o.dim, o.dim) for side in ("branch", "stream")]
    biases = [scope[side].parameter("bias", 3 * o.dim) for side in ("branch", "stream")]
    return torch.gru_cell(y.flatten(0, 1), x.flatten(0, 1), *weights, *biases).view_as(x)


def all_real(x, mask):
    return torch.ones(x.shape[:2], dtype=torch.bool) if mask is None else mask


def stack(scope, x, causal, mask=None, context=None, context_mask=None, memories=0, memory_mask=None,
          return_hiddens=False, **options):
    remembered = [options.pop(f"memory.{i}", None) for i in range(memories)]
    o = Options(**options)
    is_post, real = o.norm_position == "post" or o.deepnorm or o.dual, all_real(x, mask)
    carries = {"a": o.residual_attn, "c": o.cross_residual_attn}
    carried, record, second = {}, {}, x
    for i, kind in enumerate(sublayer_order(o)):
        layer = scope["layers"][i]
        record[f"hidden.{i}"] = x
        y = x if is_post else norm(layer["norm"], x, o)
        y = shift(y, o.shifts[i] if o.shifts else o.shift_tokens, real, causal)
        if kind == "f":
            y = feed_forward(layer["feed_forward"], y, o)
        else:
            source = (y, real) if kind == "a" else (context, all_real(context, context_mask))
            if kind == "a" and remembered and (memory := remembered.pop(0)) is not None:
                earlier = all_real(memory, memory_mask)[:, -memory.shape[1]:]
                source = torch.cat([memory, y], 1), torch.cat([earlier, real], 1)
            y, scores, record[f"attention.{i}"] = attend(
                scope, layer["attention"], y, *source, carried.get(kind), o, kind == "a", causal)
            carried[kind] = scores if carries[kind] else None
            y = y * real[..., None]
        second = second + y
        x = join(layer["residual"], norm(layer["output_norm"], y, o) if o.norm_position == "sandwich" else y, x, o)
        x = norm(layer["norm"], x, o) if is_post else x
    record[f"hidden.{i + 1}"] = x
    if o.dual:
        x = x + norm(scope["final_norm"], second * o.dual_scale, o)
    y = x if is_post else norm(scope["final_norm"], x, o)
    return {"y": y, **record} if return_hiddens else y


STACKS = {
    "Encoder": lambda scope, x, **arguments: stack(scope, x, False, **arguments),
    "Decoder": lambda scope, x, **arguments: stack(scope, x, True, **arguments),
}
