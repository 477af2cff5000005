"""The families of write_cases.py for array_ops.py and ports.py."""

import math

import torch

from suite import booleans, integers, lengths, normal, positive, values


def rounding(s):
    for kind in ("floor", "ceil", "round", "trunc"):
        s.add(kind, x=values([-3e20, -2.5, -1.5, -1, -0.5, -0.25, 0, 0.49999997, 0.5, 1.5, 2.5,
                              2.75, 8388607.5, 5e9, math.inf]))
        s.add(kind, x=integers(9, 3) - 4)
        s.refuse(kind, "bool has no arithmetic", x=booleans(2))
    for kind in ("floor_divide", "remainder"):
        s.add(kind, a=torch.arange(-7, 8)[:, None], b=torch.tensor([-3, -1, 2, 7]))
        s.add(kind, a=values([-7.5, -6, -0.25, 0, 1, 6, 7.5])[:, None], b=values([-2, 0.1, 1.5]))
        s.refuse(kind, "an integer divisor is 0", a=integers(5, 2), b=torch.tensor([1, 0]))
        s.refuse(kind, "dtypes differ", a=normal(2), b=integers(3, 2) + 1)
    s.add("lerp", a=normal(2, 5), b=normal(5), weight=normal(2, 1))
    s.refuse("lerp", "shapes do not broadcast", a=normal(2), b=normal(2), weight=normal(3))
    s.refuse("lerp", "integers", a=integers(3, 2), b=integers(3, 2), weight=integers(2, 2))


def statistics(s):
    for kind in ("prod", "stddev", "vector_norm"):
        s.add(kind, x=normal(2, 3))
        s.add(kind, x=normal(3, 2, 7), axes=[0, -1], keep_dims=True)
        s.add(kind, x=values([[2, 0, 3], [0, 0, 5], [0, 0, 0], [2, 2, 2]]), axes=[1])
        s.refuse(kind, "no such axis", x=normal(2, 3), axes=[2])
    s.add("prod", x=normal(0, 2), axes=[0])
    s.add("prod", x=integers(7, 2, 5) - 3, axes=[1])
    s.add("stddev", x=normal(2, 5), axes=[1], correction=0)
    for order in (0.5, 1, 3, math.inf):
        s.add("vector_norm", x=values([[1, -2, 0], [0, 0, 0], [3, -3, 1]]), axes=[1], order=order)
    s.refuse("vector_norm", "the order is not positive", x=normal(3), order=0)
    s.add("normalize", x=normal(3, 4), axis=0)
    s.add("normalize", x=values([[0, 0], [3, 4]]), axis=1)
    s.refuse("normalize", "integers", x=integers(3, 2), axis=0)
    s.add("cosine_similarity", a=normal(2, 1, 5), b=normal(3, 5), axis=-1)
    s.add("cosine_similarity", a=values([[0, 0], [3, 4]]), b=normal(2, 2), axis=1)
    s.refuse("cosine_similarity", "widths differ", a=normal(2, 3), b=normal(2, 4), axis=1)


def selection(s):
    for kind in ("sort", "argsort"):
        for descending in (False, True):
            s.add(kind, x=normal(5, 2), axis=0, descending=descending)
            s.add(kind, x=integers(5, 40) - 2.0, axis=-1, descending=descending)
        s.refuse(kind, "no such axis", x=normal(3), axis=1)
    s.add("sort", x=integers(99, 2, 33) - 50, axis=1)
    s.add("sort", x=booleans(9), axis=0)
    s.add("argsort", x=values([1, math.nan, -math.inf, 0, -0.0, math.inf] * 6), axis=0)
    s.add("argmin", x=values([[4, 1, 1], [0, math.nan, -2]]), axis=1)
    s.add("argmin", x=torch.tensor([[3, 2**63 - 1], [-2**63, 5]]), axis=0)
    s.refuse("argmin", "nothing to choose from", x=normal(2, 0), axis=1)
    for x in (booleans(2, 3, 4), values([0, -1, 0, math.nan]), integers(1, 2, 2), values(3)):
        s.add("nonzero", x=x)
    s.add("masked_select", x=normal(3, 1, 4), mask=booleans(2, 4))
    s.add("masked_rows", x=normal(2, 3, 2), mask=booleans(2, 3))
    for kind in ("masked_select", "masked_rows"):
        s.add(kind, x=normal(2, 2), mask=torch.tensor([False, False]))
        s.refuse(kind, "the mask is not bool", x=normal(2), mask=integers(2, 2))
        s.refuse(kind, "the mask does not fit", x=normal(2, 2), mask=booleans(3))
    for axis, source in ((0, normal(5, 4)), (-1, normal(3, 5))):
        s.add("index_add", x=normal(3, 4), indices=integers(3, 5), source=source, axis=axis)
    for why, index, source in (("past the end", 2, normal(1)), ("another shape", 0, normal(2))):
        s.refuse("index_add", why, x=normal(2), indices=torch.tensor([index]), source=source, axis=0)
    for counts in ([2, 3], [2, 1, 1], [0, 2]):
        s.add("repeat", x=normal(2, 1), counts=counts)
    for counts in ([2], [1, -1]):
        s.refuse("repeat", "a count is missing or negative", x=normal(2, 3), counts=counts)
    s.add("repeat_interleave", x=normal(2, 3), count=2, axis=-2)
    s.refuse("repeat_interleave", "the count is negative", x=normal(2), count=-1, axis=0)
    s.add("roll", x=normal(3, 5), shifts=[1, -12], axes=[0, -1])
    s.refuse("roll", "a shift has no axis", x=normal(3, 5), shifts=[1, 2], axes=[0])


