import { type DeliveryStatus, fittedText, type ListedSerial } from '../../shared/delivery.ts';
import { hasExcused, type Repair } from '../../shared/operations.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import type { BurnInCase } from './burn-in.ts';
import { checkSerials, type PartsReading } from './serials.ts';

/** All that is known of one expected node. */
export interface NodeCase {
  name: string;
  listed: readonly ListedSerial[];
  joined: boolean;
  /** Under the delivery's plan. */
  verdict: NodeVerdict;
  /** How its tests fall short of the terms, whatever they found. */
  shortOfTerms: string | null;
  /** Null where the terms ask for none. */
  burnIn: BurnInCase | null;
  /** Whether its own all-node check has passed, and needs no waiver. */
  ranWithOthers: boolean;
  readings: readonly PartsReading[];
  repairs: readonly Repair[];
}

export function deliveryStatusOf({ name, listed, joined, verdict, shortOfTerms, readings, repairs }: NodeCase) {
  const serials = checkSerials(name, joined ? listed : [], readings, repairs);
  const { unlisted } = serials;
  const withStatus = (status: DeliveryStatus, reason?: string) => ({
    node: {
      name,
      standing: status,
      reason,
      waived: verdict.waivers.some(hasExcused),
      serialsNotFound: serials.notFound,
      ...(unlisted.length > 0 && { partsNotListed: unlisted }),
    },
    substitutions: serials.substitutions,
    lacksOnlySerials: false,
  });
  if (!joined) return withStatus('missing', 'no agent has joined under this name');
  if (verdict.status === 'fail') return withStatus('failed', verdict.reason);
  if (serials.notFound.length > 0)
    return withStatus('wrong-parts', `it lacks the listed ${serialsNamed(serials.notFound)}${fittedText(unlisted)}`);
  if (verdict.status === 'untested') return withStatus('pending', verdict.reason);
  if (shortOfTerms || !verdict.accepted) return withStatus('pending', shortOfTerms ?? verdict.reason);
  if (serials.unreadable.length > 0)
    return {
      ...withStatus('pending', `it reports no serial to compare with the listed ${serialsNamed(serials.unreadable)}`),
      lacksOnlySerials: true,
    };
  return withStatus('accepted');
}

const serialsNamed = (serials: string[]) =>
  oneLine(`serial${serials.length > 1 ? 's' : ''} ${serials.join(', ')}`, 300);
