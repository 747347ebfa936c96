import { range } from '../../shared/collections.ts';
import { actualSizeBytes, ELEMENT_BYTES, elementCount } from '../../shared/collectives.ts';
import { required } from '../../shared/errors.ts';
import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import type { NcclRow } from '../../shared/facts/nccl.ts';
import { mean, median, percentile, roundTo } from '../../shared/stats.ts';
import type { Cuda } from './cuda.ts';
import type { Pointer } from './native.ts';
import type { Communicator, Nccl } from './nccl.ts';
import { patternMask, segmentsOf } from './pattern.ts';
import { loadPatternKernel } from './pattern-kernel.ts';
import type { CollectivesRequest, WorkerMessage } from './protocol.ts';
import type { Load } from './rig.ts';

const MAX_IDLE_COMMUNICATORS = 8;
const MIN_FREE_MEMORY_SHARE = 0.5;
const BEAT_EVERY_MS = 500;
const NOT_A_NUMBER = 0xffff_ffff;
const ONE = 0x3f80_0000;

/** Times collectives as nccl-tests does: warm up, line the ranks up, queue every iteration, wait once. */
export function createCollectiveBench(cuda: Cuda, nccl: Nccl) {
  const pattern = loadPatternKernel(cuda);
  const counter = cuda.allocate(8);
  const events: Pointer[] = [];
  let buffers = { send: 0n, receive: 0n, bytes: 0 };
  let idle: Communicator[] = [];

  function reserve(bytes: number): void {
    if (bytes <= buffers.bytes) return;
    if (buffers.bytes > 0) for (const buffer of [buffers.send, buffers.receive]) cuda.free(buffer);
    buffers = { send: cuda.allocate(bytes), receive: cuda.allocate(bytes), bytes };
  }

  // Closing a communicator takes half a second and frees GPU memory, which would disturb a measurement beside it.
  // So they are closed together between rounds, and most runs end before any has to be.
  async function closeIdleCommunicators(): Promise<void> {
    if (idle.length < MAX_IDLE_COMMUNICATORS && cuda.memory().freeShare > MIN_FREE_MEMORY_SHARE) return;
    await Promise.all(idle.map((comm) => comm.close()));
    idle = [];
  }

  function measure(comm: Communicator, request: CollectivesRequest, stepIndex: number, onBeat: () => void): NcclRow {
    const { rank, ranks, iterations } = request;
    const { collective, sizeBytes } = required(request.steps[stepIndex], 'the step');
    const { send, receive } = buffers;
    const count = elementCount(collective, sizeBytes, ranks);
    const segments = segmentsOf(collective, rank, ranks, count);
    const key = { salt: Math.imul(request.round * 4099 + stepIndex + 1, 0x2545f491) >>> 0, mask: patternMask(ranks) };
    while (events.length <= Math.max(iterations, request.warmupIterations, 1)) events.push(cuda.createEvent());
    const event = (index: number) => required(events[index], 'an event');
    /** Queues operations, with an event before the first and after each. */
    const queue = (operations: number) => {
      cuda.recordEvent(event(0));
      for (let i = 1; i <= operations; i++) {
        comm.start(collective, send, receive, count);
        cuda.recordEvent(event(i));
      }
    };
    // Polls, since a blocking wait would never see a dead peer.
    const wait = (operations: number) => {
      let finished = 0;
      for (let lookAtMs = performance.now() + BEAT_EVERY_MS; !cuda.isIdle(); comm.throwIfFailed()) {
        if (performance.now() < lookAtMs) continue;
        lookAtMs += BEAT_EVERY_MS;
        const before = finished;
        while (finished < operations && cuda.hasHappened(event(finished + 1))) finished++;
        if (finished > before) onBeat();
      }
      comm.throwIfFailed();
    };

    pattern.fill(send, segments.send, key);
    queue(request.warmupIterations);
    comm.start('all_reduce', counter, counter, 1);
    wait(request.warmupIterations);

    const startMs = performance.now();
    queue(iterations);
    wait(iterations);
    const timeUs = ((performance.now() - startMs) * 1000) / iterations;
    const timesUs = range(iterations).map((i) => cuda.elapsedUs(event(i), event(i + 1)));

    const countWrong = () => {
      for (const segment of segments.receive) pattern.countWrong(receive, segment, key, counter);
    };
    cuda.setWords(counter, 0, 2);
    countWrong();
    // Once more into a wiped buffer, so that a collective that delivers nothing cannot pass on old results.
    cuda.setWords(receive, NOT_A_NUMBER, actualSizeBytes(collective, sizeBytes, ranks) / ELEMENT_BYTES);
    if (request.corruptBuffer) cuda.setWords(send + BigInt((count >> 1) * ELEMENT_BYTES), 0, 1);
    queue(1);
    countWrong();
    wait(1);

    return {
      collective,
      sizeBytes,
      timeUs: roundTo(timeUs, 3),
      p50Us: roundTo(percentile(timesUs, 0.5), 3),
      p99Us: roundTo(percentile(timesUs, 0.99), 3),
      wrongValues: Number(cuda.readUint64(counter)),
    };
  }

  /** Repeats the first step beside the load. Ranks must stop together, so they vote with an all-reduce. */
  function measureUnderLoad(comm: Communicator, request: CollectivesRequest, load: Load, onBeat: () => void): NcclRow {
    const endMs = performance.now() + request.loadSeconds * 1000;
    const timesUs: number[] = [];
    for (let wrongValues = 0; ; ) {
      const finishTurn = load.queue();
      const row = measure(comm, { ...request, round: request.round + timesUs.length }, 0, onBeat);
      finishTurn();
      wrongValues += row.wrongValues;
      timesUs.push(row.timeUs);

      cuda.setWords(counter, 0, 2);
      if (performance.now() >= endMs) cuda.setWords(counter, ONE, 1);
      comm.start('all_reduce', counter, counter, 1);
      while (!cuda.isIdle()) comm.throwIfFailed();
      if (cuda.readUint64(counter) === 0n) continue;
      return {
        ...row,
        timeUs: roundTo(mean(timesUs), 3),
        p50Us: median(timesUs),
        p99Us: percentile(timesUs, 0.99),
        wrongValues,
      };
    }
  }

  return async (
    request: CollectivesRequest,
    report: (message: WorkerMessage) => void,
    startLoad?: () => Load,
  ): Promise<GpuResult | undefined> => {
    const { steps, rank, ranks } = request;
    await closeIdleCommunicators();
    reserve(Math.max(...steps.map(({ collective, sizeBytes }) => actualSizeBytes(collective, sizeBytes, ranks))));
    const comm = nccl.connect(Buffer.from(request.uniqueIdBase64, 'base64'), rank, ranks, cuda.stream);
    const onBeat = () => report({ type: 'beat' });
    const load = startLoad?.();
    if (load) report({ type: 'row', row: measureUnderLoad(comm, request, load, onBeat) });
    else for (const stepIndex of steps.keys()) report({ type: 'row', row: measure(comm, request, stepIndex, onBeat) });
    idle.push(comm);
    return load?.end();
  };
}
