import { z } from 'zod';
import { groupBy } from '../../shared/collections.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { NcclLaunch } from '../../shared/facts/nccl-launch.ts';
import { parseNcclLog } from '../../shared/formats/nccl-log.ts';
import { parseNcclTests } from '../../shared/formats/nccl-tests.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { NcclTestsSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { MAX_HOSTS, NODE_NAME } from '../../shared/hostlist.ts';
import { oneLine, shellQuoted } from '../../shared/text.ts';
import type { NcclTestsConfig } from '../config.ts';
import type { CommandOutput } from '../host/host.ts';
import type { CommandLine } from '../probes/probe.ts';
import { transcriptOf } from '../probes/probe.ts';
import { collectivesShape, portListSchema } from './nccl-spec.ts';
import type { Launch } from './nccl-tests-command.ts';
import { launchLine, QUEUE_SECONDS } from './nccl-tests-command.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { beating, readyToRun, validated } from './peer.ts';

/** Beyond this, NCCL's INFO log would pass the limit on a tool's output. The pairs have shown the transport by then. */
const MAX_LOGGED_RANKS = 128;
const TIMED_OUT = 124;
const LAUNCH_SECONDS = 120;
const SLOWEST_BYTES_A_SECOND = 5e8;
const RANKS_STARTED_A_SECOND = 20;

const specSchema = z.object({
  hosts: z
    .array(z.object({ name: z.string().regex(NODE_NAME), ports: portListSchema, gpuIndex: z.int().max(64).optional() }))
    .max(MAX_HOSTS),
  ranksPerHost: z.int().min(1).max(64),
  ...collectivesShape,
});
type Spec = z.output<typeof specSchema>;

/** Launches the site's own nccl-tests for the whole group. */
export async function prepareNcclTests(wireSpec: NcclTestsSpec, context: PeerContext): Promise<Prepared> {
  const spec = validated(specSchema, wireSpec);
  const {
    host,
    signal,
    config: { ncclTests: config },
  } = context;
  await context.workers.clear();
  if (spec.hosts.length === 0) return readyToRun(() => sealFact('ncclLaunch', { value: { launches: [] } }, ''));
  if (!config) {
    const error = { cause: 'missing' as const, message: "the agent's config has no ncclTests section" };
    return { failure: await sealFact('ncclLaunch', { error }, '') };
  }

  async function launchAll(config: NcclTestsConfig, deadlineSeconds: number): Promise<Fact> {
    const launches: NcclLaunch[] = [];
    const raw: string[] = [];
    for (const program of programsOf(spec)) {
      const line = launchLine(config, {
        ...environmentOf(spec, context),
        ranksPerHost: spec.ranksPerHost,
        program,
        deadlineSeconds,
      });
      const commandLine = line.map(shellQuoted).join(' ');
      const waitSeconds = deadlineSeconds + LAUNCH_SECONDS + (config.launcher === 'srun' ? QUEUE_SECONDS : 0);
      const result = await host.run({
        program: line[0],
        args: line.slice(1),
        deadlineMs: waitSeconds * 1000,
        graceMs: 10_000,
        signal,
      });
      raw.push(transcriptOf([commandLine], result));
      if (result.error) return sealFact('ncclLaunch', result, raw.join(''));
      launches.push(launchOf(commandLine, result.value, context.config.test.sharedGpu));
      if (result.value.exitCode !== 0) break;
    }
    return sealFact('ncclLaunch', { value: { launches } }, raw.join(''));
  }

  return readyToRun((_rendezvous, deadlineMs, onProgress) => {
    const launch = () => launchAll(config, Math.ceil(deadlineMs / 1000 + slowestSecondsOf(spec)));
    return beating(context, deadlineMs, onProgress, config.launcher === 'srun' ? context.inTurn(launch) : launch());
  });
}

/** nccl-tests shows no progress, so its deadline allows for a sweep, in and out of place, on a very slow network. */
function slowestSecondsOf({ steps, warmupIterations, iterations, hosts, ranksPerHost }: Spec): number {
  const bytes = 4 * (warmupIterations + iterations) * Math.max(...steps.map(({ sizeBytes }) => sizeBytes));
  return bytes / (SLOWEST_BYTES_A_SECOND * ranksPerHost) + (hosts.length * ranksPerHost) / RANKS_STARTED_A_SECOND;
}

/** One sweep for each collective: from its smallest size, doubling, to the one that is judged. */
function programsOf({ steps, warmupIterations, iterations }: Spec): CommandLine[] {
  return [...groupBy(steps, ({ collective }) => collective)].map(([collective, own]) => {
    const largest = Math.max(...own.map(({ sizeBytes }) => sizeBytes));
    let smallest = largest;
    while (smallest % 2 === 0 && own.some(({ sizeBytes }) => sizeBytes <= smallest / 2)) smallest /= 2;
    const flags = { b: smallest, e: largest, f: 2, g: 1, w: warmupIterations, n: iterations, c: 1 };
    return [`${collective}_perf`, ...Object.entries(flags).flatMap(([flag, value]) => [`-${flag}`, String(value)])];
  });
}

function environmentOf(
  { hosts, ranksPerHost, settings }: Spec,
  { config }: PeerContext,
): Pick<Launch, 'hosts' | 'env'> {
  const { sharedGpu } = config.test;
  const logged = hosts.length * ranksPerHost <= MAX_LOGGED_RANKS;
  return {
    env: {
      ...config.nccl.env,
      ...settings,
      ...(logged ? { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'INIT,BOOTSTRAP,ENV' } : { NCCL_DEBUG: 'WARN' }),
    },
    hosts: hosts.map(({ name, ports, gpuIndex }) => ({
      name: sharedGpu ? 'localhost' : name,
      env: {
        ...(ports.length > 0 && { NCCL_IB_HCA: `=${ports.join(',')}` }),
        ...(gpuIndex !== undefined && { CUDA_DEVICE_ORDER: 'PCI_BUS_ID', CUDA_VISIBLE_DEVICES: String(gpuIndex) }),
        ...(sharedGpu && { NCCL_HOSTID: name, NCCL_SOCKET_IFNAME: 'lo', NCCL_TESTS_DEVICE: '0' }),
      },
    })),
  };
}

function launchOf(commandLine: string, { exitCode, stdout, stderr }: CommandOutput, sharedGpu: boolean): NcclLaunch {
  const text = `${stdout}\n${stderr}`;
  const runs = parseNcclTests(text)?.runs ?? [];
  const log = parseNcclLog(text);
  const byHost = groupBy(
    text.split('\n'),
    (line) => /([\w-]{1,64})[\w.-]{0,200}:\d+:\d+ \[/.exec(line.slice(0, 400))?.[1],
  );
  return {
    commandLine,
    exitCode,
    timedOut: exitCode === TIMED_OUT || stderr.includes(`exit code ${TIMED_OUT}`),
    complaint: oneLine(stderr.replace(/-{10,}/g, '').slice(0, 4000), 300),
    runs,
    log,
    hostLogs: Object.fromEntries(
      [...byHost].flatMap(([name, lines]) => (name ? [[name, parseNcclLog(lines.join('\n'))]] : [])),
    ),
    // Agents that share a GPU share a host name too, and only NCCL tells them apart.
    hosts: (sharedGpu ? log.nodes : runs[0]?.hosts.length) ?? 0,
  };
}
