"""Lookups and our optimizers under DDP, against one process with the whole batch."""

import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import tfgrad_torch as tg
from tests.running import assert_close

IDS = torch.tensor([[[0, 0], [0, 1]], [[2, 2], [1, 2]], [[3, 0], [3, 3]]])


class Scorer(nn.Module):
    def __init__(self, is_declared):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.head = nn.Embedding(4, 2, sparse=is_declared), nn.Linear(2, 1)

    def forward(self, ids):
        return self.head(tg.nn.embedding_lookup(self.table.weight, ids)).square().mean()


def train(generation, is_declared):
    scorer = Scorer(is_declared)
    model = DistributedDataParallel(scorer) if dist.is_initialized() else scorer
    home = tg.keras.optimizers if generation == "default" else tg.keras.optimizers.legacy
    optimizer = home.SGD(scorer.parameters(), 0.1, momentum=0.9)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for ids in IDS:
            optimizer.zero_grad()
            model(ids[dist.get_rank()] if dist.is_initialized() else ids).backward()
            optimizer.step()
    return scorer.state_dict(), [
        w for w in caught if "embedding table dense" in str(w.message)
    ] != []


@pytest.mark.parametrize(("generation", "is_declared"), [("default", False), ("legacy", True)])
def test_two_ranks_match_one_process(ranks, generation, is_declared):
    for state, has_warned in ranks.run(train, generation, is_declared):
        assert_close(state, train(generation, is_declared)[0])
        assert not has_warned


def test_an_optimizer_that_minds_a_dense_gradient_warns(ranks):
    assert [has_warned for _, has_warned in ranks.run(train, "legacy", False)] == [True, True]
