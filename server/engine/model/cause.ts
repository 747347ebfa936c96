import type { Finding } from '../../../shared/finding.ts';

/** Why a check, or a part of it, was skipped or not measured. */
export type Cause =
  /** Another finding on the node stands in the way. */
  | { kind: 'finding'; code: string }
  /** An earlier test has failed this part. */
  | { kind: 'failed-test'; test: string }
  /** The node is behind a fault of the fabric. */
  | { kind: 'fabric'; code: string; message: string }
  /** Its port is down along with all the others of a switch. */
  | { kind: 'outage'; message: string }
  /** Every node has this fault, so it lies in the set-up or the profile. */
  | { kind: 'shared'; code: string; message: string }
  | { kind: 'unfinished' }
  /** One that no code tells from another. */
  | { kind: 'other'; text: string };

export const because = (text: string): Cause => ({ kind: 'other', text });
export const blockedBy = (code: string): Cause => ({ kind: 'finding', code });
export const behindFabric = ({ code, message }: Finding): Cause => ({ kind: 'fabric', code, message });

export function describeCause(cause: Cause): string {
  switch (cause.kind) {
    case 'finding':
      return `not tested because of ${cause.code}`;
    case 'failed-test':
      return `not tested because ${cause.test} failed it`;
    case 'fabric':
    case 'shared':
      return `${cause.code}: ${cause.message}`;
    case 'outage':
      return cause.message;
    case 'unfinished':
      return 'the run ended before it was measured';
    case 'other':
      return cause.text;
  }
}
