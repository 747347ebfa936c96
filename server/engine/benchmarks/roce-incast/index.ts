import { groupBy, naturalOrder, unique } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { compressHostlist } from '../../../../shared/hostlist.ts';
import { linkCodes } from '../../kit/codes.ts';
import { heldWithOthers } from '../../kit/debts.ts';
import { leafOf, RAIL_KEYS } from '../../kit/layout.ts';
import { railNetworks } from '../../kit/networks.ts';
import { fabricPortsOf } from '../../kit/parts.ts';
import { hasPerftest, PERFTEST_TOOLS } from '../../kit/perftest.ts';
import { roceLimits } from '../../kit/roce.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsRdma } from '../../model/hardware.ts';
import { defineCodes, outcome, skip, unfinished } from '../../model/outcome.ts';
import type { Profile } from '../../model/profile.ts';
import {
  type IncastFault,
  type IncastTarget,
  incastAnalysisOf,
  incastLimits,
  incastObstacleOf,
  planIncast,
} from './groups.ts';
import { incastKind } from './task.ts';

const codes = defineCodes({
  'roce.incast-discards': {
    meaning: 'With several senders at once, the adapter itself drops packets',
    remedy:
      "Check that the switch's port obeys pauses on the lossless priority, and the adapter's buffer and cable length settings.",
  },
  'fabric.lossless': {
    meaning: 'With several senders to one port, packets are lost, the rate collapses, or no congestion notice comes',
    remedy:
      "Check PFC, ECN thresholds and buffers on those nodes' switch, and that RDMA traffic carries the lossless priority.",
  },
});

const WORDS: Record<Exclude<IncastFault, 'discards'>, string> = {
  loss: 'packets are lost, so PFC is likely off or on another priority in the switch',
  'no-notices': 'no congestion notice comes, so ECN marking is likely off in the switch',
  slow: 'the senders fail, or together fall well short of the line rate',
  uncounted: 'the retransmit counters cannot be read',
};

/** A fabric may be lossy by design, so only a profile that states its lossless priority is held to this. */
const isLossless = (profile: Profile) => roceLimits.of(profile).priority !== undefined;
const evidenceIn = (targets: IncastTarget[]) =>
  targets.flatMap(({ readings }) => readings.map(({ id, summary }) => `attempt ${id}: ${summary}`));
const faultOf = ({ state, readings }: IncastTarget) => (state === 'bad' ? readings.at(-1)?.fault : null);

function fabricFindingsOf(cohort: Cohort): Finding[] {
  const targets = cohort.memo(incastAnalysisOf).groups.flat();
  return [...groupBy(targets, ({ rail }) => rail)].flatMap(([rail, onRail]) =>
    [...groupBy(onRail, faultOf)].flatMap(([fault, own]) => {
      if (!fault || fault === 'discards') return [];
      const nodes = unique(own.flatMap(({ readings }) => readings.at(-1)?.nodes ?? [])).sort(naturalOrder);
      const [leaf, otherLeaf] = unique(nodes.map((node) => leafOf(cohort, node, rail)));
      const severity = !isLossless(cohort.profile) ? 'warn' : fault === 'uncounted' ? 'error' : 'fail';
      return codes.at(severity, 'fabric.lossless', {
        rail,
        ...(leaf && otherLeaf === undefined && { leaf }),
        nodes,
        message: `when several of ${compressHostlist(nodes)} write to one port on rail ${rail}, ${WORDS[fault]}`,
        evidence: evidenceIn(own),
      });
    }),
  );
}

const targetsByPort = (cohort: Cohort) =>
  new Map(
    cohort
      .memo(incastAnalysisOf)
      .groups.flat()
      .map((target) => [`${target.node} ${target.rail}`, target]),
  );

export const roceIncast = defineBenchmark({
  id: 'roce.incast',
  summary:
    'On RoCE, several nodes write to one port at once without loss. It only warns unless the profile states roce.priority.',
  scope: 'fleet',
  plan: 'standard',
  needs: [],
  dependsOn: ['gpu.idle', 'host.memlock'],
  limits: [incastLimits],
  codes: [codes, linkCodes],
  requiredBy: needsRdma,
  setUpBy: () => RAIL_KEYS,
  task: incastKind,
  stages: [{ stage: 'incast', plan: planIncast }],
  tools: () => PERFTEST_TOOLS,
  seconds: (cohort) =>
    cohort.nodes.length > 2 && fabricPortsOf(cohort, cohort.nodes[0] ?? '')[0]?.linkLayer === 'Ethernet' ? 25 : 0,
  chart: null,
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),

  judge({ node, profile, cohort }) {
    if (!fabricPortsOf(cohort, node).some(({ linkLayer }) => linkLayer === 'Ethernet')) return [skip('it is not RoCE')];
    const message = 'perftest is not installed';
    const trouble = hasPerftest(cohort, node)
      ? cohort.memo(incastAnalysisOf).dropped.get(node)
      : linkCodes.error('peer.failed', { message });
    if (trouble) return [isLossless(profile) ? outcome([trouble]) : skip(trouble.message)];

    return railNetworks(cohort).map((network, rail) => {
      const obstacle = incastObstacleOf(cohort, node, network);
      if (obstacle) return obstacle;
      const target = cohort.memo(targetsByPort).get(`${node} ${rail}`);
      if (!target) return skip('it takes three nodes on a leaf, or three left over', network.part);
      if (target.state === 'open') return unfinished(network.part);
      if (faultOf(target) === 'discards') {
        const details = {
          part: network.portOf(node),
          rail,
          message: `${network.portOf(node)} drops packets: ${target.readings.at(-1)?.summary}`,
          evidence: evidenceIn([target]),
        };
        return outcome(
          [codes.at(isLossless(profile) ? 'fail' : 'warn', 'roce.incast-discards', details)],
          network.part,
        );
      }
      const behind = cohort
        .memo(fabricFindingsOf)
        .find((finding) => finding.severity !== 'warn' && finding.rail === rail && finding.nodes?.includes(node));
      return behind ? heldWithOthers(behind, network.part) : outcome([], network.part);
    });
  },
});