def equations(s):
    def operands(shapes):
        return {name: normal(*shape) if shape else normal(1)[0] for name, shape in zip("abc", shapes)}

    for equation, *shapes in [
        ("ij,jk->ik", (2, 3), (3, 4)), ("bhid, bhjd -> bijh", (2, 2, 2, 3), (2, 2, 3, 3)),
        ("ba", (2, 3)), ("aB,Bc", (2, 3), (3, 2)), ("ii", (3, 3)), ("iji->ji", (2, 3, 2)),
        ("iii->i", (2, 2, 2)), ("i,j", (2,), (3,)), ("bi,bi->b", (2, 3), (2, 3)), (",i->", (), (3,)),
        ("...ij,...jk", (2, 1, 2, 3), (3, 3, 2)), ("i...->...", (2, 3, 2)), ("i...->i", (2, 3)),
        ("ij,jk->ik", (2, 1), (3, 2)), ("ij,jk->ik", (2, 0), (0, 2)),
        ("bi,oij,bj->bo", (2, 3), (2, 3, 4), (2, 4)), ("ij,kl,jk->il", (2, 3), (4, 2), (3, 4)),
    ]:
        s.add("einsum", equation=equation, **operands(shapes))
    s.add("einsum", equation="ij,jk", a=integers(5, 2, 3), b=integers(5, 3, 2))
    for equation, why in [
        ("ij", "an operand has no subscripts"), ("ij,ij", "sizes differ"), ("i,jk", "too few letters"),
        ("ijk...,jk", "too many letters"), ("ij,jk->il", "an unknown output"), ("ij,jk->ii", "a repeat"),
        ("i1,1k", "not a letter"), ("......,jk", "two ellipses"), ("ii,jk", "no diagonal"),
    ]:
        s.refuse("einsum", why, equation=equation, a=normal(2, 3), b=normal(3, 2))


def soft_losses(s):
    targets = normal(2, 3, 4).softmax(-1)
    for options in [{}, {"reduction": "none", "label_smoothing": 0.2},
                    {"class_weight": positive(4), "label_smoothing": 0.1}]:
        s.add("soft_cross_entropy", ["class_weight"], logits=normal(2, 3, 4, scale=9), targets=targets,
              **options)
    s.refuse("soft_cross_entropy", "the targets broadcast", logits=normal(2, 4), targets=positive(1, 4))
    s.add("kl_divergence", x=normal(2, 3, 4).log_softmax(-1), targets=targets)
    s.add("kl_divergence", x=normal(2, 4), targets=targets[0, :2].log(), log_targets=True, reduction="none")
    s.add("kl_divergence", ["targets"], x=normal(3), targets=values([0, 0.25, 0.75]), reduction="sum")
    s.refuse("kl_divergence", "a target is negative", x=normal(2), targets=values([-1, 2]))
    s.add("huber_loss", x=normal(21), targets=normal(21))
    s.add("huber_loss", x=values([-3, -0.5, 0, 0.25, 2]), targets=torch.zeros(5), delta=0.5, reduction="none")
    s.refuse("huber_loss", "delta is not positive", x=normal(2), targets=normal(2), delta=0)
    for kind in ("kl_divergence", "huber_loss"):
        s.refuse(kind, "the targets broadcast", x=normal(2, 3), targets=positive(3))


def arrays(s):
    for part in (rounding, statistics, selection, equations, soft_losses):
        part(s)


def pooling(s):
    line, image, volume = normal(1, 2, 9), normal(1, 1, 5, 6), normal(1, 1, 3, 4, 3)
    for kind in ("max_pool", "avg_pool"):
        s.add(kind, x=image, kernel=[2, 2])
        s.add(kind, x=image, kernel=[3, 2], stride=[2, 3], padding=1, ceil_mode=True)
        s.add(kind, x=line, kernel=[4], stride=3, padding=1, ceil_mode=True)
        s.add(kind, x=volume, kernel=[2, 3, 2], stride=[1, 2, 1], padding=[0, 1, 0])
        s.refuse(kind, "the kernel has too few axes", x=image, kernel=[2])
        s.refuse(kind, "the kernel is too large", x=line, kernel=[10])
        s.refuse(kind, "the padding is over half the kernel", x=line, kernel=[3], padding=2)
        s.refuse(kind, "the stride is 0", x=line, kernel=[3], stride=0)
    s.add("max_pool", x=image, kernel=[3, 2], stride=1, padding=1, dilation=[2, 3])
    s.add("max_pool", x=integers(2, 1, 1, 5, 6) - 3.0, kernel=[3, 3], stride=2, padding=1)
    s.add("avg_pool", x=image, kernel=[3, 3], stride=2, padding=1, ceil_mode=True, count_padding=False)
    for kind in ("adaptive_max_pool", "adaptive_avg_pool"):
        for x, size in ((line, [4]), (image, [1, 1]), (image, [7, 4]), (volume, [2, 3, 1])):
            s.add(kind, x=x, size=size)
        s.refuse(kind, "a size is 0", x=line, size=[0])


