import { cachedBy, groupBy } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../../shared/hostlist.ts';
import { because, behindFabric } from '../model/cause.ts';
import type { Cohort } from '../model/check.ts';
import type { NodeDebt } from '../model/debt.ts';
import { type CheckOutcome, isClear, unmeasured } from '../model/outcome.ts';
import { isSamePart, type Part } from '../model/part.ts';

const debtsByNode = ({ spec }: Cohort) => groupBy(spec.debts ?? [], ({ node }) => node);

export const debtOf = (cohort: Cohort, node: string, check: string, part: Part): NodeDebt | undefined =>
  cohort
    .memo(debtsByNode)
    .get(node)
    ?.find((debt) => debt.check === check && isSamePart(debt.part, part));

const hostlistOf = cachedBy(({ nodes = [] }: Finding) => compressHostlist(nodes));

/** For a node behind a fault that showed among the finding's nodes together. */
export const heldWithOthers = (finding: Finding, part?: Part): CheckOutcome => ({
  ...unmeasured(behindFabric(finding), part),
  owes: { together: hostlistOf(finding) },
});

export const unpaid = (what: string, part: Part): CheckOutcome =>
  unmeasured(because(`an earlier run found a fault ${what}, which this run did not test again`), part);

/** By check and hostlist, since every node of a group owes the same. */
const absentees = () => new Map<string, string[]>();

/** A pass counts only if the nodes that showed a fault together have been tested together again. */
export function unlessOwed(cohort: Cohort, node: string, check: string, judged: CheckOutcome): CheckOutcome {
  const together = isClear(judged) && debtOf(cohort, node, check, judged.part)?.together;
  if (!together) return judged;
  const [known, key] = [cohort.memo(absentees), `${check} ${together}`];
  if (!known.has(key)) {
    const present = new Set(cohort.nodes);
    known.set(
      key,
      expandHostlist(together).filter((other) => !present.has(other) || cohort.obstacleTo(other, check)),
    );
  }
  return known.get(key)?.length ? unpaid(`among ${together}`, judged.part) : judged;
}
