import { groupBy, naturalOrder, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { behindFabric } from '../../engine/model/cause.ts';
import { needsRdma } from '../../profiles/hardware.ts';
import type { Profile } from '../../profiles/profile.ts';
import { railSites } from '../bench/lane.ts';
import { type Cohort, defineCheck, defineCodes, outcome, skip, unfinished, unmeasured } from '../check.ts';
import {
  type IncastFault,
  type IncastTarget,
  incastAnalysisOf,
  incastLimits,
  incastObstacleOf,
} from '../link/incast-analysis.ts';
import { hasPerftest } from '../link/loopback-analysis.ts';
import { linkCodes } from '../link/measurement.ts';
import { fabricPortsOf } from '../parts.ts';
import { leafOf, RAIL_KEYS } from '../rails.ts';
import { roceLimits } from './roce.ts';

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

export const roceIncast = defineCheck({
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
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),

  judge({ node, profile, cohort }) {
    if (!fabricPortsOf(cohort, node).some(({ linkLayer }) => linkLayer === 'Ethernet')) return [skip('it is not RoCE')];
    const message = 'perftest is not installed';
    const trouble = hasPerftest(cohort, node)
      ? cohort.memo(incastAnalysisOf).dropped.get(node)
      : linkCodes.error('peer.failed', { message });
    if (trouble) return [isLossless(profile) ? outcome([trouble]) : skip(trouble.message)];

    return railSites(cohort).map((site, rail) => {
      const obstacle = incastObstacleOf(cohort, node, site);
      if (obstacle) return obstacle;
      const target = cohort.memo(targetsByPort).get(`${node} ${rail}`);
      if (!target) return skip('it takes three nodes on a leaf, or three left over', site.part);
      if (target.state === 'open') return unfinished(site.part);
      if (faultOf(target) === 'discards') {
        const details = {
          part: site.portOf(node),
          rail,
          message: `${site.portOf(node)} drops packets: ${target.readings.at(-1)?.summary}`,
          evidence: evidenceIn([target]),
        };
        return outcome([codes.at(isLossless(profile) ? 'fail' : 'warn', 'roce.incast-discards', details)], site.part);
      }
      const behind = cohort
        .memo(fabricFindingsOf)
        .find((finding) => finding.severity !== 'warn' && finding.rail === rail && finding.nodes?.includes(node));
      return behind ? unmeasured(behindFabric(behind), site.part) : outcome([], site.part);
    });
  },
});
