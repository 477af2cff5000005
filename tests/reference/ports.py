"""Models as a PyTorch user writes them. tests/reference_cases/ports.cpp has each, line for line."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class ResNetBlock(nn.Module):
    def __init__(self, channels, out, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, out, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out)
        self.conv2 = nn.Conv2d(out, out, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(out)
        self.downsample = nn.Sequential(nn.Conv2d(channels, out, 1, stride, bias=False),
                                        nn.BatchNorm2d(out))

    def forward(self, x):
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


def double_conv(channels, out):
    return nn.Sequential(
        nn.Conv2d(channels, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU(),
        nn.Conv2d(out, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, channels, width, classes):
        super().__init__()
        self.top = double_conv(channels, width)
        self.pool = nn.MaxPool2d(2)
        self.bottom = double_conv(width, 2 * width)
        self.up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.merge = double_conv(3 * width, width)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x):
        skip = self.top(x)
        y = self.up(self.bottom(self.pool(skip)))
        return self.head(self.merge(torch.cat([skip, y], 1)))


class GruClassifier(nn.Module):
    def __init__(self, vocab, dim, classes):
        super().__init__()
        self.tokens = nn.Embedding(vocab, dim)
        self.gru = nn.GRU(dim, dim, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * dim, classes)

    def forward(self, ids):
        _, h = self.gru(self.tokens(ids))
        return self.head(torch.cat([h[-2], h[-1]], 1))


class Expert(nn.Module):
    def __init__(self, dim, hidden):
        super().__init__()
        self.up = nn.Linear(dim, hidden, bias=False)
        self.gate = nn.Linear(dim, hidden, bias=False)
        self.down = nn.Linear(hidden, dim, bias=False)

    def forward(self, x):
        return self.down(self.up(x) * F.silu(self.gate(x)))


class SparseMixture(nn.Module):
    def __init__(self, dim, hidden, count, k):
        super().__init__()
        self.k = k
        self.router = nn.Linear(dim, count, bias=False)
        self.experts = nn.ModuleList(Expert(dim, hidden) for _ in range(count))

    def forward(self, x):
        probabilities = self.router(x).softmax(-1)
        weights, chosen = probabilities.topk(self.k)
        if self.k > 1:
            weights = weights / weights.sum(-1, keepdim=True)
        y = torch.zeros_like(x)
        for i, expert in enumerate(self.experts):
            rows = (chosen == i).nonzero()[:, 0]
            y = y.index_add(0, rows, expert(x[rows]) * weights[chosen == i].unsqueeze(1))
        load = F.one_hot(chosen, len(self.experts)).to(x.dtype).mean((0, 1))
        return {"y": y, "balance": len(self.experts) * (load * probabilities.mean(0)).sum()}


class TimedBlock(nn.Module):
    def __init__(self, channels, out, time_dim):
        super().__init__()
        self.norm1 = nn.GroupNorm(2, channels)
        self.conv1 = nn.Conv2d(channels, out, 3, padding=1)
        self.time = nn.Linear(time_dim, out)
        self.norm2 = nn.GroupNorm(2, out)
        self.conv2 = nn.Conv2d(out, out, 3, padding=1, groups=out)
        self.skip = nn.Conv2d(channels, out, 1)

    def forward(self, x, t):
        y = self.conv1(F.silu(self.norm1(x))) + self.time(F.silu(t))[:, :, None, None]
        return self.conv2(F.silu(self.norm2(y))) + self.skip(x)


class PixelAttention(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.GroupNorm(1, channels)
        self.qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.out = nn.Conv2d(channels, channels, 1)

    def forward(self, x):
        qkv = self.qkv(self.norm(x)).flatten(2).split([x.size(1)] * 3, 1)
        scores = torch.einsum("bci,bcj->bij", qkv[0], qkv[1]) / math.sqrt(x.size(1))
        return x + self.out(torch.einsum("bij,bcj->bci", scores.softmax(-1), qkv[2]).reshape(x.shape))


class DiffusionUNet(nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        self.time = nn.Sequential(nn.Linear(8, width), nn.SiLU(), nn.Linear(width, width))
        self.stem = nn.Conv2d(channels, width, 3, padding=1)
        self.encode = TimedBlock(width, width, width)
        self.down = nn.Conv2d(width, width, 3, 2, 1)
        self.attend = PixelAttention(width)
        self.up = nn.ConvTranspose2d(width, width, 4, 2, 1)
        self.decode = TimedBlock(2 * width, width, width)
        self.head = nn.Conv2d(width, channels, 1)

    def forward(self, x, steps):
        angles = steps.to(x.dtype)[:, None] * torch.linspace(0, -6, 4).exp()
        t = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        skip = self.encode(self.stem(x), t)
        y = self.up(self.attend(self.down(skip)))
        return self.head(self.decode(torch.cat([skip, y], 1), t))


def called(model, scope, *inputs):
    """Calls the model with the scope's parameters in place of its own."""
    parameters = {name: scope.parameter(name, *p.shape, mean=float(bool((p == 1).all())))
                  for name, p in model.named_parameters()}
    return torch.func.functional_call(model, parameters, inputs)


def trained_then_frozen(model, scope, x):
    """Two calls in training and one at inference, and the buffers that those leave."""
    called(model, scope, 2 * x + 1)
    outputs = {"training": called(model, scope, x), "inference": called(model.eval(), scope, x)}
    return {**outputs, **dict(model.named_buffers())}


def recurrent(kind):
    def run(scope, x, size, hidden=None, cell=None, mask=None, layers=1, **options):
        model = kind(x.size(-1), size, layers, batch_first=True, **options)
        given = x if mask is None else pack_padded_sequence(x, mask.sum(1), True, False)
        y, state = called(model, scope, given, hidden if cell is None else (hidden, cell))
        y = y if mask is None else pad_packed_sequence(y, True, total_length=x.size(1))[0]
        return {"y": y, **dict(zip(("hidden", "cell"), state if kind is nn.LSTM else [state]))}

    return run


def mixture(scope, x, hidden_size, experts, top_k):
    return called(SparseMixture(x.size(-1), hidden_size, experts, top_k), scope, x)


PORTS = {
    "BatchNorm": lambda scope, x, momentum, affine:
        trained_then_frozen(nn.BatchNorm1d(x.size(1), momentum=momentum, affine=affine), scope, x),
    "GRU": recurrent(nn.GRU),
    "LSTM": recurrent(nn.LSTM),
    "MixtureOfExperts": mixture,
    "SparseMixture": mixture,
    "ResNetBlock": lambda scope, x: trained_then_frozen(ResNetBlock(3, 4, 2), scope, x),
    "UNet": lambda scope, x: trained_then_frozen(UNet(1, 2, 3), scope, x),
    "GruClassifier": lambda scope, ids: called(GruClassifier(7, 3, 2), scope, ids),
    "DiffusionUNet": lambda scope, x, steps: called(DiffusionUNet(2, 4), scope, x, steps),
}
