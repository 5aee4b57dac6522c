"""Trains the tiny model with Lightning."""

import os

import hooks
import lightning
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from model import TinyModel, make_tokens
from torch.utils.data import DataLoader


class LanguageModel(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = TinyModel()

    def training_step(self, tokens: torch.Tensor) -> torch.Tensor:
        hooks.before_step(hooks.State(self.global_rank), self.global_step + 1)
        loss = self.model(tokens)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


def main() -> None:
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
        max_epochs=2,
        logger=False,
        callbacks=[TQDMProgressBar()],
    )
    trainer.fit(LanguageModel(), DataLoader(make_tokens(640), batch_size=8))


if __name__ == "__main__":
    main()
