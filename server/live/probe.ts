import { type Clock, within } from '../../shared/clock.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { judgeProbes, type NodeJudgement } from '../engine/judge/judge-run.ts';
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
  const probe = async (name: string, kinds: FactKind[]) =>
    openFacts((await fleet.agentOf(name).probe({ kinds })).facts);
  const facts = await probe(node, depth === 'live' ? liveFactsOf(CATALOGUE) : []);
  const factsByNode = new Map<string, Facts>([[node, facts]]);
  const { profile: own } = fleet.recordOf(node);
  const profileName = own.name;

  function judge(): NodeJudgement {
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

  const alike = fleet.names().filter((name) => fleet.recordOf(name).profile.name === profileName);
  const place = alike.indexOf(node);
  const neighbours = alike
    .slice(Math.max(0, place - NEIGHBOURS), place + NEIGHBOURS + 1)
    .filter((name) => name !== node);
  await Promise.all(
    neighbours.map(async (name) => {
      const reading = probe(name, ['rdma', 'pci']).catch(() => null);
      const theirs = await within(clock, NEIGHBOUR_DEADLINE_MS, reading, () => null);
      if (theirs) factsByNode.set(name, theirs);
    }),
  );
  return { facts, judged: judge() };
}
