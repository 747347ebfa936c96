import type { CollectivesRequest, OpenRequest } from '../agent/gpu/protocol.ts';
import type { GpuWorker, WorkerCall, WorkerEnd } from '../agent/host/host.ts';
import { actualSizeBytes, busFactor } from '../shared/collectives.ts';
import { roundTo } from '../shared/stats.ts';
import type { SimFabric, SimRank } from './fabric.ts';
import { hasNvls, isDirect } from './fabric.ts';
import { gpuResultOf } from './gpu-tests.ts';
import type { Machine } from './machine.ts';
import { countSent } from './machine.ts';

export const NCCL_VERSION = '2.26.2';
const LATENCY_US = 15;
/** Eight channels of DDR5-4800, at four fifths of their rate. */
const NUMA_NODE_GBps = 245;

/** Answers as the real worker does, in NCCL's own log format, and at once however long that would have taken. */
export function startSimWorker(machine: Machine, fabric: SimFabric, env: Record<string, string>): GpuWorker {
  let gpuAddress = '';
  const life = new AbortController();
  const isEfa = machine.model.link === 'efa';
  // EFA's plugin ignores NCCL_IB_HCA.
  const wanted = isEfa ? env.FI_EFA_IFACE?.split(',') : env.NCCL_IB_HCA?.replace(/^=|:1\b/g, '').split(',');
  // NCCL silently skips a port that is down.
  const ports = machine.ports.filter(
    ({ device, up }) => up && !machine.fault('no-verbs') && (wanted?.includes(device) ?? true),
  );
  const line = (text: string) => `${machine.name}:4242:4242 [0] NCCL ${text}\n`;
  const network = ports.length === 0 ? 'Socket' : isEfa ? 'Libfabric' : 'IB';
  const listed = ports.map(({ device, link }, i) => ` [${i}]${device}:1/${link === 'roce' ? 'RoCE' : 'IB'}`).join('');
  const plugin = machine.fault('no-verbs')
    ? 'Failed to open libibverbs.so[.1]'
    : isEfa
      ? `NET/OFI Selected provider is efa, fabric is efa (found ${ports.length} nics)`
      : `NET/IB : Using${listed} [RO]; OOB eth0:192.0.2.1<0>`;
  let startupLog = line(`INFO NCCL version ${NCCL_VERSION}+cuda12.8 (simulated)`) + line(`INFO ${plugin}`);

  function open({ pciAddress, uuid, ncclLibrary }: OpenRequest): WorkerEnd {
    const refuse = (text: string): WorkerEnd => ({ ending: 'local-error', text, log: '' });
    gpuAddress = pciAddress;
    if (ncclLibrary && machine.fault('no-nccl'))
      return refuse(`${ncclLibrary} cannot be loaded (cannot open shared object file)`);
    const found = machine.gpus.some((gpu) => gpu.address === pciAddress && gpu.uuid === uuid);
    return found
      ? { ending: 'finished', text: '', log: '' }
      : refuse('cuDeviceGetByPCIBusId failed with CUDA_ERROR_INVALID_DEVICE (101)');
  }

  async function collectives(request: CollectivesRequest, { deadlineMs, onRow }: WorkerCall): Promise<WorkerEnd> {
    const { rank, ranks } = request;
    if (machine.fault('lost-agent') && ranks === 2) fabric.loseAgent(machine.name);
    const gpu = machine.gpus.find(({ address }) => address === gpuAddress);
    const slot = gpu?.rail ?? 0;
    const burnInRounds = request.loadSeconds > 0 ? machine.count(slot, 'burn-in rounds', 1) : 0;
    const strikes = (kind: 'crashing-gpu' | 'flapping-port') =>
      machine.fault(kind, slot)?.rounds.includes(burnInRounds);
    if (strikes('flapping-port')) machine.count(slot, 'link_downed', 1);
    const own: SimRank = {
      machine,
      ports,
      gpu,
      env,
      mishap: strikes('crashing-gpu') ? 'crash' : strikes('flapping-port') ? 'flap' : undefined,
      mayUseRack: env.NCCL_MNNVL_ENABLE !== '0',
      queuePairs: Number(env.NCCL_IB_QPS_PER_CONNECTION ?? 1),
    };
    const fate = await fabric.join(request.uniqueIdBase64, ranks, request.round, own);
    let log = `${startupLog}${line(`INFO Using network ${network}`)}${line(`INFO ncclCommInitRank rank ${rank} nranks ${ranks} - Init START`)}`;
    startupLog = '';
    if (fate.kind === 'hang') return { ending: 'timeout', text: `no progress for ${deadlineMs / 1000} s`, log };
    if (fate.kind === 'refused') {
      log += line('WARN socketFinalizeAccept: wrong type 3 != 4');
      return { ending: 'nccl-error', text: 'ncclAllReduce: internal error', log };
    }

    if (fate.kind === 'cut') {
      // Both ends of a link that drops log the same.
      log += line(
        'WARN NET/IB: Got completion from peer 192.0.2.1<40000> with status=12 opcode=0 len=0 vendor err 129',
      );
      return {
        ending: 'nccl-error',
        text: 'during a collective: remote process exited or there was a network error',
        log,
      };
    }
    if (fate.kind === 'broken') {
      // The others see a peer that has gone silent, as with a real retry error.
      const warning =
        fate.culprit === machine && (fate.gpu ?? gpu) === gpu
          ? 'Cuda failure 719'
          : `NET/IB : Got completion from peer ${fate.culprit.address}<40000> with error 12`;
      return {
        ending: 'nccl-error',
        text: 'during a collective: remote process exited or there was a network error',
        log: log + line(`WARN ${warning}`),
      };
    }
    const gdr = network !== 'Socket' && isDirect(own) && !machine.fault('no-gpudirect') ? '/GDRDMA' : '';
    const route = { node: 'via P2P/CUMEM', rack: 'via P2P/MNNVL', network: `[send] via NET/${network}/0${gdr}` }[
      fate.route
    ];
    log += line(
      `INFO 24 coll channels, 24 collnet channels, ${hasNvls(machine) ? 16 : 0} nvls channels, 32 p2p channels, 32 p2p channels per peer`,
    );
    log += line(`INFO Channel 00/0 : ${rank}[0] -> ${(rank + 1) % ranks}[0] ${route}`);
    for (const { collective, sizeBytes } of request.steps) {
      const busBytes = actualSizeBytes(collective, sizeBytes, ranks) * busFactor(collective, ranks);
      if (fate.route === 'network')
        for (const port of ports) countSent(machine, port, (busBytes * request.iterations) / ports.length);
      const timeUs = roundTo(LATENCY_US + busBytes / fate.busbwGBps / 1e3, 3);
      onRow?.({
        collective,
        sizeBytes,
        timeUs,
        p50Us: timeUs,
        p99Us: roundTo(timeUs * 1.03, 3),
        wrongValues: fate.wrongData ? 1 : 0,
      });
    }
    const load =
      request.loadSeconds > 0 &&
      gpuResultOf(machine, fabric.model, gpuAddress, 'matrix', request.round, {
        rounds: burnInRounds,
        load: request.load,
      });
    return { ending: 'finished', text: load ? JSON.stringify(load) : '', log };
  }

  return {
    isAlive: () => !life.signal.aborted,
    kill: async () => life.abort(),
    async request(request, call) {
      const end = await new Promise<WorkerEnd>((resolve) => {
        const cancel = () => resolve({ ending: 'cancelled', text: 'cancelled', log: '' });
        if (call.signal?.aborted || life.signal.aborted) return cancel();
        if (request.type === 'nccl-version')
          return resolve({
            ending: machine.fault('no-nccl') ? 'local-error' : 'finished',
            text: NCCL_VERSION,
            log: '',
          });
        const finish = (text: string) => resolve({ ending: 'finished', text, log: '' });
        if (request.type === 'find-cublas') return finish('libcublas.so.12');
        if (request.type === 'gpu-test')
          return finish(JSON.stringify(gpuResultOf(machine, fabric.model, gpuAddress, request.test, request.round)));
        if (request.type === 'host-memory') {
          const isFirst = request.cpuList.startsWith('0');
          const factor = (isFirst && machine.fault('slow-host-memory')?.factor) || 1;
          const noise = fabric.model.jitter(machine.count(-1, 'memory tests', 1), machine.number, 10);
          return finish(JSON.stringify({ GBps: roundTo(NUMA_NODE_GBps * factor * noise, 1), threads: 2 }));
        }
        if (request.type === 'open') return resolve(open(request));
        if (request.type === 'unique-id') return finish(fabric.uniqueId().toString('base64'));
        const signals = [life.signal, call.signal];
        for (const signal of signals) signal?.addEventListener('abort', cancel);
        collectives(request, call).then((result) => {
          for (const signal of signals) signal?.removeEventListener('abort', cancel);
          resolve(result);
        });
      });
      if (end.ending !== 'finished') life.abort();
      return end;
    },
  };
}
