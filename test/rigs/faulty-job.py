"""faulty-job.py FAULT RANK TIMEOUT_SECONDS: trains a small model until a file appears, and then that rank goes wrong."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, nn

fault, guilty, timeout = sys.argv[1], int(sys.argv[2]), timedelta(seconds=int(sys.argv[3]))
FAULTS = {
    "frozen": lambda: signal.raise_signal(signal.SIGSTOP),
    "absent": lambda: time.sleep(3600),
    "killed": lambda: signal.raise_signal(signal.SIGKILL),
    "oom": lambda: torch.ones(2**40, device="cuda"),
}

distributed.init_process_group("nccl", timeout=timeout, device_id=torch.device("cuda", 0))
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda())
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    # All ranks see the cue in the same step.
    cue = torch.tensor([float(Path(os.environ["CUE"]).exists())], device="cuda")
    distributed.all_reduce(cue)
    if cue.item() and fault == "none":
        break
    if cue.item() and fault in FAULTS and distributed.get_rank() == guilty:
        FAULTS[fault]()
    optimiser.zero_grad()
    loss = model(torch.rand(32, 512, device="cuda")).abs().mean()
    loss.backward()
    optimiser.step()
    if distributed.get_rank() == 0:
        print(f"loss {loss.item():.4f}", flush=True)
distributed.destroy_process_group()
