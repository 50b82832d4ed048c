"""Where testdata's file of torch values came from. Run as a program, this adds it if it is missing."""

import torch

import offband
from places import ROOT

PATH = ROOT / "testdata" / "valid" / "python-torch.ofb"


def written():
    grid = torch.arange(6.0).reshape(2, 3)
    return {
        "tensors": [grid, grid.T, grid.bfloat16(), grid.long(), torch.tensor(True)],
        "flags": [torch.nn.Parameter(grid + 1), torch.nn.Parameter(grid + 2, False), (grid + 3).requires_grad_()],
        "tied": grid.detach(),
        "state": torch.nn.BatchNorm1d(2).state_dict(),
        "config": [grid.shape, torch.bfloat16, torch.device("cuda:1")],
    }


if __name__ == "__main__" and not PATH.exists():
    offband.dump(written(), PATH)
