import type { Finding } from '../../../shared/finding.ts';
import { because, type Cause } from '../../engine/model/cause.ts';
import { isSamePart, type Part, railName, railPart } from '../../engine/model/part.ts';
import { OPENING_ROUNDS } from '../../locate/opening.ts';
import { concludeRail, type RailConclusions, type RailEvidence } from '../../locate/rail.ts';
import { fabricPortCount } from '../../profiles/hardware.ts';
import { type Cohort, isClear, obstacleIn } from '../check.ts';
import type { RunSpec } from '../evidence.ts';
import { leafOf, railsOf } from '../rails.ts';
import { fabricFindingsOf } from './fabric-findings.ts';
import type { BenchReading } from './readings.ts';

/** The checks whose failure on a port keeps that rail, and no other, out of the benchmarks. */
const PORT_CHECKS = ['rdma.port', 'rdma.address', 'rdma.mtu', 'rdma.pcie', 'pci.acs'];

/** Where pairs of nodes are measured: one rail, or one IP network. */
export interface LaneSite {
  /** In words, such as "rail 3". */
  name: string;
  /** What its outcomes are kept under. */
  part: Part;
  rail?: number;
  /** The node's port or interface on it. */
  portOf(node: string): string | undefined;
  obstacleOf(node: string): Cause | null;
}

export interface Lane extends LaneSite {
  evidence: RailEvidence<BenchReading>;
  conclusions: RailConclusions<BenchReading>;
  /** What it holds against the fabric. Each finding lists the nodes behind it. */
  fabric: Finding[];
}

export const laneReadings = (lanes: readonly Lane[]): BenchReading[] =>
  lanes.flatMap(({ evidence }) => evidence.readings);

/** `nodes` are those that can still be measured at all. */
export function createLane(cohort: Cohort, site: LaneSite, nodes: readonly string[], readings: BenchReading[]): Lane {
  const evidence = {
    nodes: nodes.filter((node) => !site.obstacleOf(node)),
    leafOf: (node: string) => (site.rail === undefined ? null : leafOf(cohort, node, site.rail)),
    readings,
    openingRounds: openingRoundsOf(cohort.spec),
  };
  const conclusions = concludeRail(evidence);
  return {
    ...site,
    evidence,
    conclusions,
    fabric: fabricFindingsOf({ name: site.name, rail: site.rail, evidence, conclusions }),
  };
}

/** The rails as the probes and the loopback test leave them. */
export const railSites = (cohort: Cohort): LaneSite[] => portSites(cohort, [...PORT_CHECKS, 'rdma.loopback']);

export function portSites(cohort: Cohort, checks = PORT_CHECKS): LaneSite[] {
  return Array.from({ length: fabricPortCount(cohort.profile) }, (_, rail) => {
    const portOf = (node: string) => cohort.memo(railsOf).get(node)?.[rail]?.port?.name;
    const part = railPart(rail);
    function obstacleOf(node: string): Cause | null {
      if (!portOf(node)) return because('its port was not found');
      // Only a port's own state must be known; of the others, only a failure stands in the way.
      const spoilt = checks
        .flatMap((check) =>
          cohort
            .outcomesOf(node, check)
            .filter((each) => (check === 'rdma.port' ? !isClear(each) : each.result === 'fail')),
        )
        .find((each) => isSamePart(each.part, part) || each.part.kind === 'node');
      return spoilt ? obstacleIn(spoilt) : null;
    }
    return { name: railName(rail), part, rail, portOf, obstacleOf };
  });
}

const openingRoundsOf = ({ pairs, plan }: RunSpec): number | 'all' => (pairs === 'all' ? pairs : OPENING_ROUNDS[plan]);
