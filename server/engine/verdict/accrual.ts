import { cachedBy } from '../../../shared/collections.ts';
import { PLANS } from '../../../shared/verdict.ts';
import type { Catalogue } from '../model/check.ts';
import type { Outcome } from '../model/outcome.ts';
import { isClear, TREND_CHECK } from '../model/outcome.ts';
import { isSamePart } from '../model/part.ts';
import type { Profile } from '../model/profile.ts';

// Evidence that is costly to get, such as a day's burn-in, outlasts lesser runs. A fault, a changed part or age ends it.

const strengthOf = ({ figures }: Outcome, figure: string) => figures?.[figure]?.value ?? 0;

/** Whether a later run that had these outcomes of its check, if any, leaves it standing. */
export function outlasts(catalogue: Catalogue, old: Outcome, retest: readonly Outcome[] = []): boolean {
  const figure = catalogue.checkWithId(old.check)?.accruesBy;
  if (!figure || !isClear(old) || old.faultSince || (old.outdatedBy && !old.softwareOnly)) return false;
  const isLesser = (each: Outcome) =>
    each.findings.every(({ severity }) => severity === 'warn') &&
    !each.owes &&
    strengthOf(each, 'errors') === 0 &&
    (!isClear(each) || strengthOf(each, figure) < strengthOf(old, figure));
  return retest.filter(({ part }) => part.kind === 'node' || isSamePart(part, old.part)).every(isLesser);
}

/** One that the profile's plan does not ask for. It must not expire the node, since nothing would repeat it. */
export function isVoluntary(catalogue: Catalogue, { check }: Outcome, { plan }: Profile): boolean {
  if (check === TREND_CHECK) return true;
  const { accruesBy, plan: least = 'quick' } = catalogue.checkWithId(check) ?? {};
  return accruesBy !== undefined && PLANS.indexOf(least) > PLANS.indexOf(plan);
}

/** By check: those that it rests on, however indirectly, and that which reads the counters after it. */
const groundsIn = cachedBy(({ checks }: Catalogue) => {
  const grounds = new Map<string, Set<string>>();
  for (const { id, dependsOn, spoiltBy = [] } of checks)
    grounds.set(
      id,
      new Set(['load', ...[...dependsOn, ...spoiltBy].flatMap((each) => [each, ...(grounds.get(each) ?? [])])]),
    );
  return grounds;
});

/** Marks the evidence that a new failure has overtaken. */
export function withFaultsNoted(catalogue: Catalogue, before: readonly Outcome[], after: Outcome[]): Outcome[] {
  const wasKnown = ({ check, part }: Outcome) =>
    before.some((old) => old.result === 'fail' && old.check === check && isSamePart(old.part, part));
  const faults = after.filter((each) => each.result === 'fail' && !wasKnown(each));
  if (faults.length === 0) return after;
  return after.map((each) => {
    const isEvidence = isClear(each) && catalogue.checkWithId(each.check)?.accruesBy;
    const fault =
      isEvidence &&
      faults.find(
        ({ check, run }) => (run === null || run !== each.run) && groundsIn(catalogue).get(each.check)?.has(check),
      );
    return fault
      ? { ...each, faultSince: fault.findings.find(({ severity }) => severity === 'fail')?.code ?? fault.check }
      : each;
  });
}
