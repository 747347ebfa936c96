import { type Clock, within } from '../../shared/clock.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { judgeProbes } from '../engine/judge/judge-run.ts';
import { isClear } from '../engine/model/outcome.ts';
import { GENERIC_PROFILE } from '../engine/model/profile.ts';
import { liveFactsOf } from '../engine/verdict/live.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { builtInProfile } from '../profiles/resolve.ts';
import type { RunService } from '../runs/service.ts';

/** On each side, which with the node itself is enough to tell a switch from a cable. */
const NEIGHBOURS = 2;
const NEIGHBOUR_DEADLINE_MS = 5000;

export interface ProbeContext {
  fleet: Fleet;
  runs: Pick<RunService, 'specFor'>;
  clock: Clock;
}

/** Probes a node outside any run, and judges it. A port in trouble is judged among its neighbours. */
export async function probeNode(node: string, depth: 'live' | 'all', { fleet, runs, clock }: ProbeContext) {
  const facts = await factsOf(fleet, node, depth === 'live' ? liveFactsOf(CATALOGUE) : []);
  const factsByNode = new Map<string, Facts>([[node, facts]]);
  const { profile: own } = fleet.recordOf(node);
  const profileName = own.name;

  function judge() {
    const profile = profileName ? own : builtInProfile(GENERIC_PROFILE);
    return judgeProbes(
      CATALOGUE,
      runs.specFor({ nodes: [...factsByNode.keys()], profile, plan: 'quick' }, 'probes'),
      node,
      factsByNode,
    );
  }

  const alone = judge();
  if (
    alone.outcomes.every((each) => !['rdma.count', 'rdma.port'].includes(each.check) || isClear(each)) ||
    !profileName
  )
    return { facts, judged: alone };

  for (const [name, theirs] of await probeNeighbours(node, ['rdma', 'pci'], { fleet, clock }))
    factsByNode.set(name, theirs);
  return { facts, judged: judge() };
}

/** The nodes of its profile that are next to it in name. */
export function neighboursOf(node: string, fleet: Fleet): string[] {
  const profileOf = (name: string) => fleet.recordOf(name).profile.name;
  const alike = fleet.names().filter((name) => profileOf(name) === profileOf(node));
  const place = alike.indexOf(node);
  return alike.slice(Math.max(0, place - NEIGHBOURS), place + NEIGHBOURS + 1).filter((name) => name !== node);
}

/** As far as they answer. */
export async function probeNeighbours(node: string, kinds: FactKind[], { fleet, clock }: Omit<ProbeContext, 'runs'>) {
  const found = new Map<string, Facts>();
  await Promise.all(
    neighboursOf(node, fleet).map(async (name) => {
      const reading = factsOf(fleet, name, kinds).catch(() => null);
      const theirs = await within(clock, NEIGHBOUR_DEADLINE_MS, reading, () => null);
      if (theirs) found.set(name, theirs);
    }),
  );
  return found;
}

const factsOf = async (fleet: Fleet, name: string, kinds: FactKind[]) =>
  openFacts((await fleet.agentOf(name).probe({ kinds })).facts);
