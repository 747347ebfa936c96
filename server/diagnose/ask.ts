import pLimit from 'p-limit';
import { type Clock, within } from '../../shared/clock.ts';
import { groupBy, unique } from '../../shared/collections.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import type { Suspect } from '../../shared/facts/job-log.ts';
import type { JobProcess } from '../../shared/facts/job-state.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';

const MAX_ASKED_AT_ONCE = 256;
const PROCESSES_DEADLINE_MS = 15_000;
const RAS_DEADLINE_MS = 40_000;
/** Any one rank reports on the whole job, and asks every other to do so. More than one is asked in case it is the frozen one. */
const RAS_NODES = 3;

export interface AskContext {
  fleet: Fleet;
  store: Store;
  clock: Clock;
}

/** Asks the nodes what is on their GPUs, and a few of them what NCCL says. */
export async function askNodes(
  nodes: readonly string[],
  job: string | undefined,
  isLive: boolean,
  context: AskContext,
) {
  const { fleet, store, clock } = context;
  const limit = pLimit(MAX_ASKED_AT_ONCE);
  function factsOf(node: string, kinds: FactKind[], deadlineMs: number): Promise<Facts | null> {
    if (!fleet.has(node) || fleet.presence.silenceOf(node)) return Promise.resolve(null);
    const asked = fleet
      .agentOf(node)
      .probe({ kinds })
      .then(
        ({ facts }) => openFacts(facts),
        () => null,
      );
    return within(clock, deadlineMs, asked, () => null);
  }

  const kinds: FactKind[] = isLive ? ['interfaces', 'jobProcesses'] : ['interfaces'];
  const answers = await limit.map(nodes, async (node) => {
    const facts = await factsOf(node, kinds, PROCESSES_DEADLINE_MS);
    const all = facts?.jobProcesses?.value?.processes ?? [];
    return {
      node,
      // An agent that is too old for the probe leaves it out.
      gap: !facts ? 'silent' : !isLive ? null : facts.jobProcesses ? facts.jobProcesses.error?.cause : 'old',
      // An array's tasks have ids of their own.
      processes: all.filter((each) => !each.job || !job || !/^\d+$/.test(job) || each.job === job),
      addresses:
        facts?.interfaces?.value?.interfaces.flatMap((each) => each.addresses.map(({ address }) => address)) ?? [],
    };
  });

  const isRunning = ({ state }: JobProcess) => state === 'running';
  const awake = answers.filter(({ processes }) => processes.some(isRunning));
  // Where the agents cannot see the job's processes, RAS may still answer.
  const candidates =
    awake.length > 0
      ? awake
      : answers.filter(({ gap, processes }) => isLive && (processes.length > 0 || gap === 'missing'));
  const chosen = unique(
    Array.from(
      { length: RAS_NODES },
      (_, at) => candidates[Math.floor((at * candidates.length) / RAS_NODES)] ?? [],
    ).flat(),
  );
  const reports = await Promise.all(
    chosen.map(async ({ node }) => (await factsOf(node, ['ras'], RAS_DEADLINE_MS))?.ras),
  );

  const members = new Set(nodes);
  const byAddress = groupBy(
    [
      ...answers.flatMap(({ node, addresses }) => addresses.map((address) => ({ node, address }))),
      ...store.agents
        .all()
        .flatMap(({ name, host }) => (host && members.has(name) ? { node: name, address: host } : [])),
    ],
    ({ address }) => address,
  );
  const shortOf = (name: string) => name.replace(/\..*/, '').toLowerCase();
  const byName = groupBy(fleet.names(), shortOf);
  const processes = answers.flatMap(({ node, processes }) => processes.map((each) => ({ ...each, node })));

  /** By its name, its address, or else its process: an address such as 127.0.0.1 is every node's. */
  function placed<T extends Suspect>(suspect: T): T {
    const { host, rank, pid } = suspect;
    const named =
      !host || fleet.has(host)
        ? [host]
        : /^[\d.]+$|:/.test(host)
          ? unique(byAddress.get(host)?.map(({ node }) => node) ?? [])
          : (byName.get(shortOf(host)) ?? []);
    const only = <Item>(some: Item[]) => (some.length === 1 ? some[0] : undefined);
    const node = only(named);
    const there = processes.filter((each) => !node || each.node === node);
    const process =
      only(there.filter((each) => each.pid === pid)) ??
      only(there.filter((each) => rank !== null && each.rank === rank));
    return {
      ...suspect,
      host: node ?? process?.node ?? host,
      rank: rank ?? process?.rank ?? null,
      gpu: process?.gpu ?? suspect.gpu,
    };
  }

  return { answers, reports, placed };
}
