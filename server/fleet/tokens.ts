import { createHash, randomBytes } from 'node:crypto';
import type { Clock } from '../../shared/clock.ts';
import { caPinOf, ROLES, type Role } from '../../shared/enrolment.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';

const JOIN_LIFETIME_SECONDS = 24 * 3600;

const hashOf = (token: string) => createHash('sha256').update(token).digest('hex');

export type Tokens = ReturnType<typeof createTokens>;

/** Stored hashed, and checked from memory. */
export function createTokens(store: Store, caPem: string, clock: Clock) {
  const byHash = new Map(store.tokens.all().map((row) => [row.hash, row]));

  return {
    create(role: Role, lifetimeSeconds = role === 'join' ? JOIN_LIFETIME_SECONDS : undefined) {
      const token = `gg_${role}_${randomBytes(24).toString('hex')}${role === 'join' ? `_${caPinOf(caPem)}` : ''}`;
      const createdAtMs = clock.nowMs();
      const expiresAtMs = lifetimeSeconds === undefined ? null : createdAtMs + lifetimeSeconds * 1000;
      const row = { hash: hashOf(token), role, createdAtMs, expiresAtMs };
      store.tokens.add(row);
      byHash.set(row.hash, row);
      return { token, expiresAtMs };
    },

    knows: (token: string): boolean => byHash.has(hashOf(token)),

    /** Each REST role includes those below it. A join token does nothing else, and nothing else joins. Returns who is asking. */
    authorise(authorization: string | undefined, needed: Role): string {
      const token = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
      if (!token) throw new Refusal(401, `this needs a bearer token with the ${needed} role`);
      const row = byHash.get(hashOf(token));
      if (!row) throw new Refusal(401, 'the server refused the token: it is not one that this server made');
      if (row.expiresAtMs !== null && row.expiresAtMs <= clock.nowMs()) {
        throw new Refusal(
          401,
          `the server refused the token: it expired at ${new Date(row.expiresAtMs).toISOString()}`,
        );
      }
      if (needed === 'join' ? row.role !== 'join' : ROLES.indexOf(row.role) < ROLES.indexOf(needed)) {
        throw new Refusal(403, `the server refused the token: this needs the ${needed} role, and it has ${row.role}`);
      }
      return `${row.role} token ${row.hash.slice(0, 8)}`;
    },
  };
}
