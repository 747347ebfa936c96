"""gpugate's training benchmark: a decoder transformer on seeded tokens. It needs only PyTorch 2.1 or later.

`train.py JOB` starts one process for each of this node's ranks, and prints their results as one line of JSON.
"""

from __future__ import annotations

import json
import math
import os
import signal
import statistics
import sys
import threading
import time
from datetime import timedelta
from typing import Any, BinaryIO, Callable, Mapping, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

MARK = "\x1egpugate "
WARMUP_STEPS = 5
SEED = 7
Job = Mapping[str, Any]


class Shape(NamedTuple):
    layers: int
    width: int
    vocabulary: int
    sequence: int
    batch: int


SHAPES = {
    "tiny": Shape(2, 128, 1024, 64, 4),
    "1b": Shape(16, 2048, 32768, 2048, 4),
    "7b": Shape(32, 4096, 32768, 2048, 2),
}


class Stopwatch:
    """Sums the spans in which this rank only waits for others. On a GPU they are timed in its stream, which stalls nothing."""

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu = on_gpu
        self.marks: list[Any] = []

    def now(self) -> Any:
        if not self.on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def span_ms(self, start: Any, end: Any) -> float:
        return float(start.elapsed_time(end) if self.on_gpu else 1000 * (end - start))

    def set_waiting(self, waiting: bool) -> None:
        if waiting != (len(self.marks) % 2 == 1):
            self.marks.append(self.now())


class Edge(torch.autograd.Function):
    """Where waiting begins or ends in the forward pass. The backward pass crosses it the other way."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, watch: Stopwatch, waiting: bool) -> Tensor:
        watch.set_waiting(waiting)
        ctx.cross_back = lambda: watch.set_waiting(not waiting)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        ctx.cross_back()
        return gradients[0], None, None


Crossing = Callable[[Tensor, bool], Tensor]


class Block(nn.Module):
    def __init__(self, width: int, cross: Crossing) -> None:
        super().__init__()
        self.cross = cross
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.cross(x, False)
        batch, sequence, width = x.shape
        heads = self.qkv(self.norms[0](x)).view(batch, sequence, 3, width // 128, 128)
        q, k, v = (each.transpose(1, 2) for each in heads.unbind(2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        return self.cross(x + self.down(functional.gelu(self.up(self.norms[1](x)))), True)


class Model(nn.Module):
    """FSDP waits for each block's weights, so `cross` marks the edges of the blocks."""

    def __init__(self, shape: Shape, cross: Crossing = lambda x, _: x) -> None:
        super().__init__()
        self.cross = cross
        self.words = nn.Embedding(shape.vocabulary, shape.width)
        self.places = nn.Parameter(0.02 * torch.randn(shape.sequence, shape.width))
        self.blocks = nn.Sequential(*(Block(shape.width, cross) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width)
        self.head = nn.Linear(shape.width, shape.vocabulary, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.cross(self.cross(self.words(tokens), False) + self.places, True)
        return self.head(self.norm(self.cross(self.blocks(x), False)))


def build(shape: Shape, device: torch.device, cross: Crossing = lambda x, _: x) -> Model:
    torch.manual_seed(SEED)
    # Most CPUs only emulate bf16.
    torch.set_default_dtype(torch.bfloat16 if device.type == "cuda" else torch.float32)
    with device:
        return Model(shape, cross)


def tokens_of(shape: Shape, seed: int, device: torch.device) -> Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    return torch.randint(shape.vocabulary, (shape.batch, shape.sequence + 1), generator=generator, device=device)


def loss_of(model: nn.Module, tokens: Tensor) -> Tensor:
    return functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())


def flops_a_token(shape: Shape) -> int:
    """Six for each weight of a matrix product, and causal attention's own."""
    weights = 12 * shape.layers * shape.width**2 + shape.vocabulary * shape.width
    return 6 * weights + 6 * shape.layers * shape.width * shape.sequence


def checksum_of(tensors: Any) -> str:
    """Of their bits. Sums of integers are the same in any order."""
    total = 0
    for tensor in tensors:
        rows = tensor.detach().reshape(-1, tensor.shape[-1]).view(torch.int16).sum(1, dtype=torch.int64)
        total = (31 * total + int((rows * torch.arange(1, len(rows) + 1, device=rows.device)).sum())) % 2**64
    return f"{total:x}"


def parallel(model: Model, shard: bool, device: torch.device) -> nn.Module:
    if not shard:
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    return FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy({Block}), device_id=device)


def optimiser_of(model: nn.Module, device: torch.device) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=1e-4, fused=device.type == "cuda")


def say(**message: object) -> None:
    print(f"\n{MARK}{json.dumps(message)}", flush=True)


def meet(job: Job, local: int) -> Any:
    """Joins the other ranks, and gives the store that they share."""
    rank, on_gpu = job["firstRank"] + local, bool(job["gpus"])
    torch.set_num_threads(1)
    if on_gpu:
        cpus = set(job["gpus"][local]["cpus"]) & os.sched_getaffinity(0)
        os.sched_setaffinity(0, cpus or os.sched_getaffinity(0))
        torch.cuda.set_device(local)
    # The launcher's own deadline ends a hang, and says where each rank was.
    patience = timedelta(hours=1)
    store = dist.TCPStore(job["address"], job["port"], job["ranks"], rank == 0, patience)
    dist.init_process_group(
        "nccl" if on_gpu else "gloo", store=store, rank=rank, world_size=job["ranks"], timeout=patience
    )
    say()
    return store


