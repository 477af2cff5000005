"""More of ops.py: sorting, selection, rounding, pooling, resizing and the norms over channels."""

import torch
import torch.nn.functional as F


def axes_of(x, axes):
    return axes or list(range(x.dim()))


def prod(x, axes=None, keep_dims=False):
    for axis in sorted((axis % x.dim() for axis in axes_of(x, axes)), reverse=True):
        x = x.prod(axis, keepdim=keep_dims)
    return x


def sort(x, axis, descending=False):
    return dict(zip(("values", "indices"), x.sort(dim=axis, descending=descending, stable=True)))


def kl_divergence(x, targets, log_targets=False, reduction="mean"):
    """One loss for each row of the last axis."""
    rows = F.kl_div(x, targets, reduction="none", log_target=log_targets).sum(-1)
    return rows if reduction == "none" else getattr(rows, reduction)()


def soft_cross_entropy(logits, targets, class_weight=None, label_smoothing=0.0, reduction="mean"):
    weight = None if class_weight is None else class_weight.detach()
    loss = F.cross_entropy(logits.flatten(0, -2), targets.flatten(0, -2), weight,
                           label_smoothing=label_smoothing, reduction=reduction)
    return loss.reshape(logits.shape[:-1]) if reduction == "none" else loss


def spatial(name, x):
    return getattr(F, f"{name}{x.dim() - 2}d")


def max_pool(x, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
    return spatial("max_pool", x)(x, kernel, stride, padding, dilation, ceil_mode=ceil_mode)


def avg_pool(x, kernel, stride=None, padding=0, ceil_mode=False, count_padding=True):
    return spatial("avg_pool", x)(x, kernel, stride, padding, ceil_mode, count_padding)


def interpolate(x, size=None, factor=None, mode="nearest", align_corners=False, antialias=False):
    if mode.startswith("nearest"):
        return F.interpolate(x, size, factor, mode.replace("_", "-"))
    if mode == "linear":
        mode = ["linear", "bilinear", "trilinear"][x.dim() - 3]
    return F.interpolate(x, size, factor, mode, align_corners, antialias=antialias)


def batch_norm(x, weight=None, bias=None, mean=None, variance=None, training=False, momentum=0.1,
               eps=1e-5):
    if mean is None:
        return F.batch_norm(x, None, None, weight, bias, True, momentum, eps)
    mean, variance = mean.detach().clone(), variance.detach().clone()
    y = F.batch_norm(x, mean, variance, weight, bias, training, momentum, eps)
    return {"y": y, "mean": mean, "variance": variance}


ARRAY_OPS = {
    # Where PyTorch gives a gradient of zeros, reel gives a constant.
    **{name: lambda x, name=name: getattr(torch, name)(x).detach()
       for name in ("floor", "ceil", "round", "trunc")},
    "floor_divide": lambda a, b: torch.floor_divide(a, b).detach(),
    "remainder": lambda a, b: torch.remainder(a, b),
    "lerp": lambda a, b, weight: torch.lerp(a, b, weight),
    "stddev": lambda x, axes=None, keep_dims=False, correction=1:
        x.std(axes_of(x, axes), keepdim=keep_dims, correction=correction),
    "vector_norm": lambda x, axes=None, keep_dims=False, order=2:
        torch.linalg.vector_norm(x, order, axes_of(x, axes), keep_dims),
    "normalize": lambda x, axis: F.normalize(x, dim=axis),
    "cosine_similarity": lambda a, b, axis: F.cosine_similarity(a, b, axis, eps=1e-12),
    "argmin": lambda x, axis: x.argmin(axis),
    "argsort": lambda x, axis, descending=False: sort(x, axis, descending)["indices"],
    "nonzero": lambda x: x.nonzero(),
    "masked_select": lambda x, mask: x.masked_select(mask),
    "masked_rows": lambda x, mask: x[mask],
    "index_add": lambda x, indices, source, axis: x.index_add(axis, indices, source),
    "repeat": lambda x, counts: x.repeat(counts),
    "repeat_interleave": lambda x, count, axis: x.repeat_interleave(count, axis),
    "roll": lambda x, shifts, axes: x.roll(shifts, axes),
    "einsum": lambda equation, **operands: torch.einsum(equation, *operands.values()),
    "huber_loss": lambda x, targets, **options: F.huber_loss(x, targets, **options),
    "adaptive_max_pool": lambda x, size: spatial("adaptive_max_pool", x)(x, size),
    "adaptive_avg_pool": lambda x, size: spatial("adaptive_avg_pool", x)(x, size),
    "group_norm": lambda x, groups, weight=None, bias=None, eps=1e-5:
        F.group_norm(x, groups, weight, bias, eps),
    "upsample": interpolate,
    **{f.__name__: f for f in (prod, sort, kl_divergence, soft_cross_entropy, max_pool, avg_pool,
                               interpolate, batch_norm)},
}
