"""The training benchmark's model and loop with none of its timing, for `torchrun`. Prints its tokens a second."""

import sys
import time

import torch
import torch.distributed as dist

sys.path.insert(0, "agent/training")
import train

STEPS = 20
shape, device = train.SHAPES["1b"], torch.device("cuda", 0)
dist.init_process_group("nccl")
model = train.parallel(train.build(shape, device), False, device)
optimiser = train.optimiser_of(model, device)
for step in range(train.WARMUP_STEPS + STEPS):
    if step == train.WARMUP_STEPS:
        torch.cuda.synchronize()
        began = time.perf_counter()
    train.loss_of(model, train.tokens_of(shape, step, device)).backward()
    optimiser.step()
    optimiser.zero_grad()
torch.cuda.synchronize()
print(STEPS * shape.batch * shape.sequence / (time.perf_counter() - began), torch.cuda.max_memory_reserved() / 2**30)
dist.destroy_process_group()
