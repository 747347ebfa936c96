import { describeSlowLink } from '../../../shared/topology.ts';
import { layoutOf, layoutsOf, railsOn } from '../kit/layout.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';

/** A port is out of place on a leaf where another rail has this many times as many. */
const ODD_ONE_OUT = 4;

const codes = defineCodes({
  'rdma.miswired': {
    meaning: "A port is cabled to another rail's leaf, so its traffic crosses the spine",
    remedy: "Move the cable to its own rail's leaf. Two cables of a node are often swapped.",
  },
  'fabric.link-rate': {
    meaning: "In the imported topology, a link of one of the run's leaves had trained below its neighbours",
    remedy: "Reseat or replace that cable, then import ibnetdiscover's output again.",
  },
});

/** For each leaf, how many of its ports each rail has. */
function railCountsOf(cohort: Cohort): Map<string, number[]> {
  const counts = new Map<string, number[]>();
  for (const { farEnds: ends } of cohort.memo(layoutsOf).values()) {
    for (const [rail, end] of ends.entries()) {
      if (!end) continue;
      const own = counts.get(end.leaf) ?? ends.map(() => 0);
      counts.set(end.leaf, own.with(rail, (own[rail] ?? 0) + 1));
    }
  }
  return counts;
}

export const rdmaCabling = defineCheck({
  id: 'rdma.cabling',
  summary: "Where ibnetdiscover or LLDP shows the cables, each port is on its own rail's leaf.",
  scope: 'fleet',
  needs: [],
  dependsOn: [],
  limits: [],
  codes: [codes],

  judgeFabric(cohort) {
    const leaves = cohort.memo(railCountsOf);
    return (cohort.spec.slowLinks ?? []).flatMap((link) => {
      const leaf = [link.from, link.to].find((end) => leaves.has(end));
      const details = {
        leaf,
        observed: link.rateGbps,
        expected: link.usualGbps,
        unit: 'Gb/s',
        message: describeSlowLink(link),
      };
      return leaf ? codes.warn('fabric.link-rate', { ...details, evidence: ['the imported topology'] }) : [];
    });
  },

  judge({ node, cohort }) {
    const ends = layoutOf(cohort, node).farEnds;
    if (!ends.some((end) => end?.switchPort)) return [skip('its cables are unknown')];
    const findings = ends.map((end, rail) => {
      const counts = cohort.memo(railCountsOf).get(end?.leaf ?? '') ?? [];
      const most = Math.max(...counts);
      const part = railsOn(cohort, node)[rail]?.port?.name;
      const message = `${part} is on rail ${rail}, and ${end?.leaf} serves rail ${counts.indexOf(most)}`;
      return (
        end?.switchPort &&
        ODD_ONE_OUT * (counts[rail] ?? 0) <= most &&
        codes.warn('rdma.miswired', { part, rail, message })
      );
    });
    return [outcome(findings)];
  },
});
