import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { Clock } from '../../shared/clock.ts';
import { caPinOf, ROLES, type Role } from '../../shared/enrolment.ts';
import type { Log } from '../../shared/log.ts';
import { type TokenInfo, tokenHashOf } from '../../shared/tokens.ts';
import { Refusal } from '../refusal.ts';
import type { TokenRow } from '../store/access.ts';
import type { Store } from '../store/store.ts';
import { createSignInLimit } from './sign-in-limit.ts';

const JOIN_LIFETIME_SECONDS = 24 * 3600;

const idOf = ({ hash }: { hash: string }) => hash.slice(0, 8);
const isoOf = (ms: number) => new Date(ms).toISOString();

/** Each REST role includes those below it. A join token does nothing else, and nothing else joins. */
const roleFaultOf = ({ role }: TokenRow, needed: Role): string | null =>
  (needed === 'join' ? role === 'join' : ROLES.indexOf(role) >= ROLES.indexOf(needed))
    ? null
    : `this needs the ${needed} role, and it has ${role}`;

const UNKNOWN = 'it is not one that this server made';

export type Tokens = ReturnType<typeof createTokens>;

/** Stored hashed, and checked from memory. */
export function createTokens(store: Store, caPem: string, clock: Clock, log?: Log) {
  const byHash = new Map(store.tokens.all().map((row) => [row.hash, row]));
  const events = new EventEmitter<{ change: [] }>();
  const refuse = createSignInLimit(clock, log);
  const byId = (id: string) => [...byHash.values()].find((row) => idOf(row) === id);

  function lapseOf({ revokedAtMs, expiresAtMs }: TokenRow): string | null {
    if (revokedAtMs !== null) return `it was revoked at ${isoOf(revokedAtMs)}`;
    return expiresAtMs !== null && expiresAtMs <= clock.nowMs() ? `it expired at ${isoOf(expiresAtMs)}` : null;
  }

  const infoOf = (row: TokenRow): TokenInfo => ({
    id: idOf(row),
    name: row.name,
    role: row.role,
    state: row.revokedAtMs !== null ? 'revoked' : lapseOf(row) ? 'expired' : 'active',
    createdAt: isoOf(row.createdAtMs),
    expiresAt: row.expiresAtMs === null ? null : isoOf(row.expiresAtMs),
    revokedAt: row.revokedAtMs === null ? null : isoOf(row.revokedAtMs),
  });

  function verify(authorization: string | undefined, needed: Role, from?: string): TokenRow {
    const token = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
    if (!token) throw new Refusal(401, `this needs a bearer token with the ${needed} role`);
    const row = byHash.get(tokenHashOf(token));
    if (!row) throw refuse(from, UNKNOWN);
    const lapse = lapseOf(row);
    if (lapse) throw refuse(from, lapse);
    const roleFault = roleFaultOf(row, needed);
    if (roleFault) throw new Refusal(403, `the server refused the token: ${roleFault}`);
    return row;
  }

  return {
    verify,
    events,
    readerHashes: (): Set<string> =>
      new Set([...byHash.values()].flatMap((row) => (lapseOf(row) || roleFaultOf(row, 'read') ? [] : row.hash))),

    /** Returns who is asking. A refusal counts against `from`, the client's address. */
    authorise(authorization: string | undefined, needed: Role, from?: string): string {
      const row = verify(authorization, needed, from);
      return `${row.role} token ${idOf(row)}${row.name ? ` (${row.name})` : ''}`;
    },

    create(
      role: Role,
      lifetimeSeconds = role === 'join' ? JOIN_LIFETIME_SECONDS : undefined,
      name: string | null = null,
    ) {
      let token: string;
      do token = `gg_${role}_${randomBytes(24).toString('hex')}${role === 'join' ? `_${caPinOf(caPem)}` : ''}`;
      while (byId(idOf({ hash: tokenHashOf(token) })));
      const createdAtMs = clock.nowMs();
      const expiresAtMs = lifetimeSeconds === undefined ? null : createdAtMs + lifetimeSeconds * 1000;
      const row = { hash: tokenHashOf(token), role, name, createdAtMs, expiresAtMs, revokedAtMs: null };
      store.tokens.add(row);
      byHash.set(row.hash, row);
      events.emit('change');
      return { token, ...infoOf(row) };
    },

    /** After their dates have been corrected in the store. */
    reload(): void {
      for (const row of store.tokens.all()) byHash.set(row.hash, row);
      events.emit('change');
    },

    knows: (token: string): boolean => byHash.get(tokenHashOf(token))?.revokedAtMs === null,

    list: (): TokenInfo[] => [...byHash.values()].map(infoOf),

    revoke(id: string): TokenInfo {
      const row = byId(id);
      if (!row) throw new Refusal(404, 'no token has that id; `gpugate token list` shows them');
      if (row.revokedAtMs === null) {
        const atMs = clock.nowMs();
        store.tokens.revoke(row.hash, atMs);
        row.revokedAtMs = atMs;
        events.emit('change');
      }
      return infoOf(row);
    },
  };
}

/** For what outlasts one request, since a token may expire or be revoked meanwhile. */
export function mayUse(tokens: Tokens, authorization: string | undefined, role: Role = 'read'): boolean {
  try {
    tokens.authorise(authorization, role);
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}
