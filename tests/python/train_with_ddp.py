"""Under torchrun, trains a small model with a Muntin operator, and saves each rank's losses."""

import os
import sys
from pathlib import Path

import muntin as mt
import operator_kernels as kernels
import torch
from torch import distributed

STEPS, BATCH, WIDTH = 30, 32, 20


class Model(torch.nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm, self.weight = norm, torch.nn.Parameter(torch.ones(WIDTH))
        self.first, self.last = torch.nn.Linear(4, WIDTH), torch.nn.Linear(WIDTH, 1)

    def forward(self, x):
        return self.last(self.norm(self.first(x), self.weight))


def train(norm, wrap=lambda model: model, part=slice(None)):
    """Gives the loss on the whole batch after each step."""
    torch.manual_seed(0)
    model, x = Model(norm), torch.randn(BATCH, 4)
    y, wrapped, losses = x[:, :1] - x[:, 1:2], wrap(model), []
    for _ in range(STEPS):
        model.zero_grad()
        (wrapped(x[part]) - y[part]).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(0.02 * parameter.grad)
            losses.append((model(x) - y).square().mean())
    return torch.stack(losses)


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    norm = mt.torch_op(kernels.rms_norm, backward=kernels.rms_norm_backward)
    share = slice(rank, None, distributed.get_world_size())
    losses = train(norm, torch.nn.parallel.DistributedDataParallel, share)
    torch.save(losses, Path(sys.argv[1], f"{rank}.pt"))
    distributed.destroy_process_group()
    # Gloo's workers outlive the group, and abort the process if they drop a tensor while Python
    # shuts down. That happens with PyTorch alone too, so the shutdown is skipped.
    os._exit(0)
