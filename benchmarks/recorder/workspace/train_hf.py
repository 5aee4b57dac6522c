"""Trains a tiny, randomly initialised GPT-2 with the Hugging Face Trainer."""

import os
from typing import Any

import hooks
from model import VOCABULARY, make_tokens
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainerState, TrainingArguments


class StepHooks(TrainerCallback):
    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        hooks.before_step(hooks.State(int(os.environ["RANK"])), state.global_step + 1)


def main() -> None:
    config = GPT2Config(vocab_size=VOCABULARY, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    arguments = TrainingArguments(
        output_dir="output",
        use_cpu=True,
        ddp_backend="gloo",
        ddp_find_unused_parameters=False,
        max_steps=40,
        learning_rate=3e-3,
        logging_steps=2,
        save_strategy="no",
        report_to="none",
    )
    dataset = [{"input_ids": row, "labels": row} for row in make_tokens(2048)]
    trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=dataset, callbacks=[StepHooks()])
    trainer.train()


if __name__ == "__main__":
    main()