def resizing(s):
    line, image, volume = normal(2, 1, 5), normal(1, 1, 4, 7), normal(1, 1, 2, 3, 2)
    for mode in ("nearest", "nearest_exact", "linear"):
        s.add("interpolate", x=line, size=[12], mode=mode)
        s.add("interpolate", x=volume, size=[3, 2, 4], mode=mode)
    for mode in ("nearest", "linear", "bicubic"):
        s.add("interpolate", x=image, size=[7, 3], mode=mode)
        s.add("upsample", x=image, factor=1.3, mode=mode)
    for mode in ("linear", "bicubic"):
        for size in ([6, 3], [1, 9]):
            s.add("interpolate", x=image, size=size, mode=mode, align_corners=True)
            s.add("interpolate", x=image, size=size, mode=mode, antialias=True)
    s.refuse("interpolate", "the size has too few axes", x=image, size=[3])
    s.refuse("interpolate", "nearest has no corners to align", x=line, size=[3], align_corners=True)
    s.refuse("interpolate", "integers", x=integers(3, 1, 1, 2), size=[3], mode="linear")
    for factor in (0.1, -2, math.nan):
        s.refuse("upsample", "nothing is left", x=line, factor=factor)


def channel_norms(s):
    def affine():
        return {"weight": normal(4), "bias": normal(4)}

    running = {"mean": normal(4), "variance": positive(4)}
    for x in (normal(3, 4), normal(2, 4, 2, 3) + 2):
        s.add("batch_norm", running, x=x, **affine(), **running)
        s.add("batch_norm", running, x=x, **affine(), **running, training=True, momentum=0.3)
        s.add("group_norm", x=x, groups=1 if x.dim() == 2 else 2, **affine(), eps=0.01)
    # The mean is large.
    s.add("batch_norm", x=integers(9, 2, 2, 3) + 1e5)
    s.add("group_norm", x=integers(9, 2, 2, 3) + 1e5, groups=2)
    s.refuse("batch_norm", "one value for each channel", x=normal(1, 4), **running, training=True)
    s.refuse("batch_norm", "the variance is missing", x=normal(2, 4), mean=normal(4))
    s.refuse("batch_norm", "the channels differ", x=normal(2, 3), **running)
    s.refuse("batch_norm", "the momentum is above 1", x=normal(2, 4), momentum=2)
    s.refuse("group_norm", "the groups do not divide the channels", x=normal(2, 4, 2), groups=3)
    s.refuse("group_norm", "the channels differ", x=normal(2, 6, 2), groups=2, **affine())


def depthwise(s):
    for size, kernel, options in [
        ((5, 4), (3, 3), {"padding": 1}), ((6, 5), (3, 2), {"stride": 2, "padding": [1, 0]}),
        ((11,), (3,), {"stride": 3, "dilation": 2}), ((3, 2, 4), (2, 1, 2), {"stride": [1, 1, 2]}),
    ]:
        s.add("conv", x=normal(1, 2, *size), weight=normal(2, 1, *kernel), bias=normal(2), groups=2,
              **options)


def images(s):
    for part in (pooling, resizing, channel_norms, depthwise):
        part(s)


def ports(s):
    s.add("BatchNorm", x=normal(3, 2, 2), momentum=None, affine=True)
    s.add("BatchNorm", x=normal(4, 2), momentum=0.25, affine=False)
    for kind, states in (("GRU", ["hidden"]), ("LSTM", ["hidden", "cell"])):
        s.add(kind, x=normal(2, 3, 2), size=3, bias=False)
        s.add(kind, x=normal(3, 4, 3), size=2, layers=2, bidirectional=True, mask=lengths(4, 2, 4, 1),
              **{name: normal(4, 3, 2) for name in states})
        s.refuse(kind, "the state has another batch", x=normal(2, 3, 2), size=3, hidden=normal(1, 1, 3))
        s.refuse(kind, "there are no steps", x=normal(2, 0, 2), size=3)
    s.refuse("GRU", "a GRU has no cell", x=normal(1, 1, 2), size=2, cell=normal(1, 1, 2))
    for kind, top_k in (("MixtureOfExperts", 1), ("MixtureOfExperts", 2), ("SparseMixture", 2)):
        s.add(kind, x=normal(24, 3), hidden_size=4, experts=3, top_k=top_k)
    s.refuse("MixtureOfExperts", "too few experts", x=normal(2, 3), hidden_size=4, experts=2, top_k=3)
    s.add("ResNetBlock", x=normal(2, 3, 5, 4))
    s.add("UNet", x=normal(2, 1, 6, 4))
    s.add("GruClassifier", ids=integers(7, 2, 5))
    s.add("DiffusionUNet", x=normal(2, 2, 4, 6), steps=integers(50, 2))
