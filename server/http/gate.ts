import type { RequestListener } from 'node:http';
import type { Fleet } from '../fleet/fleet.ts';
import { gateLineOf } from '../fleet/verdicts.ts';
import type { Services } from './api.ts';

export const STATUS_HEADER = 'gpugate-status';
const GATE_PATH = /^\/v1\/nodes\/(\w[\w.-]*)\/gate$/;

export function gateAnswerOf(fleet: Fleet, name: string): { text: string; status: string } {
  const verdict = fleet.verdictOf(name);
  return { text: `${gateLineOf(verdict)}\n`, status: fleet.has(name) ? verdict.status : 'unknown' };
}

/** Every job's start asks the gate, so its plain case skips the router. All else, refusals too, is the app's. */
export function withFastGate(
  app: RequestListener,
  { fleet, tokens }: Pick<Services, 'fleet' | 'tokens'>,
): RequestListener {
  function answerTo(name: string, authorization: string | undefined) {
    try {
      tokens.authorise(authorization, 'read');
      return gateAnswerOf(fleet, name);
    } catch {
      return null;
    }
  }

  return (request, response) => {
    const name = request.method === 'GET' && GATE_PATH.exec(request.url ?? '')?.[1];
    const answer = name && answerTo(name, request.headers.authorization);
    if (!answer) return app(request, response);
    response.writeHead(200, {
      'content-type': 'text/plain; charset=UTF-8',
      'content-length': Buffer.byteLength(answer.text),
      [STATUS_HEADER]: answer.status,
    });
    response.end(answer.text);
  };
}
