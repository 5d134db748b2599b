"""Train a tiny GPT-2 with Hugging Face's Trainer and DeepSpeed. Usage: train.py CONFIG STEPS"""

import os
import sys

import torch
import torch.utils.cpp_extension
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


def refuse(*arguments, **options):
    raise RuntimeError(f"a JIT build of {options.get('name') or arguments[0]}")


torch.utils.cpp_extension.load = refuse
config, steps = sys.argv[-2], int(sys.argv[-1])
arguments = TrainingArguments(
    output_dir="out",
    max_steps=steps,
    save_steps=2,
    per_device_train_batch_size=2,
    deepspeed=config,
    use_cpu=True,
    report_to=[],
)
model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_layer=1, n_embd=16, n_head=2, n_positions=16))
tokens = [torch.arange(start, start + 8) for start in range(32)]
data = [{"input_ids": ids, "labels": ids} for ids in tokens]
trainer = Trainer(model=model, args=arguments, train_dataset=data)
started_at = []
step = trainer.training_step


def counted_step(*arguments, **options):
    started_at.append(trainer.state.global_step)
    return step(*arguments, **options)


trainer.training_step = counted_step
trainer.train(resume_from_checkpoint=os.path.isdir("out/checkpoint-2") or None)
engine = type(trainer.model_wrapped).__name__
print(f"{engine} of {arguments.world_size} ranks took steps {started_at}", flush=True)
