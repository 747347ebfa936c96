import { z } from 'zod';
import type { FactError } from '../../shared/facts/index.ts';
import type { RdmaLink } from '../../shared/facts/links.ts';
import { parsePerftest, summarisePerftest } from '../../shared/formats/perftest.ts';
import type { RdmaSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { oneLine } from '../../shared/text.ts';
import type { CommandResult } from '../host/host.ts';
import type { CommandLine } from '../probes/probe.ts';
import { type PeerContext, type Prepared, validated } from './peer.ts';
import { hostSchema, prepareClient, prepareListener } from './tool-pair.ts';

type Test = RdmaLink['tests'][number];

/** Both ends must be given the same flags. One queue pair cannot fill a 400 Gb/s port. */
const BANDWIDTH = ['-s', '65536', '-q', '4', '-D', '3', '--report_gbits'];
const TESTS: { name: Test['name']; line: CommandLine }[] = [
  { name: 'write', line: ['ib_write_bw', ...BANDWIDTH] },
  { name: 'write-back', line: ['ib_write_bw', ...BANDWIDTH, '--reversed'] },
  { name: 'latency', line: ['ib_write_lat', '-s', '2', '-n', '1000'] },
];
const NOT_FOUND = 127;

const specSchema = z.object({
  listens: z.boolean(),
  port: z.string().regex(/^\w[\w.-]{0,63}:\d{1,3}$/),
  gidIndex: z.int().max(255).optional(),
  latency: z.boolean(),
  address: hostSchema,
});

export async function prepareRdma(wireSpec: RdmaSpec, context: PeerContext): Promise<Prepared> {
  const { listens, port, gidIndex, latency, address } = validated(specSchema, {
    ...wireSpec,
    address: context.address,
  });
  const [device = '', number = ''] = port.split(':');
  const flags = ['-d', device, '-i', number, ...(gidIndex === undefined ? [] : ['-x', String(gidIndex)]), '-F'];
  const cpuList = await numaCpusOf(device, context);
  const tests = TESTS.filter(({ name }) => latency || name !== 'latency').map(({ name, line }) => {
    const bound: CommandLine = cpuList ? ['taskset', '-c', cpuList, ...line] : line;
    return { name, lineFor: (tcpPort: number): CommandLine => [...bound, ...flags, '-p', String(tcpPort)] };
  });
  if (listens)
    return prepareListener(
      context,
      { kind: 'rdmaLink', empty: { tests: [] }, ownTroubleIn: calibrationTroubleIn },
      address,
      tests.map(({ lineFor }) => lineFor),
    );

  return prepareClient(context, 'rdmaLink', async ({ host, ports }, runTool) => {
    const done: Test[] = [];
    for (const [index, { name, lineFor }] of tests.entries()) {
      const result = await runTool([...lineFor(ports[index] ?? 0), host]);
      if (result.error && result.error.cause !== 'timeout') return { error: result.error };
      if (result.value?.exitCode === NOT_FOUND)
        return { error: { cause: 'missing', message: oneLine(result.value.stderr) } };
      const test = testOf(name, result);
      const error = calibrationTroubleIn(result);
      if (error) return { error };
      done.push(test);
      if (test.value === null) break;
    }
    return { value: { tests: done } };
  });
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
function calibrationTroubleIn({ value }: CommandResult): FactError | null {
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
