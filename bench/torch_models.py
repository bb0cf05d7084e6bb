"""The built-in models in PyTorch, written from their definitions in docs/reference/models.md.

quality.py trains them on MovieLens, and tests/cli/model_parity.py records their first steps.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

Tensor = Any
Module: Any = torch.nn.Module
nn, functional = torch.nn, torch.nn.functional

UNSEEN = 0  # A table row of zeros: padding, and keys that training never met.


@dataclass(frozen=True)
class Settings:
    """A job file's model section, and what the model needs to know of the rest."""

    type: str
    fields: Sequence[str]
    numbers: int = 0
    objectives: Sequence[str] = ("binary",)
    history: tuple[str, str] = ("", "")  # The field that din attends over, and its query.
    lanes: int = 16
    embedding_dim: int = 16
    hidden: Sequence[int] = (64, 32)
    init_stddev: float = 0.01
    dropout: float = 0
    input_dropout: float = 0
    batch_norm: bool = False
    cross_layers: int = 2
    bottom: Sequence[int] = (64,)
    attention: Sequence[int] = (32,)
    experts: int = 4
    towers: Sequence[int] = (16,)


@dataclass(frozen=True)
class Rows:
    labels: Tensor
    weights: Tensor  # [rows, 1]
    dense: Tensor
    ids: Mapping[str, Tensor]  # Table rows, padded to [rows, longest].
    lengths: Mapping[str, Tensor]  # [rows, 1]

    @staticmethod
    def of(
        labels: Sequence[Sequence[float]],
        cells: Mapping[str, Sequence[list[int]]],
        numbers: Sequence[Sequence[float]] = (),
        weights: Sequence[float] = (),
    ) -> "Rows":
        ids, lengths = {}, {}
        for name, lists in cells.items():
            longest = max(map(len, lists))
            ids[name] = torch.tensor([each + [UNSEEN] * (longest - len(each)) for each in lists])
            lengths[name] = torch.tensor([[len(each)] for each in lists])
        raw = torch.tensor(numbers or [[]] * len(labels)).float()
        return Rows(
            torch.tensor(labels).float(),
            torch.tensor(weights or [1] * len(labels)).float()[:, None],
            raw.sign() * raw.abs().log1p(),
            ids,
            lengths,
        )

    def pick(self, which: Tensor) -> "Rows":
        return Rows(
            self.labels[which],
            self.weights[which],
            self.dense[which],
            {name: ids[which] for name, ids in self.ids.items()},
            {name: lengths[which] for name, lengths in self.lengths.items()},
        )


class LaneNorm(Module):  # type: ignore[misc]
    """Batch norm whose statistics are those of each lane, a run of the batch's rows."""

    def __init__(self, width: int, lanes: int) -> None:
        super().__init__()
        self.lanes = lanes
        self.scale, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.running = torch.stack([torch.zeros(width), torch.ones(width)])

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return functional.batch_norm(x, *self.running, self.scale, self.bias)
        results, running = [], torch.zeros_like(self.running)
        for lane in x.tensor_split(self.lanes):
            moved = self.running.clone()
            results.append(functional.batch_norm(lane, *moved, self.scale, self.bias, True))
            running += moved * len(lane) / len(x)
        self.running = running
        return torch.cat(results)


class Layer(Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, s: Settings) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, width, bias=not s.batch_norm)
        self.norm = LaneNorm(width, s.lanes) if s.batch_norm else nn.Identity()
        self.dropout = nn.Dropout(s.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.norm(self.linear(x)).relu())


def stack(inputs: int, widths: Sequence[int], s: Settings) -> Module:
    return nn.Sequential(*map(Layer, [inputs, *widths], widths, [s] * len(widths)))


class Network(Module):  # type: ignore[misc]
    """Hidden layers, and then a linear one if there are outputs."""

    def __init__(self, inputs: int, widths: Sequence[int], s: Settings, outputs: int = 0) -> None:
        super().__init__()
        self.hidden = stack(inputs, widths, s)
        self.linear = nn.Linear([inputs, *widths][-1], outputs) if outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.hidden(x))


class Attention(Module):  # type: ignore[misc]
    def __init__(self, s: Settings) -> None:
        super().__init__()
        inputs = 4 * s.embedding_dim
        self.hidden = stack(inputs, s.attention, Settings(s.type, s.fields))
        self.score = nn.Linear([inputs, *s.attention][-1], 1, bias=False)

    def forward(self, query: Tensor, keys: Tensor, lengths: Tensor) -> Tensor:
        query = query[:, None].expand_as(keys)
        scores = self.score(self.hidden(torch.cat([query, keys, query - keys, query * keys], 2)))
        is_padding = torch.arange(keys.shape[1]) >= lengths
        return (scores.masked_fill(is_padding[..., None], -torch.inf).softmax(1) * keys).sum(1)


