/** The caller's mistake: wrong usage, unreadable input or a refused token. Exits 2. */
export class InputError extends Error {}

/** Something outside is in the way, such as a taken port or an unreachable server. Exits 3. */
export class EnvironmentError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** A system error's code, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** For values that our own code guarantees; never for outside input. */
export function required<T>(value: T | null | undefined, what: string): T {
  if (value === null || value === undefined) throw new Error(`${what} is missing`);
  return value;
}
