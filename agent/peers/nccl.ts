import { AgentError } from '../../shared/agent-api.ts';
import { UNIQUE_ID_BYTES } from '../../shared/collectives.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { NcclRank, NcclRow } from '../../shared/facts/nccl.ts';
import { parseNcclLog } from '../../shared/formats/nccl-log.ts';
import type { NcclSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import type { CollectivesRequest } from '../gpu/protocol.ts';
import type { Host, WorkerCall, WorkerEnd } from '../host/host.ts';
import { gpuResultIn } from './gpu-test.ts';
import { ncclEnvironment } from './nccl-environment.ts';
import { validateNcclSpec } from './nccl-spec.ts';
import type { Peer, PeerContext, Prepared } from './peer.ts';
import type { PooledWorker } from './worker-pool.ts';

const UNIQUE_ID_DEADLINE_MS = 30_000;

export async function prepareNccl(wireSpec: NcclSpec, context: PeerContext): Promise<Prepared> {
  const { gpus, ports, firstRank, rankCount, steps, warmupIterations, iterations, loadSeconds, load } =
    validateNcclSpec(wireSpec);
  const { signal, round, config } = context;
  const env = await ncclEnvironment(wireSpec, context);
  const workers = await Promise.all(gpus.map((gpu) => context.workers.get(gpu, env, signal)));
  const unopened = workers.find(({ opened }) => opened.ending !== 'finished');
  if (unopened) return failure(unopened.opened);

  const leader = firstRank === 0 ? workers[0] : undefined;
  const id = await leader?.worker.request({ type: 'unique-id' }, { deadlineMs: UNIQUE_ID_DEADLINE_MS, signal });
  if (id && id.ending !== 'finished') return failure(id);

  const run: Peer['run'] = async (rendezvous, deadlineMs, onProgress) => {
    if (rendezvous.length !== UNIQUE_ID_BYTES)
      throw new AgentError('invalid', "the rendezvous is not NCCL's unique id");
    // One rank's failure would leave its neighbours waiting for the deadline.
    const siblings = new AbortController();
    const stop = () => siblings.abort();
    if (signal.aborted) stop();
    signal.addEventListener('abort', stop);

    const sentSoFar = () => Promise.all(ports.map((port) => sentBytesOf(context.host, port)));
    const before = await sentSoFar();
    const results = await Promise.all(
      workers.map(async (pooled, index) => {
        const request: CollectivesRequest = {
          type: 'collectives',
          uniqueIdBase64: rendezvous.toString('base64'),
          rank: firstRank + index,
          ranks: rankCount,
          round,
          steps,
          warmupIterations,
          iterations,
          loadSeconds,
          load,
          corruptBuffer: config.test.corruptBuffer && rankCount > gpus.length,
        };
        let stepsDone = 0;
        const onRow = () => index === 0 && onProgress({ stepsDone: ++stepsDone, stepsTotal: steps.length });
        const onBeat = () => index === 0 && onProgress({ stepsDone, stepsTotal: steps.length });
        const call = { deadlineMs, signal: siblings.signal, onRow, onBeat };
        const result = await runRank(pooled, request, call, pooled === leader ? (id?.log ?? '') : '');
        if (result.rank.ending !== 'finished') stop();
        return result;
      }),
    );
    const raw = results.map(({ rank, log }) => `== rank ${rank.rank}, GPU ${rank.pciAddress}: ${rank.ending}\n${log}`);
    const ranks = results.map(({ rank }) => rank);
    const rises = (await sentSoFar()).map(
      (after, index) => [ports[index], after - (before[index] ?? Number.NaN)] as const,
    );
    const counted = rises.filter(([, bytes]) => bytes >= 0);
    const value = { ranks, ...(counted.length > 0 && { sentBytes: Object.fromEntries(counted) }) };
    return sealFact('nccl', { value }, raw.join(''));
  };
  return { peer: { rendezvous: Buffer.from(id?.text ?? '', 'base64'), run } };
}

/** InfiniBand and RoCE count in words of four bytes. EFA has only its own counters. NaN where neither can be read. */
async function sentBytesOf({ files }: Host, port: string): Promise<number> {
  const [device, number] = port.split(':');
  const read = async (file: string) =>
    Number.parseFloat(String((await files.read(`/sys/class/infiniband/${device}/ports/${number}/${file}`)).value));
  const words = await read('counters/port_xmit_data');
  return Number.isNaN(words) ? read('hw_counters/tx_bytes') : 4 * words;
}

async function runRank(pooled: PooledWorker, request: CollectivesRequest, call: WorkerCall, setUpLog: string) {
  const rows: NcclRow[] = [];
  const onRow = (row: NcclRow) => {
    rows.push(row);
    call.onRow?.(row);
  };
  const end = await pooled.worker.request(request, { ...call, onRow });
  const log = (pooled.startupLog ?? pooled.opened.log) + setUpLog + end.log;
  pooled.startupLog ??= startupPartOf(log);
  const rank: NcclRank = {
    rank: request.rank,
    pciAddress: pooled.gpu.pciAddress,
    ending: end.ending,
    message: end.ending === 'finished' ? null : end.text,
    rows,
    log: parseNcclLog(log),
    ...(request.loadSeconds > 0 && { load: gpuResultIn(end) ?? undefined }),
  };
  return { rank, log };
}

/** The lines before the first communicator's own, so that its channels are never evidence for a later round. */
function startupPartOf(log: string): string {
  const lines = log.split('\n');
  const first = lines.findIndex((line) => /Init START|Using network|NCCL INFO Channel/.test(line));
  return first < 0 ? log : `${lines.slice(0, first).join('\n')}\n`;
}

async function failure({ ending, text, log }: WorkerEnd): Promise<Prepared> {
  const [warning] = parseNcclLog(log).warnings;
  const message =
    ending === 'timeout' ? `the GPU worker did not start: ${text}` : [text, warning].filter(Boolean).join(': ');
  return {
    failure: await sealFact('nccl', { error: { cause: ending === 'timeout' ? 'timeout' : 'failed', message } }, log),
  };
}
