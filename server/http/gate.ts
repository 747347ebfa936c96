import type { RequestListener } from 'node:http';
import type { Fleet } from '../fleet/fleet.ts';
import { gateLineOf } from '../fleet/verdicts.ts';
import type { TokenRow } from '../store/access.ts';
import type { Services } from './api.ts';

export const STATUS_HEADER = 'gpugate-status';
const GATE_PATH = /^\/v1\/nodes\/(\w[\w.-]*)\/gate$/;
const MAX_REMEMBERED_TOKENS = 1024;

export function gateAnswerOf(fleet: Fleet, name: string): { text: string; status: string } {
  const verdict = fleet.gateVerdictOf(name);
  return { text: `${gateLineOf(verdict)}\n`, status: fleet.has(name) ? verdict.status : 'unknown' };
}

/** Every job's start asks the gate, so its plain case skips the router. All else, refusals too, is the app's. */
export function withFastGate(app: RequestListener, { fleet, tokens, clock }: Services): RequestListener {
  // Hashing the token would cost more than the answer. Revoking it marks this same row.
  const rows = new Map<string | undefined, TokenRow>();

  function mayRead(authorization: string | undefined): boolean {
    const row = rows.get(authorization);
    if (row) return row.revokedAtMs === null && (row.expiresAtMs === null || clock.nowMs() < row.expiresAtMs);
    try {
      if (rows.size >= MAX_REMEMBERED_TOKENS) rows.clear();
      rows.set(authorization, tokens.verify(authorization, 'read'));
      return true;
    } catch {
      return false;
    }
  }

  return (request, response) => {
    const name = request.method === 'GET' && GATE_PATH.exec(request.url ?? '')?.[1];
    if (!name || !mayRead(request.headers.authorization)) return app(request, response);
    const { text, status } = gateAnswerOf(fleet, name);
    const length = String(Buffer.byteLength(text));
    response.writeHead(200, [
      'content-type',
      'text/plain; charset=UTF-8',
      'content-length',
      length,
      STATUS_HEADER,
      status,
    ]);
    response.end(text);
  };
}
