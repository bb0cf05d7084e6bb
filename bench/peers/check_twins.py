"""Fails unless a twin gives the logits and the rows' gradients of its model in torch_models.py.

tests/cli/test_models.py holds Oarlock to those same models. Usage: python -m peers.check_twins NAME
"""

import sys

import torch  # type: ignore[import-not-found, unused-ignore]
from torch_models import MODELS, Rows, Settings

from peers import workload
from peers.bench_torch import Tensor
from peers.bench_twins import HIDDEN, NETWORKS, Module
from peers.workload import BATCH, DIM, FIELDS, HISTORY_LENGTH, NETWORK_INPUTS, NUMBERS


def weights_for_twin(name: str, plain: Module) -> list[Tensor]:
    """The plain model's dense weights, in the order and shapes of the twin's parameters."""
    if name == "dlrm":
        return [*plain.bottom.parameters(), *plain.hidden.parameters(), *plain.deep.parameters()]
    if name == "dcn_v2":
        last = plain.deep.weight[0].split(NETWORK_INPUTS)
        return [*last, plain.deep.bias, *plain.cross.parameters(), *plain.hidden.parameters()]
    if name == "mmoe":
        by_expert = [list(expert.parameters()) for expert in plain.expert]
        first, first_bias, second, second_bias = zip(*by_expert, strict=True)
        merged = [torch.stack(second).mT, torch.stack(second_bias)[:, None]]
        merged += [torch.cat(first), torch.cat(first_bias)]
        return [*merged, *plain.gate.parameters(), *plain.tower.parameters()]
    weight, bias, score = plain.attention["history"].parameters()
    attention = [weight.T.reshape(4, DIM, -1), bias, score[0]]
    return [*attention, *plain.hidden.parameters(), *plain.deep.parameters()]


def main() -> None:
    name = sys.argv[1]
    torch.manual_seed(1)
    # Each cell has a table row of its own, in the order in which the twin takes the rows.
    cells = 1 + torch.arange(BATCH * FIELDS).view(BATCH, FIELDS)
    ids = {str(field): cells[:, field, None] for field in range(FIELDS)}
    if name == "din":
        ids["history"] = 1 + cells.numel() + torch.arange(BATCH * HISTORY_LENGTH).view(BATCH, -1)
    settings = Settings(
        name,
        list(ids),
        NUMBERS,
        history=("history", str(workload.ITEM_FIELD)),
        embedding_dim=DIM,
        hidden=HIDDEN,
        init_stddev=1,
    )
    plain = MODELS[name](settings, sum(each.numel() for each in ids.values()))
    twin = NETWORKS[name]()
    with torch.no_grad():
        for parameter, given in zip(twin.parameters(), weights_for_twin(name, plain), strict=True):
            parameter.copy_(given)

    numbers = torch.randn(BATCH, NUMBERS)
    lengths = {field: torch.full((BATCH, 1), each.shape[1]) for field, each in ids.items()}
    expected = plain(Rows(torch.zeros(BATCH, 1), torch.ones(BATCH, 1), numbers, ids, lengths))
    rows = plain.table.weight[1:].detach().requires_grad_()
    logits = twin(rows, numbers)
    expected.sum().backward()
    logits.sum().backward()
    torch.testing.assert_close(logits.flatten(), expected.flatten())
    torch.testing.assert_close(rows.grad, plain.table.weight.grad[1:])


if __name__ == "__main__":
    main()
