import type { Address } from '../../shared/address.ts';
import { sleep } from '../../shared/clock.ts';
import { isPresent } from '../../shared/collections.ts';
import type { Observed } from '../../shared/facts/index.ts';
import type { JobProcess, Ras } from '../../shared/facts/job-state.ts';
import { isRas, parseRas } from '../../shared/formats/ras.ts';
import { toInteger } from '../../shared/formats/scan.ts';
import { probeGpus } from './gpus.ts';
import type { Probe, Reader } from './probe.ts';
import { readProcessTable } from './process-table.ts';

// What a running job shows of itself. Nothing here signals or traces it.

/** In order: torchrun's own outranks that of the launcher which started torchrun. */
const RANK_VARIABLES = ['RANK', 'OMPI_COMM_WORLD_RANK', 'PMIX_RANK', 'PMI_RANK', 'SLURM_PROCID'];
const SECOND_LOOK_MS = 1000;

const RAS_ADDRESS = { host: 'localhost', port: 28028 };
/** An NCCL that has no JSON refuses that line, and answers in text. */
const RAS_REQUEST = 'CLIENT PROTOCOL 2\nTIMEOUT 5\nSET FORMAT json\nVERBOSE STATUS\n';
const RAS_DEADLINE_MS = 12_000;
const SECOND_REPORT_MS = 8000;

async function onGpus(reader: Reader) {
  const { value, error } = await reader.resultOf(probeGpus);
  const processes = (value?.gpus ?? []).flatMap(({ pciAddress: gpu, processes }) =>
    (processes ?? []).flatMap(({ pid, compute }) => (pid && compute ? { pid: Math.trunc(pid), gpu } : [])),
  );
  return { processes, error };
}

/** Read apart from the raw output, since an environment holds secrets. */
async function environmentOf({ host }: Reader, pid: number) {
  const entries = (await host.files.read(`/proc/${pid}/environ`)).value?.toString().split('\0') ?? [];
  return (name: string) => entries.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
}

export const probeJobProcesses: Probe<'jobProcesses'> = async (reader) => {
  const { processes, error } = await onGpus(reader);
  if (error) return { error };
  if (processes.length === 0) return { value: { processes: [] } };
  const first = await reader.processTable();
  await sleep(reader.host.clock, SECOND_LOOK_MS);
  const second = await readProcessTable(reader.host.files);
  const read = async ({ pid, gpu }: (typeof processes)[number]): Promise<JobProcess> => {
    const states = [first, second].map((table) => table?.find((entry) => entry.pid === pid)?.state ?? '?').join('');
    const state = /^[Tt]{2}$/.test(states)
      ? 'stopped'
      : states === 'DD'
        ? 'blocked'
        : states.includes('?')
          ? 'unknown'
          : 'running';
    // The environment of a process that is blocked in the kernel may block its reader too.
    const variable = state === 'blocked' ? () => undefined : await environmentOf(reader, pid);
    const rank = toInteger(RANK_VARIABLES.map(variable).find(isPresent));
    return { pid, gpu, state, rank, job: variable('SLURM_JOB_ID')?.match(/^\d{1,12}$/)?.[0] ?? null };
  };
  return { value: { processes: await Promise.all(processes.map(read)) } };
};

/** A job may move RAS to another port, but cannot send the agent to another machine. */
async function rasAddressOf(reader: Reader): Promise<Address> {
  const { value } = await reader.resultOf(probeJobProcesses);
  const pid = value?.processes.find(({ state }) => state === 'running')?.pid;
  const said = pid ? (await environmentOf(reader, pid))('NCCL_RAS_ADDR') : undefined;
  const [, host = '', port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(said ?? '') ?? [];
  if (!port || Number(port) > 65_535) return RAS_ADDRESS;
  return { host: reader.host.interfaceWithAddress(host) ? host : RAS_ADDRESS.host, port: Number(port) };
}

export const probeRas: Probe<'ras'> = async (reader) => {
  const address = await rasAddressOf(reader);
  async function report(): Promise<Observed<Ras>> {
    const { value, error } = await reader.host.ask(address, RAS_REQUEST, RAS_DEADLINE_MS);
    if (error) return { error: { ...error, message: `port ${address.port}: ${error.message}` } };
    reader.keep(value);
    const ras = isRas(value) ? parseRas(value) : null;
    return ras && !ras.truncated
      ? { value: ras }
      : { error: { cause: 'unreadable', message: 'its report is cut off' } };
  }
  const first = await report();
  if (first.error) return first;
  await sleep(reader.host.clock, SECOND_REPORT_MS);
  const second = await report();
  return second.error ? second : { value: { first: first.value, second: second.value } };
};
