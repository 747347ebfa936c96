import { z } from 'zod';
import type { Clock } from '../../shared/clock.ts';
import { Refusal } from '../refusal.ts';

/** What a person wrote to explain a decision. */
export const wordsSchema = (maxLength: number) => z.string().trim().min(1, 'it may not be empty').max(maxLength);

export const momentSchema = z.iso.datetime({ offset: true, error: 'write a time such as 2027-03-01T18:00:00Z' });

/** In UTC. */
export function futureMoment(what: string, moment: string, clock: Clock): string {
  const atMs = Date.parse(moment);
  if (atMs <= clock.nowMs())
    throw new Refusal(422, `${what} has passed: the server's time is ${new Date(clock.nowMs()).toISOString()}`);
  if (new Date(atMs).getUTCFullYear() > 9999) throw new Refusal(422, `${what} is too far away`);
  return new Date(atMs).toISOString();
}