class Model(Module):  # type: ignore[misc]
    """Looks up and pools the fields. `outputs` gives the rest, as [rows, labels]."""

    has_vectors, has_first_order = True, False

    def __init__(self, s: Settings, keys: int) -> None:
        super().__init__()
        self.s, self.labels = s, len(s.objectives)
        self.dim = s.embedding_dim * self.has_vectors
        self.inputs = len(s.fields) * self.dim + s.numbers
        rows = torch.randn(keys + 1, self.dim + self.labels * self.has_first_order) * s.init_stddev
        rows[UNSEEN] = 0
        self.table = nn.Embedding.from_pretrained(rows, freeze=False, padding_idx=UNSEEN)
        if self.has_first_order:
            self.linear = nn.Parameter(torch.zeros(s.numbers, self.labels))
        self.build(s)

    def build(self, s: Settings) -> None:
        raise NotImplementedError

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        raise NotImplementedError

    def pool(self, rows: Rows, field: str) -> Tensor:
        return self.table(rows.ids[field]).sum(1) / rows.lengths[field]

    def forward(self, rows: Rows) -> Tensor:
        pooled = torch.stack([self.pool(rows, field) for field in self.s.fields], 1)
        vectors = functional.dropout(pooled[..., : self.dim], self.s.input_dropout, self.training)
        outputs = self.outputs(vectors, rows.dense)
        if self.has_first_order:
            return outputs + pooled[..., self.dim :].sum(1) + rows.dense @ self.linear
        return outputs

    def loss(self, rows: Rows) -> Tensor:
        outputs = self(rows)
        squares = functional.mse_loss(outputs, rows.labels, reduction="none")
        logs = functional.binary_cross_entropy_with_logits(outputs, rows.labels, reduction="none")
        return (torch.where(self.is_binary(), logs, squares) * rows.weights).mean()

    def predict(self, rows: Rows) -> Tensor:
        with torch.no_grad():
            outputs = self.eval()(rows)
        return torch.where(self.is_binary(), outputs.sigmoid(), outputs)

    def is_binary(self) -> Tensor:
        return torch.tensor([objective == "binary" for objective in self.s.objectives])


def joined(vectors: Tensor, dense: Tensor) -> Tensor:
    return torch.cat([vectors.flatten(1), dense], 1)


def dots(vectors: Tensor) -> Tensor:
    later, earlier = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
    return (vectors[:, later] * vectors[:, earlier]).sum(2)


class Lr(Model):
    has_vectors, has_first_order = False, True

    def build(self, s: Settings) -> None:
        self.bias = nn.Parameter(torch.zeros(self.labels))

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return self.bias


class Fm(Lr):
    has_vectors = True

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return self.bias + dots(vectors).sum(1, keepdim=True)


class Dnn(Model):
    def build(self, s: Settings) -> None:
        self.hidden = stack(self.inputs, s.hidden, s)
        self.deep = nn.Linear(s.hidden[-1], self.labels)

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return self.deep(self.hidden(joined(vectors, dense)))


class WideDeep(Dnn):
    has_first_order = True


class DeepFm(WideDeep):
    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return super().outputs(vectors, dense) + dots(vectors).sum(1, keepdim=True)


class DcnV2(Model):
    def build(self, s: Settings) -> None:
        self.cross = nn.ModuleList(
            nn.Linear(self.inputs, self.inputs) for _ in range(s.cross_layers)
        )
        self.hidden = stack(self.inputs, s.hidden, s)
        self.deep = nn.Linear(self.inputs + s.hidden[-1], self.labels)

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        x = first = joined(vectors, dense)
        for layer in self.cross:
            x = first * layer(x) + x
        return self.deep(torch.cat([x, self.hidden(first)], 1))


class Dlrm(Model):
    def build(self, s: Settings) -> None:
        has_bottom = s.numbers > 0
        self.bottom = stack(s.numbers, [*s.bottom, self.dim], s) if has_bottom else None
        fields = len(s.fields) + has_bottom
        passed = self.dim if has_bottom else self.inputs
        self.hidden = stack(fields * (fields - 1) // 2 + passed, s.hidden, s)
        self.deep = nn.Linear(s.hidden[-1], self.labels)

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        if self.bottom is None:
            return self.deep(self.hidden(torch.cat([dots(vectors), vectors.flatten(1)], 1)))
        bottom = self.bottom(dense)
        pairs = dots(torch.cat([vectors, bottom[:, None]], 1))
        return self.deep(self.hidden(torch.cat([pairs, bottom], 1)))


class Din(Dnn):
    def build(self, s: Settings) -> None:
        super().build(s)
        self.attention = nn.ModuleDict({s.history[0]: Attention(s)})

    def pool(self, rows: Rows, field: str) -> Tensor:
        history, query = self.s.history
        if field != history:
            return super().pool(rows, field)
        keys = self.table(rows.ids[field])
        return self.attention[field](super().pool(rows, query), keys, rows.lengths[field])


class Mmoe(Model):
    def build(self, s: Settings) -> None:
        self.expert = nn.ModuleList(Network(self.inputs, s.hidden, s) for _ in range(s.experts))
        self.gate = nn.ModuleList(nn.Linear(self.inputs, s.experts, False) for _ in s.objectives)
        self.tower = nn.ModuleList(Network(s.hidden[-1], s.towers, s, 1) for _ in s.objectives)

    def outputs(self, vectors: Tensor, dense: Tensor) -> Tensor:
        x = joined(vectors, dense)
        experts = torch.stack([expert(x) for expert in self.expert], 1)
        mixtures = [torch.einsum("re,reh->rh", gate(x).softmax(1), experts) for gate in self.gate]
        return torch.cat([tower(m) for tower, m in zip(self.tower, mixtures, strict=True)], 1)


MODELS: dict[str, Callable[[Settings, int], Model]] = {
    "lr": Lr,
    "fm": Fm,
    "dnn": Dnn,
    "wide_deep": WideDeep,
    "deepfm": DeepFm,
    "dcn_v2": DcnV2,
    "dlrm": Dlrm,
    "din": Din,
    "mmoe": Mmoe,
}


def fit(model: Model, batches: Iterable[Rows], dense_lr: float, sparse_lr: float) -> list[float]:
    """With Adam, and Adagrad for the table. Returns each step's loss."""
    others = [weight for weight in model.parameters() if weight is not model.table.weight]
    optimizers = [
        torch.optim.Adagrad([model.table.weight], sparse_lr, initial_accumulator_value=1e-4),
        torch.optim.Adam(others, dense_lr),
    ]
    losses = []
    for batch in batches:
        loss = model.loss(batch)
        loss.backward()
        losses.append(loss.item())
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return losses
