// The fleet of the scale benchmark: simulated machines that print as much as real ones.

import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Host } from '../../agent/host/host.ts';
import { range } from '../../shared/collections.ts';
import { KiB } from '../../shared/units.ts';
import { MACHINES } from '../../sim/models.ts';
import { scenarioSchema } from '../../sim/scenario.ts';

/** One node in twenty has a slow port. */
export const scenarioOf = (nodes: number) =>
  scenarioSchema.parse({
    nodes,
    nodesPerLeaf: 32,
    seed: 7,
    noise: 0.01,
    dipRate: 0.01,
    faults: range(Math.floor(nodes / 20)).map((index) => ({
      kind: 'slow-nic',
      node: 20 * index + 7,
      rail: index % MACHINES.h800.rails,
      factor: 0.5,
    })),
  });

/** Text that compresses about twelve to one, as NCCL's logs do. */
function filler(bytes: number): string {
  const lineOf = (index: number) =>
    `node:4242:4242 [0] NCCL INFO Trees [0] 1/-1/-1->0->-1 [1] -1/-1/-1->0->1 buffer ${createHash('md5').update(`${index}`).digest('hex').slice(0, 8)}\n`;
  return range(Math.ceil(bytes / lineOf(0).length))
    .map(lineOf)
    .join('');
}

/** As in saved output from H100 nodes: NCCL's log of one rank, and `nvidia-smi -q -x` of eight GPUs. */
const RANK_LOG = filler(11 * KiB);
const XML_BYTES = 208 * KiB;
const XML_PADDING = filler(XML_BYTES).replace(/[<>-]/g, ' ');

/** Thousands of agents share one event loop here. Taking turns leaves it time to answer the server's keep-alives. */
const limit = pLimit(8);
const turn = () => limit(nextTurn);

/** It is also too slow for all their polls and deadlines, so every timer but the heartbeat's is stretched. */
const HEARTBEAT_MS = 10_000;
const STRETCH = 100;

export function lifelike(host: Host): Host {
  return {
    ...host,
    clock: {
      ...host.clock,
      after: (ms, callback) => host.clock.after(ms > HEARTBEAT_MS ? STRETCH * ms : ms, callback),
    },
    files: { ...host.files, list: (path) => turn().then(() => host.files.list(path)) },
    async run(command) {
      await turn();
      const result = await host.run(command);
      const stdout = result.value?.stdout;
      if (!stdout?.startsWith('<?xml')) return result;
      return { value: { ...result.value, stdout: `${stdout}<!-- ${XML_PADDING.slice(stdout.length)} -->\n` } };
    },
    startWorker(env) {
      const worker = host.startWorker(env);
      async function request(message, call) {
        if (message.type === 'collectives') await turn();
        const end = await worker.request(message, call);
        return message.type === 'collectives' ? { ...end, log: end.log + RANK_LOG } : end;
      }
      return { ...worker, request };
    },
  };
}
