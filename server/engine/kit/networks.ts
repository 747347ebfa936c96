import { because, type Cause } from '../model/cause.ts';
import type { Cohort } from '../model/check.ts';
import { fabricPortCount } from '../model/hardware.ts';
import { isClear, obstacleIn } from '../model/outcome.ts';
import { isSamePart, type Part, railName, railPart } from '../model/part.ts';
import { railsOn } from './layout.ts';

/** The checks whose failure on a port keeps that rail, and no other, out of the benchmarks. */
const PORT_CHECKS = ['rdma.port', 'rdma.address', 'rdma.mtu', 'rdma.pcie', 'pci.acs'];

/** Where pairs of nodes are measured: one rail, or one IP network. */
export interface Network {
  /** In words, such as "rail 3". */
  name: string;
  /** What its outcomes are kept under. */
  part: Part;
  rail?: number;
  /** Which of the rail's GPUs drives it, where not the first. */
  way?: number;
  /** The node's port or interface on it. */
  portOf(node: string): string | undefined;
  obstacleOf(node: string): Cause | null;
}

/** The rails as the probes and the loopback test leave them. */
export const railNetworks = (cohort: Cohort): Network[] => probedRails(cohort, [...PORT_CHECKS, 'rdma.loopback']);

/** The rails as the probes leave them. */
export function probedRails(cohort: Cohort, checks = PORT_CHECKS): Network[] {
  return Array.from({ length: fabricPortCount(cohort.profile) }, (_, rail) => {
    const portOf = (node: string) => railsOn(cohort, node)[rail]?.port?.name;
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
