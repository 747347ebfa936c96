import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { formatSize, MiB } from '../../shared/units.ts';
import type { Tokens } from '../auth/tokens.ts';
import { Refusal } from '../refusal.ts';
import { needs } from './api.ts';

const MAX_BODY_BYTES = 4 * MiB;
const MAX_UPLOAD_BYTES = 60 * MiB;
/** A topology or a vendor's list, which grow with the fleet's ports and parts. */
const UPLOAD = /^(POST \/v1\/(topology|deliveries)|PATCH \/v1\/deliveries\/[^/]+)$/;

const limitTo = (maxSize: number) =>
  bodyLimit({
    maxSize,
    onError() {
      throw new Refusal(413, `the body is over ${formatSize(maxSize)}`);
    },
  });

export function limitBodies(tokens: Tokens): MiddlewareHandler {
  const [usual, upload] = [limitTo(MAX_BODY_BYTES), limitTo(MAX_UPLOAD_BYTES)];
  const operatorsOnly = needs(tokens, 'operator').middleware;
  return async (c, next) => {
    if (!UPLOAD.test(`${c.req.method} ${c.req.path}`)) return usual(c, next);
    // A body of no stated length is read in order to measure it, and a stranger may not fill that much memory.
    await operatorsOnly(c, async () => void (await upload(c, next)));
  };
}
