import { randomBytes } from 'node:crypto';
import type { Context } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { mayUse } from '../../auth/tokens.ts';
import type { Services } from '../../http/api.ts';

const LIFETIME_SECONDS = 12 * 3600;
const MAX_SESSIONS = 1000;

/** A browser holds only a random id, which opens the pages and nothing else. Sessions end with the server. */
export function createSessions({ tokens, clock }: Services) {
  const sessions = new Map<string, { authorization: string; formKey: string; endsAtMs: number }>();
  // Cookies are shared between the ports of a host.
  const nameIn = (c: Context) => `gpugate_${new URL(c.req.url).port}`;

  return {
    /** Refuses a token that may not read. */
    open(c: Context, token: string, from: string | undefined): void {
      const authorization = `Bearer ${token}`;
      tokens.authorise(authorization, 'read', from);
      const [oldest] = sessions.keys();
      if (oldest && sessions.size >= MAX_SESSIONS) sessions.delete(oldest);
      const id = randomBytes(32).toString('base64url');
      sessions.set(id, {
        authorization,
        formKey: randomBytes(32).toString('base64url'),
        endsAtMs: clock.monotonicMs() + LIFETIME_SECONDS * 1000,
      });
      const secure = c.req.url.startsWith('https:');
      setCookie(c, nameIn(c), id, { path: '/ui', httpOnly: true, sameSite: 'Lax', secure, maxAge: LIFETIME_SECONDS });
    },

    isOpen(c: Context): boolean {
      const id = getCookie(c, nameIn(c)) ?? '';
      const session = sessions.get(id);
      const isOpen =
        session !== undefined && clock.monotonicMs() < session.endsAtMs && mayUse(tokens, session.authorization);
      if (!isOpen) sessions.delete(id);
      return isOpen;
    },

    /** For a session that may change things: its token, and the key that its forms carry, which no other site can know. */
    operatorOf(c: Context) {
      const session = sessions.get(getCookie(c, nameIn(c)) ?? '');
      return session && mayUse(tokens, session.authorization, 'operator') ? session : null;
    },

    close(c: Context): void {
      sessions.delete(getCookie(c, nameIn(c)) ?? '');
      deleteCookie(c, nameIn(c), { path: '/ui' });
    },
  };
}
