"""A language model and a corpus small enough to train on a CPU in seconds."""

import torch
from torch import nn

VOCABULARY = 256


def make_tokens(rows: int) -> torch.Tensor:
    """Runs of consecutive tokens, with enough noise that the loss levels off above zero."""
    runs = (torch.randint(VOCABULARY, (rows, 1)) + torch.arange(33)) % VOCABULARY
    return torch.where(torch.rand(runs.shape) < 0.15, torch.randint_like(runs, VOCABULARY), runs)


class TinyModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Embedding(VOCABULARY, 64), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, VOCABULARY)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.layers(tokens[:, :-1])
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
