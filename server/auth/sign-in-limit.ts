import type { Clock } from '../../shared/clock.ts';
import type { Log } from '../../shared/log.ts';
import { Refusal } from '../refusal.ts';

export const MAX_FAILED_SIGN_INS = 100;
const WINDOW_MS = 60_000;
/** Past this many addresses in a window, the rest share one count. */
const MAX_ADDRESSES = 20_000;

/**
 * Counts refused tokens by address, and logs the first of each minute. A good token is never held back: one bad script
 * behind a shared address must not close the gate to the rest.
 */
export function createSignInLimit(clock: Clock, log?: Log) {
  const failures = new Map<string, number>();
  let windowEndMs = -Infinity;

  return (from: string | undefined, cause: string): Refusal => {
    const refusal = new Refusal(401, `the server refused the token: ${cause}`);
    if (from === undefined) return refusal;
    if (clock.monotonicMs() >= windowEndMs) {
      failures.clear();
      windowEndMs = clock.monotonicMs() + WINDOW_MS;
    }
    const key = failures.size < MAX_ADDRESSES || failures.has(from) ? from : 'other addresses';
    const count = (failures.get(key) ?? 0) + 1;
    failures.set(key, count);
    if (count === 1) log?.warn({ from: key, cause }, 'a token was refused');
    if (count === MAX_FAILED_SIGN_INS + 1) log?.warn({ from: key }, 'too many refused tokens');
    return count > MAX_FAILED_SIGN_INS
      ? new Refusal(
          429,
          `over ${MAX_FAILED_SIGN_INS} tokens from this address were refused within a minute, as is this one`,
        )
      : refusal;
  };
}
