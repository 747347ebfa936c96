import { z } from 'zod';
import type { FactError, Observed } from '../../shared/facts/index.ts';
import type { RdmaLink } from '../../shared/facts/links.ts';
import { parsePerftest, summarisePerftest } from '../../shared/formats/perftest.ts';
import { oneLine } from '../../shared/text.ts';
import type { CommandResult } from '../host/host.ts';
import type { CommandLine } from '../probes/probe.ts';
import { pciAddressSchema } from './nccl-spec.ts';
import type { PeerContext } from './peer.ts';
import type { Meeting, RunTool } from './tool-pair.ts';

type Test = RdmaLink['tests'][number];

/** Both ends must be given the same flags. */
function lineOf(name: Test['name'], queuePairs: number): CommandLine {
  if (name === 'latency') return ['ib_write_lat', '-s', '2', '-n', '1000'];
  const direction = name === 'write-back' ? ['--reversed'] : [];
  return ['ib_write_bw', '-s', '65536', '-q', String(queuePairs), '-D', '3', '--report_gbits', ...direction];
}

const NOT_FOUND = 127;

export const portSpecSchema = z.object({
  listens: z.boolean(),
  port: z.string().regex(/^\w[\w.-]{0,63}:\d{1,3}$/),
  gidIndex: z.int().max(255).optional(),
  trafficClass: z.int().max(255).optional(),
  serviceLevel: z.int().max(15).optional(),
  pkeyIndex: z.int().max(65_535).optional(),
  // One cannot fill a 400 Gb/s port.
  queuePairs: z.int().min(1).max(256).default(4),
  latency: z.boolean(),
  gpuMemory: z.object({ pciAddress: pciAddressSchema, dmabuf: z.boolean() }).optional(),
  reachOnly: z.boolean().default(false),
});
export type PortSpec = z.output<typeof portSpecSchema>;

export interface PlannedTest {
  name: Test['name'];
  lineFor(tcpPort: number): CommandLine;
}

/** The given writes, then whatever else the spec asks. GPU memory comes last, since its failure must not hide the rest. */
export async function planTests(
  { port, gidIndex, trafficClass, serviceLevel, pkeyIndex, queuePairs, latency, gpuMemory }: PortSpec,
  writes: Test['name'][],
  context: PeerContext,
): Promise<PlannedTest[]> {
  const [device = '', number = ''] = port.split(':');
  const settings = Object.entries({
    '-x': gidIndex,
    '--tclass': trafficClass,
    '-S': serviceLevel,
    '--pkey_index': pkeyIndex,
  });
  const flags = [
    '-d',
    device,
    '-i',
    number,
    ...settings.flatMap(([flag, value]) => (value === undefined ? [] : [flag, String(value)])),
    '-F',
  ];
  const gpuFlags = [`--use_cuda_bus_id=${gpuMemory?.pciAddress}`, ...(gpuMemory?.dmabuf ? ['--use_cuda_dmabuf'] : [])];
  const cpuList = await numaCpusOf(device, context);
  const names = [...writes, ...(latency ? ['latency' as const] : []), ...(gpuMemory ? ['write-gpu' as const] : [])];
  return names.map((name) => {
    const line = lineOf(name, queuePairs);
    const bound: CommandLine = cpuList ? ['taskset', '-c', cpuList, ...line] : line;
    return {
      name,
      lineFor: (tcpPort) => [...bound, ...(name === 'write-gpu' ? gpuFlags : []), ...flags, '-p', String(tcpPort)],
    };
  });
}

/** Runs the clients in turn, up to the first that fails. */
export async function runClients(
  tests: PlannedTest[],
  { host, ports }: Meeting,
  runTool: RunTool,
): Promise<Observed<RdmaLink>> {
  const done: Test[] = [];
  for (const [index, { name, lineFor }] of tests.entries()) {
    const result = await runTool([...lineFor(ports[index] ?? 0), host]);
    if (result.error && result.error.cause !== 'timeout') return { error: result.error };
    if (result.value?.exitCode === NOT_FOUND)
      return { error: { cause: 'missing', message: oneLine(result.value.stderr) } };
    const error = calibrationTroubleIn(result);
    if (error) return { error };
    done.push(testOf(name, result));
    if (done.at(-1)?.value === null) break;
  }
  return { value: { tests: done } };
}

/** The CPUs beside the adapter, where there is a choice: memory on another NUMA node can halve the rate. */
async function numaCpusOf(device: string, { host }: PeerContext): Promise<string | null> {
  const paths = [`/sys/class/infiniband/${device}/device/local_cpulist`, '/sys/devices/system/cpu/online'];
  const [local, all] = await Promise.all(
    paths.map(async (path) => (await host.files.read(path)).value?.toString().trim()),
  );
  return local && local !== all && /^[\d,-]+$/.test(local) ? local : null;
}

/** perftest gives no figure when it is preempted while timing the CPU's clock, which says nothing of the link. */
export function calibrationTroubleIn({ value }: CommandResult): FactError | null {
  const complaint = /^Correlation coefficient r\^2.*/m.exec(value?.stderr ?? '')?.[0];
  return complaint
    ? { cause: 'failed', message: oneLine(`perftest could not time its clock, likely on a busy CPU: ${complaint}`) }
    : null;
}

/** A slow link exits 0, and a killed peer still leaves a row, so both the exit code and the table must be good. */
function testOf(name: Test['name'], { value: output, error }: CommandResult): Test {
  const parsed = output && parsePerftest(`${output.stdout}\n${output.stderr}`);
  const summary = parsed ? summarisePerftest(parsed) : null;
  const figure = name === 'latency' ? summary?.typicalLatencyUs : summary?.bestAverageGbps;
  if (output?.exitCode === 0 && summary?.status === 'ok' && figure)
    return { name, value: figure, error: null, hung: false };
  const why = error?.message ?? `perftest: ${summary?.firstError ?? (output?.stderr || 'it printed no result')}`;
  return { name, value: null, error: oneLine(why), hung: error !== undefined };
}
