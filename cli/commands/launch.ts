import { spawn } from 'node:child_process';
import { accessSync, constants, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { z } from 'zod';
import { agentConfigSchema } from '../../agent/config.ts';
import { BUILT_IN_NAMES } from '../../server/profiles/resolve.ts';
import { keepHeapTight, startServer } from '../../server/server.ts';
import { type Address, formatAddress, isWildcard, parseAddress } from '../../shared/address.ts';
import { sleep, systemClock, untilAborted, within } from '../../shared/clock.ts';
import { groupsOf, unique } from '../../shared/collections.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { isRecord, valueAt } from '../../shared/formats/json.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { plural, withoutName } from '../../shared/text.ts';
import { parseChoice, parseDurationSeconds } from '../arguments.ts';
import { createClient, runPath } from '../client.ts';
import { type ExitCode, exitForRun, scratchFolder, stopSignal } from '../exit.ts';
import { followRun, warnOfDiscards } from '../follow-run.ts';
import { inKubernetes, type PodFlags, readPodFlags } from '../launch/kubernetes.ts';
import { inSlurm, type Launcher, overSsh } from '../launch/launchers.ts';
import { activeEnvironment } from '../launch/libraries.ts';
import { createPackages } from '../launch/package.ts';
import { commandFor, type Session, startSession } from '../launch/session.ts';
import { printJson, printLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import { type RunFlags, readRunFlags } from '../run-options.ts';
import { agentSettingsSchema, daemonLog, parseConfig } from '../settings.ts';
import { readYamlSource } from '../user-files.ts';
import { download } from './report.ts';

/** sshd turns away a burst of new connections, and slurmctld slows under one of steps. */
const CONNECTING_AT_ONCE = 8;
/** After this, one that hangs no longer keeps the next from its turn. */
const TURN_MS = 2000;
const POLL_MS = 100;
const GOODBYE_MS = 15_000;
const LAUNCHERS = { slurm: inSlurm, ssh: overSsh, kubernetes: inKubernetes };
const OWN_FLAGS = {
  slurm: ['nodes', 'partition', 'account', 'time'],
  ssh: [],
  kubernetes: ['nodes', 'image', 'gpus', 'pod'],
} as const;

interface Flags extends RunFlags, PodFlags, Partial<Record<(typeof OWN_FLAGS.slurm)[number], string>> {
  via: string;
  listen?: string;
  agentConfig?: string;
  package?: string[];
  dataDir?: string;
  startTimeout: string;
  output?: string;
  json?: boolean;
}

/** All that can be wrong with the command, before any node is asked for. */
function readRequest(words: string[], flags: Flags) {
  const via = parseChoice('--via', z.enum(['slurm', 'ssh', 'kubernetes']), flags.via);
  const hostlist = words[0]?.startsWith('-') ? undefined : words[0];
  const named = hostlist === undefined ? null : expandHostlist(hostlist);
  const given = unique(Object.values(OWN_FLAGS).flat()).filter((name) => flags[name] !== undefined);
  const stray = given.find((name) => !OWN_FLAGS[via].some((own) => own === name));
  if (stray) throw new InputError(`--${stray} does not go with --via ${via}`);
  const ofSlurm = via === 'slurm' ? given.map((name) => `--${name}=${flags[name]}`) : [];
  const pods = via === 'kubernetes' ? readPodFlags(flags, named) : undefined;
  if (pods && flags.listen)
    throw new InputError('--listen does not go with --via kubernetes, where all goes through kubectl');
  const options = [...ofSlurm, ...words.slice(hostlist === undefined ? 0 : 1)];
  if (options[0] && !options[0].startsWith('-')) throw new InputError('give one hostlist, such as gpu[01-08],gpu11');
  const source = flags.agentConfig === undefined ? null : readYamlSource(flags.agentConfig);
  if (source) parseConfig(source, agentSettingsSchema, agentConfigSchema);
  if (flags.output === '-') throw new InputError('--output needs a file');
  try {
    accessSync(dirname(flags.output ?? '.'), constants.W_OK);
  } catch {
    throw new InputError(`cannot write the report into ${dirname(flags.output ?? '.')}: name a file with --output`);
  }
  const run = readRunFlags(flags);
  const isOwnProfile = flags.profile !== undefined && !BUILT_IN_NAMES.includes(flags.profile);
  return {
    via,
    named,
    pods,
    options,
    run,
    needsKernelLog:
      isOwnProfile && valueAt(readYamlSource(flags.profile ?? '').data, 'host', 'kernelLog') !== undefined,
    config: isRecord(source?.data) ? source.data : {},
    listen: parseAddress(flags.listen ?? (pods ? '127.0.0.1' : '0.0.0.0'), 0),
    startMs: 1000 * parseDurationSeconds('--start-timeout', flags.startTimeout),
  };
}

/** A launch replaces the agents' keys, which would cut a lasting server off from its own. */
function claimDataDir(folder: string): void {
  const dataDir = openDataDir(folder);
  if (existsSync(dataDir.path('gpugate.db')) && dataDir.read('launched') === null)
    throw new InputError(`${folder} is a lasting server's: use \`gpugate run\` with that, or name another folder`);
  dataDir.write('launched', '', 'public');
}

function urlsOf(url: string, { host }: Address): string[] {
  if (!isWildcard(host)) return [url];
  const own = Object.values(networkInterfaces())
    .flatMap((entries) => entries ?? [])
    .filter(({ family, scopeid }) => family === 'IPv4' || (host.includes(':') && !scopeid));
  const outer = own.filter(({ internal }) => !internal);
  const port = Number(new URL(url).port || 443);
  return (outer.length > 0 ? outer : own).map(({ address }) => `https://${formatAddress({ host: address, port })}`);
}

/** A server here and an agent on each node, for one run. */
export async function launch(words: string[], flags: Flags): Promise<ExitCode> {
  const request = readRequest(words, flags);
  const scratch = scratchFolder('launch');
  // It removes the folder even after a kill -9.
  spawn('sh', ['-c', 'read _; rm -rf "$0"', scratch], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] }).unref();
  const parcelFor = createPackages(flags.package ?? [], scratch);
  const dataDir = flags.dataDir ?? join(scratch, 'server');
  claimDataDir(dataDir);
  keepHeapTight();
  const signal = stopSignal();
  const server = await startServer({ dataDir, listen: request.listen, log: daemonLog('error') });
  const sessions = new Map<string, Session>();
  let launcher: Launcher | undefined;
  try {
    launcher = await LAUNCHERS[request.via]({ ...request, signal });
    const { nodes, refused, lineFor } = launcher;
    const serverUrls = urlsOf(server.url, request.listen);
    const caPem = readFileSync(join(dataDir, 'ca.pem'), 'utf8');
    const client = createClient({ url: serverUrls[0] ?? server.url, token: server.adminToken, caPem });
    // The last launch's agents took their keys with them.
    for (const node of nodes.filter(server.fleet.has)) server.forgetAgent(node);
    const joinToken = await client.createToken('join');
    const config = { ...request.config, ...launcher.config };
    const orders = { serverUrls, joinToken, config, environment: activeEnvironment() };

    console.error(`Starting ${plural(nodes.length, 'agent')} over ${request.via}.`);
    await pLimit(CONNECTING_AT_ONCE).map(nodes, async (node) => {
      if (signal.aborted) return;
      // A pod and this machine can seldom reach each other.
      const tunnelTo = request.pods && Number(new URL(server.url).port);
      const session = startSession(lineFor(node, commandFor(node)), orders, parcelFor, tunnelTo);
      sessions.set(node, session);
      await within(systemClock, TURN_MS, session.settled, () => {});
    });
    const isAwaited = (node: string) => !server.fleet.has(node) && !sessions.get(node)?.state.hasEnded;
    const waiting = AbortSignal.any([signal, AbortSignal.timeout(request.startMs)]);
    while (nodes.some(isAwaited) && !waiting.aborted) await sleep(systemClock, POLL_MS, waiting);
    if (signal.aborted) throw new EnvironmentError('stopped before there was a verdict');

    const joined = nodes.filter(server.fleet.has);
    for (const [node, { state, release }] of sessions) {
      if (server.fleet.has(node)) continue;
      const why =
        state.said || (state.hasEnded ? 'its agent ended' : `its agent did not start in ${flags.startTimeout}`);
      refused.set(node, withoutName(why, node));
      release();
    }
    const absent = groupsOf(refused, ([, why]) => why).map((own) => ({
      nodes: own.map(([node]) => node),
      why: own[0][1],
    }));
    const causes = absent.map(({ nodes, why }) => `${compressHostlist(nodes)} did not start: ${why}`);
    if (joined.length === 0) throw new EnvironmentError(causes.join('\n'));
    for (const cause of causes) console.error(`gpugate: ${cause}`);

    const { profile = null, ...options } = request.run;
    const started = server.runs.start({
      ...options,
      profile,
      nodes: joined,
      launch: { needsKernelLog: request.needsKernelLog, absent },
    });
    warnOfDiscards(started);
    const allLost = new AbortController();
    Promise.all(joined.map((node) => sessions.get(node)?.ended)).then(() => allLost.abort());
    const run = await followRun(client, started, AbortSignal.any([signal, allLost.signal]));
    if (allLost.signal.aborted)
      console.error("gpugate: every agent ended, as at a job's time limit, so the run was cancelled");
    for (const session of sessions.values()) session.release();

    // The verdict first, so that a full disk does not cost it.
    if (flags.json) printJson(run);
    else printLines(runLines(run));
    const output = flags.output ?? `gpugate-${run.id}.tar.gz`;
    await download(`${runPath(run.id)}/report`, { output }, client);
    console.error(`The report is in ${output}.`);
    const caFile = output.replace(/\.(?:tar\.gz|tgz)$/i, '.ca.pem');
    if (caFile !== output) {
      // The server that signed it is about to go.
      writeFileSync(caFile, caPem);
      console.error(`To check its signature: gpugate verify ${output} --ca ${caFile}`);
    }
    return exitForRun(run);
  } finally {
    const all = [...sessions.values()];
    for (const { release } of all) release();
    await untilAborted(Promise.all(all.map(({ ended }) => ended)), AbortSignal.timeout(GOODBYE_MS), () =>
      all.map(({ kill }) => kill()),
    );
    await launcher?.close();
    await server.close();
  }
}
