"""Networks in which members attend to each other. None has a weight that depends on their number.

Each takes features by run, member and feature, and flags for the members that are present.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention

from metaopt.inputs.errors import InputError

_GLEET_FEATURES, _AFL_SCALARS = 9, 3


class Block(nn.Module):
    """h = norm(x + attention(x)), then norm(h + MLP(h)).

    With `joint_norm`, all of a run's members and channels are normalised as one, with no scale.
    """

    def __init__(self, width: int, heads: int, inner: int = 16, joint_norm: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.mlp = nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width))
        self.norms = nn.ModuleList([] if joint_norm else [nn.LayerNorm(width) for _ in range(2)])

    def forward(
        self, x: Tensor, present: Tensor | None = None, queries: Tensor | None = None
    ) -> Tensor:
        q, k, v = (
            project(source).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project, source in (
                (self.query, x if queries is None else queries), (self.key, x), (self.value, x)
            )
        )  # fmt: skip
        mask = None if present is None else present[:, None, None]
        mixed = scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        return self._finish(x + self.out(mixed))

    def with_one_head(self, raw: Tensor, embedding: Tensor | None = None) -> Tensor:
        """`forward` of `raw @ embedding`, in far fewer operations: the projections merge."""
        q, k, v = (each.weight.T for each in (self.query, self.key, self.value))
        x = raw
        if embedding is not None:
            x, q, k, v = raw @ embedding, embedding @ q, embedding @ k, embedding @ v
        scores = raw @ (q @ k.T / math.sqrt(q.shape[1])) @ raw.transpose(-1, -2)
        return self._finish(x + scores.softmax(dim=-1) @ raw @ (v @ self.out.weight.T))

    def _finish(self, x: Tensor) -> Tensor:
        h = self._norm(0, x)
        return self._norm(1, h + self.mlp(h))

    def _norm(self, number: int, x: Tensor) -> Tensor:
        return self.norms[number](x) if self.norms else layer_norm(x, x.shape[1:])


class Attention(nn.Module):
    """One block across the members, for any features."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed, self.block = nn.Linear(features, 32), Block(32, heads=2, inner=32)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        return self.block(self.embed(x), present)


class GLEET(nn.Module):
    """The particles attend to each other, and are then queried by what they remember."""

    def __init__(self, features: int) -> None:
        super().__init__()
        if features != 3 * _GLEET_FEATURES:
            raise InputError("the gleet network needs the gleet environment's observations")
        self.embed = nn.Linear(_GLEET_FEATURES, 16, bias=False)
        self.recall = nn.Linear(32, 16, bias=False)
        self.encoder, self.decoder = (Block(16, heads=4, joint_norm=True) for _ in range(2))

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        sets = self.embed(x.unflatten(-1, (3, _GLEET_FEATURES)))
        queries = self.recall(sets[..., 1:, :].flatten(-2))
        return self.decoder(self.encoder(sets[..., 0, :]), queries=queries)


class RLDEAFL(nn.Module):
    """Attention across the members for each coordinate, then across the coordinates."""

    def __init__(self, features: int) -> None:
        super().__init__()
        if features <= _AFL_SCALARS:
            raise InputError("the rlde-afl network needs the rlde-afl environment's observations")
        self.embed, self.time = nn.Linear(3, 64, bias=False), nn.Linear(1, 16, bias=False)
        self.members, self.coordinates = Block(64, heads=1), Block(64, heads=1)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        t, error, point = x.tensor_split([1, _AFL_SCALARS], dim=-1)
        dim = point.shape[-1]
        raw = torch.cat([point.mT[..., None], error[:, None].expand(-1, dim, -1, -1)], dim=-1)
        h = self.members.with_one_head(raw, self.embed.weight.T).transpose(1, 2)
        h = self.coordinates.with_one_head((h + 0.5 * _position_code(dim, h)).contiguous())
        return torch.cat([h.mean(dim=2), self.time(t)], dim=-1)


def _position_code(count: int, like: Tensor) -> Tensor:
    """Vaswani et al. (arXiv:1706.03762), section 3.5."""
    rates = 10_000 ** (-torch.arange(0, like.shape[-1], 2).to(like) / like.shape[-1])
    angles = torch.arange(count).to(like)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


BODIES = {"attention": Attention, "gleet": GLEET, "rlde-afl": RLDEAFL}
