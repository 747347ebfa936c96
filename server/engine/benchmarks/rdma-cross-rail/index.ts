import { z } from 'zod';
import { groupBy, unique } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { compressHostlist } from '../../../../shared/hostlist.ts';
import { linkCodes } from '../../kit/codes.ts';
import { heldWithOthers } from '../../kit/debts.ts';
import { RAIL_KEYS } from '../../kit/layout.ts';
import { PERFTEST_TOOLS } from '../../kit/perftest.ts';
import { because } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { fabricPortCount } from '../../model/hardware.ts';
import { defineCodes, outcome, unfinished, unmeasured } from '../../model/outcome.ts';
import { defineLimits } from '../../model/profile.ts';
import { crossingsOf, crossRailKind, planCrossRail } from './crossings.ts';

const limits = defineLimits('rdma', {
  crossRail: z
    .boolean()
    .optional()
    .describe('Whether ports on different rails must reach each other, as they do through a spine'),
});

const codes = defineCodes({
  'fabric.cross-rail': {
    meaning: 'Ports that work on their own rails cannot reach the next rail',
    remedy:
      "Check the links and routes between the rails' switches. On RoCE, also check the nodes' routes for each source address.",
  },
});

function fabricFindingsOf(cohort: Cohort): Finding[] {
  const broken = cohort.memo(crossingsOf).crossings.filter(({ state }) => state === 'unreachable');
  return [...groupBy(broken, ({ rails }) => rails[0])].map(([rail, own]) => {
    const nodes = unique(own.flatMap(({ pair }) => pair));
    return codes.fail('fabric.cross-rail', {
      rail,
      nodes,
      message: `rail ${rail} does not reach rail ${own[0]?.rails[1]} among ${compressHostlist(nodes)} (${own[0]?.tries[0]?.trouble?.detail})`,
      evidence: own.flatMap(({ tries }) =>
        tries.map(({ id, nodes, trouble }) => `attempt ${id}: ${nodes.join(' and ')}: ${trouble?.detail}`),
      ),
    });
  });
}

const crossingsByNode = (cohort: Cohort) =>
  groupBy(
    cohort.memo(crossingsOf).crossings.flatMap(({ pair, state }) => pair.map((node) => ({ node, state }))),
    ({ node }) => node,
  );

export const rdmaCrossRail = defineBenchmark({
  id: 'rdma.cross-rail',
  summary: 'Where the profile says so, each rail reaches the next.',
  scope: 'fleet',
  plan: 'standard',
  needs: [],
  dependsOn: ['rdma.port', 'rdma.write', 'rail'],
  limits: [limits],
  codes: [codes, linkCodes],
  requiredBy: (profile) => fabricPortCount(profile) > 1 && limits.of(profile).crossRail === true,
  retracts: (_, { profile }) => limits.of(profile).crossRail === false,
  setUpBy: () => RAIL_KEYS,
  task: crossRailKind,
  stages: [{ stage: 'pairs', plan: planCrossRail }],
  tools: () => PERFTEST_TOOLS,
  seconds: () => 2,
  chart: null,
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),

  judge({ node, cohort }) {
    const dropped = cohort.memo(crossingsOf).dropped.get(node);
    if (dropped) return [outcome([dropped])];
    const cause = cohort.memo(fabricFindingsOf).find(({ nodes }) => nodes?.includes(node));
    if (cause) return [heldWithOthers(cause)];
    const own = cohort.memo(crossingsByNode).get(node);
    if (!own) return [unmeasured(because('there was no other working node to pair it with'))];
    return [own.every(({ state }) => state === 'reached') ? outcome([]) : unfinished()];
  },
});
