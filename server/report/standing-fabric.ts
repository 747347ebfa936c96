import { groupBy, unique } from '../../shared/collections.ts';
import type { Finding } from '../../shared/finding.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';

/** The fabric's findings that still keep some node from a pass. A node's record names the run whose finding held it up. */
export function standingFabricFindings(fleet: Fleet, store: Store): Finding[] {
  const heldUp = fleet.names().flatMap((node) => {
    const gaps = fleet.verdictOf(node).accepted
      ? []
      : fleet.recordOf(node).outcomes.filter(({ cause }) => cause?.kind === 'fabric');
    return unique(gaps.flatMap(({ run }) => run ?? [])).map((run) => ({ node, run }));
  });
  return [...groupBy(heldUp, ({ run }) => run)].flatMap(([run, own]) => {
    const nodes = new Set(own.map(({ node }) => node));
    return store.acceptance.runs
      .fabricOf(run)
      .filter((finding) => finding.severity !== 'warn' && finding.nodes?.some((node) => nodes.has(node)));
  });
}
