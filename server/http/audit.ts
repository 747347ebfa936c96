import { createHash } from 'node:crypto';
import type { MiddlewareHandler } from 'hono';
import { routePath } from 'hono/route';
import { z } from 'zod';
import { isRecord, tryParseJson, valueAt } from '../../shared/formats/json.ts';
import { compressHostlist, NODE_NAME } from '../../shared/hostlist.ts';
import { KiB } from '../../shared/units.ts';
import type { Services } from './api.ts';

/** These take a body but change nothing; an agent announces itself at every start. */
const UNAUDITED = /\/(preview|draft|doctor|judge|report|announce)$/;
const MAX_VALUE_LENGTH = 16 * KiB;

/** Records every request that changed something, once it has succeeded. Answers, which may hold a token, are never recorded. */
export function auditChanges({ store, clock, log }: Services): MiddlewareHandler {
  return async (c, next) => {
    await next();
    const route = routePath(c);
    if (['GET', 'HEAD', 'OPTIONS'].includes(c.req.method) || !c.res.ok || UNAUDITED.test(route)) return;
    const body = tryParseJson(await c.req.text().catch(() => ''));
    const location = c.res.headers.get('location');
    // Where the subject is the run that it started, only the path says which node or delivery that was for.
    const asked: Record<string, unknown> = {
      ...c.req.query(),
      ...(isRecord(body) && body),
      ...(location && c.req.param()),
    };
    const { csrPem, ...given } = asked;
    const made = location ? undefined : await idIn(c.res);
    try {
      store.audit.add({
        atMs: clock.nowMs(),
        actor: c.get('actor') ?? (csrPem ? `agent ${given.name}` : 'unknown'),
        action: `${c.req.method} ${route.replace(/:(\w+)/g, '{$1}')}`,
        subject: location ?? (made ? `${c.req.path}/${made}` : c.req.path),
        detail: Object.fromEntries(Object.entries(given).map(([key, value]) => [key, bounded(value)])),
      });
    } catch (error) {
      // The change has been made, and its maker must be told so.
      log.error({ err: error, route }, 'a change could not be added to the audit log');
    }
  };
}

/** Of what a request created. */
async function idIn(response: Response): Promise<string | undefined> {
  const id = response.status === 201 ? valueAt(tryParseJson(await response.clone().text()), 'id') : undefined;
  return typeof id === 'string' ? id : undefined;
}

/** A long value, such as a vendor's list, is named by its hash. */
function bounded(value: unknown): unknown {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  if (text.length <= MAX_VALUE_LENGTH) return value;
  const names = z.array(z.string().regex(NODE_NAME)).safeParse(value);
  return names.success
    ? compressHostlist(names.data)
    : `${text.length} characters, SHA-256 ${createHash('sha256').update(text).digest('hex')}`;
}
