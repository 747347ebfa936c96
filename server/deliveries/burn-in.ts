import type { Delivery } from '../../shared/delivery.ts';
import { plural } from '../../shared/text.ts';
import { burnInLimits } from '../engine/model/burn-in.ts';
import { isClear } from '../engine/model/outcome.ts';
import type { NodeRecord } from '../engine/verdict/record.ts';
import type { Terms } from '../store/deliveries.ts';

/** A node's burn-in, as the terms see it. */
export interface BurnInCase {
  /** Null until one has finished. */
  seconds: number | null;
  errors: number;
  hasFailed: boolean;
  /** Why a finished one does not count. */
  shortfall: string | null;
}

export const allowedErrorsUnder = ({ profile }: Terms): number => burnInLimits.of(profile).allowedErrors ?? 0;

/** Released versions counted no errors, and only warned of them. */
const FORMER_SIGNS = ['gpu.crash', 'test.unsteady'];

export function burnInOf({ outcomes }: NodeRecord, terms: Terms): BurnInCase {
  const parts = outcomes.filter(({ check }) => check === 'burn-in');
  const passed = parts.filter((each) => isClear(each) && each.figures?.seconds);
  const seconds = passed.length > 0 ? Math.min(...passed.map(({ figures }) => figures?.seconds?.value ?? 0)) : null;
  const errors = Math.max(
    0,
    ...parts.map(
      ({ figures, findings }) =>
        figures?.errors?.value ?? findings.filter(({ code }) => FORMER_SIGNS.includes(code)).length,
    ),
  );
  const fault = parts.find(({ faultSince }) => faultSince)?.faultSince;
  const allowed = allowedErrorsUnder(terms);
  const shortfalls = [
    seconds !== null &&
      seconds < (terms.durationSeconds ?? 0) &&
      `its burn-in lasted ${seconds} s, and the terms ask for ${terms.durationSeconds} s`,
    terms.nodes.length > 1 && parts.some(({ result }) => result === 'skip') && 'it had no partner in its burn-in',
    errors > allowed && `its burn-in had ${plural(errors, 'error')}, and the terms allow ${allowed}`,
    fault && `it has had a fault since its burn-in: ${fault}`,
  ];
  return {
    seconds: parts.every((each) => isClear(each) && (!each.outdatedBy || each.softwareOnly)) ? seconds : null,
    errors,
    hasFailed: parts.some(({ result }) => result === 'fail'),
    shortfall: (parts.every(isClear) && shortfalls.find(Boolean)) || null,
  };
}

export const isBurntIn = ({ seconds, shortfall }: BurnInCase): boolean => seconds !== null && !shortfall;

export function burnInSummaryOf(all: readonly BurnInCase[], terms: Terms): Delivery['burnIn'] {
  const finished = all.flatMap(({ seconds }) => seconds ?? []);
  return {
    nodeCount: all.filter(isBurntIn).length,
    failedCount: all.filter(({ hasFailed }) => hasFailed).length,
    leastSeconds: finished.length > 0 ? finished.reduce((a, b) => Math.min(a, b)) : null,
    mostErrors: all.reduce((most, { errors }) => Math.max(most, errors), 0),
    allowedErrors: allowedErrorsUnder(terms),
  };
}
