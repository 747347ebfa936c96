import { parseCpuList } from '../../shared/cpu-list.ts';
import { parseNcclConf } from '../../shared/formats/nccl-conf.ts';
import { oneLine } from '../../shared/text.ts';
import { cublasCandidates } from '../config.ts';
import type { CommandLine, Probe } from './probe.ts';

/** A harmless call of each. Some exit 1 at it, so only whether they start counts. */
const CALLS: CommandLine[] = [
  ['ping', '-V'],
  ['iperf3', '--version'],
  ['ib_write_bw', '--help'],
  ['ib_write_lat', '--version'],
  ['dcgmi', '--version'],
];

export const probeTools: Probe<'tools'> = async (reader) => {
  const launcher = reader.config.ncclTests?.launcher ?? null;
  const storage = Object.keys(reader.config.storage);
  const configured = [launcher, storage.length > 0 && 'fio'].flatMap((program) => program || []);
  const calls = [...CALLS, ...configured.map((program): CommandLine => [program, '--version'])];
  const deadlineMs = reader.config.commandDeadlineSeconds * 1000;
  const results = new Map(
    await Promise.all(
      calls.map(async ([program, ...args]) => [program, await reader.host.run({ program, args, deadlineMs })] as const),
    ),
  );
  for (const [program, { value, error }] of results)
    reader.keep(`${program}: ${error ? error.message : oneLine(value.stdout, 80)}\n`);
  const help = results.get('ib_write_bw')?.value?.stdout ?? '';
  return {
    value: {
      installed: [...results].flatMap(([program, { error }]) => (error?.cause === 'missing' ? [] : program)),
      perftest: { cuda: help.includes('--use_cuda_bus_id'), dmabuf: help.includes('--use_cuda_dmabuf') },
      launcher,
      storage,
      siteBenchmarks: reader.config.siteBenchmarks.map(({ name }) => name),
      numaNodes: parseCpuList((await reader.text('/sys/devices/system/node/has_cpu')) ?? ''),
    },
  };
};

export const probeDevices: Probe<'devices'> = async (reader) => ({
  value: {
    sharedMemoryFreeBytes: (await reader.host.files.freeBytes('/dev/shm')).value ?? null,
    hasGpuDevice: (await reader.list('/dev')).includes('nvidiactl'),
    hasRdmaDevice: (await reader.list('/dev/infiniband')).some((name) => name.startsWith('uverbs')),
  },
});

/** It only loads the library, and touches no GPU. */
export const probeCublas: Probe<'cublas'> = async ({ host, config }) => {
  const worker = host.startWorker({});
  const request = { type: 'find-cublas' as const, cublasLibraries: cublasCandidates(config) };
  const { ending, text } = await worker
    .request(request, { deadlineMs: config.commandDeadlineSeconds * 1000 })
    .finally(worker.kill);
  return ending === 'finished' ? { value: { library: text } } : { error: { cause: 'missing', message: text } };
};

export const probeNcclSetup: Probe<'ncclSetup'> = async (reader) => {
  const { library, env } = reader.config.nccl;
  // Only the library itself knows: one inside a Python environment has no version in its name. No GPU is touched.
  const worker = reader.host.startWorker(env);
  const deadlineMs = reader.config.commandDeadlineSeconds * 1000;
  const [{ ending, text }, conf] = await Promise.all([
    worker.request({ type: 'nccl-version', ncclLibrary: library }, { deadlineMs }).finally(worker.kill),
    reader.text('/etc/nccl.conf'),
  ]);
  reader.keep(`${library}: ${text}\n`);
  const fileSettings = parseNcclConf(conf ?? '');
  const topologyFile = env.NCCL_TOPO_FILE ?? process.env.NCCL_TOPO_FILE ?? fileSettings.NCCL_TOPO_FILE;
  const isMissing = topologyFile && (await reader.host.files.read(topologyFile)).error;
  return {
    value: {
      version: ending === 'finished' ? text : null,
      fileSettings,
      ...(isMissing && { missingTopologyFile: topologyFile }),
      agentSettings: Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith('NCCL_'))),
    },
  };
};
