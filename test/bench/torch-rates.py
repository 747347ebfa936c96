"""PyTorch's rates at the GPU worker's sizes and counts. Prints one line of JSON for each line that it reads."""
import json
import statistics
import sys
import time

import torch

SIZE, BYTES = 8192, 2**30


def seconds(work, times):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(times):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def copy_rate(to, source, times):
    taken = statistics.median(seconds(lambda: to.copy_(source, non_blocking=True), times) for _ in range(3))
    return times * BYTES / taken / 1e9


def copies():
    first, second = (torch.randint(255, (BYTES,), dtype=torch.uint8, device="cuda") for _ in range(2))
    host = torch.empty(BYTES, dtype=torch.uint8, pin_memory=True)
    return {
        "fromGpuGBps": copy_rate(host, first, 5),
        "toGpuGBps": copy_rate(second, host, 5),
        "withinGpuGBps": 2 * copy_rate(first, second, 20),
    }


def rates(product):
    rate = lambda products, taken: products * 2 * SIZE**3 / taken / 1e12
    seconds(product, 3)
    burst = rate(10, seconds(product, 10))
    chains, until = [], time.monotonic() + 3
    while time.monotonic() < until:
        chains.append(seconds(product, 16))
    return burst, rate(16 * len(chains), sum(chains))


def plain_rates(dtype):
    a, b, c = (torch.randn(SIZE, SIZE, dtype=dtype, device="cuda") for _ in range(3))
    return rates(lambda: torch.matmul(a, b, out=c))


def fp8():
    """The faster of the two kinds of output, with the fast accumulation that the worker uses too."""
    a, b = (torch.randn(SIZE, SIZE, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    scale = torch.tensor(0.1, device="cuda")
    product_in = lambda dtype: lambda: torch._scaled_mm(a, b.t(), scale, scale, out_dtype=dtype, use_fast_accum=True)
    return {"fp8TFLOPS": max(rates(product_in(dtype))[1] for dtype in (torch.float8_e4m3fn, torch.bfloat16))}


TESTS = {
    "copies": copies,
    "bf16": lambda: dict(zip(("burstTFLOPS", "sustainedTFLOPS"), plain_rates(torch.bfloat16))),
    "fp16": lambda: {"fp16TFLOPS": plain_rates(torch.float16)[1]},
    "fp8": fp8,
}

for line in sys.stdin:
    print(json.dumps(TESTS[line.strip()]()), flush=True)