def train(job: Job, local: int) -> dict[str, object]:
    shape, rank, on_gpu = SHAPES[job["model"]], job["firstRank"] + local, bool(job["gpus"])
    device = torch.device("cuda", local) if on_gpu else torch.device("cpu")
    watch = Stopwatch(on_gpu)
    model = build(shape, device, (lambda x, waiting: Edge.apply(x, watch, waiting)) if job["shard"] else lambda x, _: x)
    with torch.no_grad():
        forward = checksum_of([model(tokens_of(shape, SEED, device)[:, :-1])])

    if not job["shard"]:
        # DDP waits only once the last gradient is there.
        model.words.weight.register_post_accumulate_grad_hook(lambda _: watch.set_waiting(True))
    wrapped = parallel(model, job["shard"], device)
    optimiser = optimiser_of(wrapped, device)
    steps = []
    for step in range(WARMUP_STEPS + job["steps"]):
        watch.marks = []
        start = watch.now()
        time.sleep(job["test"]["delaySeconds"])
        watch.set_waiting(job["shard"])
        loss = loss_of(wrapped, tokens_of(shape, SEED + 1 + step * job["ranks"] + rank, device))
        loss.backward()
        watch.set_waiting(False)
        optimiser.step()
        optimiser.zero_grad()
        steps.append((start, watch.marks, watch.now()))
        say()
    last_loss = loss.item()
    if on_gpu:
        torch.cuda.synchronize()

    timed = steps[WARMUP_STEPS:]
    waits = [sum(map(watch.span_ms, marks[::2], marks[1::2])) for _, marks, _ in timed]
    if job["test"]["corruptWeights"]:
        model.head.weight.data[0, 0] += 1
    kind = torch.cuda.get_device_name(device) if on_gpu else f"{torch.backends.cpu.get_cpu_capability()} CPU"
    return {
        "stepMs": watch.span_ms(timed[0][0], timed[-1][2]) / len(timed),
        "waitMs": statistics.mean(waits),
        "computeMs": statistics.median(watch.span_ms(start, end) - wait for (start, _, end), wait in zip(timed, waits)),
        "tokensAStep": shape.batch * shape.sequence,
        "flopsAToken": flops_a_token(shape),
        "loss": last_loss if math.isfinite(last_loss) else None,
        "forward": forward,
        "weights": None if job["shard"] else checksum_of(model.parameters()),
        "device": kind,
        "torch": torch.__version__,
        "nccl": ".".join(map(str, torch.cuda.nccl.version()[:3])) if on_gpu else None,
    }


def run_rank(job: Job, local: int) -> None:
    try:
        store = meet(job, local)
        say(ending="finished", result=train(job, local))
        # NCCL may still be sending for this rank. A barrier of its own would have the same flaw.
        if store.add("finished", 1) == job["ranks"]:
            store.set("all finished", "")
        store.wait(["all finished"])
    except Exception as error:
        # PyTorch has types of its own only for NCCL's errors and the store's.
        is_remote = type(error).__name__.startswith("Dist") or "gloo/transport" in str(error)
        say(ending="nccl-error" if is_remote else "local-error", message=f"{type(error).__name__}: {error}"[:600])
    # Closing a communicator can hang.
    os._exit(0)


def fork_rank(job: Job, local: int) -> tuple[int, BinaryIO]:
    """Forked, so that a node loads PyTorch only once. Gives its process id and its output."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        for stream in (1, 2):
            os.dup2(writing, stream)
        run_rank(job, local)
    os.close(writing)
    return pid, os.fdopen(reading, "rb")


def launch(job: Job) -> None:
    os.environ.update(job["env"], CUDA_VISIBLE_DEVICES=",".join(gpu["uuid"] for gpu in job["gpus"]))
    ranks: list[dict[str, Any]] = [{"log": ""} for _ in range(max(1, len(job["gpus"])))]
    children = [fork_rank(job, local) for local in range(len(ranks))]
    # The others' PyTorch may load from a slow file system.
    due = time.monotonic() + job["startSeconds"]

    def follow(output: BinaryIO, rank: dict[str, Any]) -> None:
        nonlocal due
        for line in output:
            text, _, message = line.decode(errors="replace").partition(MARK)
            rank["log"] += text if text.strip() else ""
            if message and "ending" not in rank:
                rank.update(json.loads(message))
                due = time.monotonic() + job["deadlineSeconds"]
        if "ending" not in rank:
            rank.update(ending="died", message="its process was killed, perhaps for want of memory")

    def has_failed() -> bool:
        return any(rank.get("ending", "finished") != "finished" for rank in ranks)

    readers = [threading.Thread(target=follow, args=(output, rank)) for (_, output), rank in zip(children, ranks)]
    for reader in readers:
        reader.start()
    while any(reader.is_alive() for reader in readers) and not has_failed() and time.monotonic() < due:
        time.sleep(0.05)
    unfinished = {"ending": "cancelled" if has_failed() else "timeout", "message": "the training made no progress"}
    results = [{"message": None, "result": None, **({} if "ending" in rank else unfinished), **rank} for rank in ranks]
    say(ranks=results)
    for pid, _ in children:
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    launch(json.loads(sys.argv[1]))
