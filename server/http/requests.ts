import { z } from 'zod';
import type { Clock } from '../../shared/clock.ts';
import { expandHostlist, MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { runOptionsSchema } from '../../shared/run-options.ts';
import { type NodeVerdict, planSchema, STATUSES } from '../../shared/verdict.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import type { Profile } from '../engine/model/profile.ts';
import { builtInProfile, resolveProfile } from '../profiles/resolve.ts';
import { Refusal } from '../refusal.ts';
import type { FleetRunRequest } from '../runs/request.ts';
import { problem } from './api.ts';

export const nodesSchema = z
  .union(
    [z.string(), z.array(z.string().regex(NODE_NAME, NODE_NAME_RULE)).min(1).max(MAX_HOSTS)],
    'give a hostlist or an array of names',
  )
  .describe('A Slurm hostlist, or names');

export const namesIn = (nodes: string | string[]): string[] =>
  typeof nodes === 'string' ? expandHostlist(nodes) : nodes;

export const profileRequestSchema = z.union(
  [z.string(), z.record(z.string(), z.unknown())],
  "give a built-in profile's name or a profile object",
);

export const profileIn = (profile: z.infer<typeof profileRequestSchema>): Profile =>
  typeof profile === 'string' ? builtInProfile(profile) : resolveProfile(objectSource(profile, 'profile'));

export const runRequestSchema = z.strictObject({
  nodes: nodesSchema,
  profile: profileRequestSchema
    .nullish()
    .describe("A built-in profile's name, or a profile. By default it is chosen for each node"),
  plan: planSchema.default('standard'),
  ...runOptionsSchema.shape,
});

export const runRequestIn = ({ nodes, profile, ...rest }: z.infer<typeof runRequestSchema>): FleetRunRequest => ({
  nodes: namesIn(nodes),
  profile: profile ? profileIn(profile) : null,
  ...rest,
});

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

const MAX_PAGE = 10_000;

export const limitQuery = z.coerce.number().int().min(1).max(MAX_PAGE);
export const nextField = z.string().optional().describe('Where there is more: pass it as `after`');
export const BAD_QUERY = { 400: problem('A malformed request') };

const statusList = new RegExp(`^(${STATUSES.join('|')})(,(${STATUSES.join('|')}))*$`);

export const nodeFilterSchema = z.object({
  status: z
    .string()
    .regex(statusList, `give any of ${STATUSES.join(', ')}, with commas between`)
    .optional(),
  gate: z.enum(['allow', 'deny']).optional(),
  nodes: z.string().optional().describe('A hostlist'),
  profile: z.string().optional(),
  code: z.string().optional().describe('Of a finding'),
});

export function nodeFilterOf({ status, gate, nodes, profile, code }: z.infer<typeof nodeFilterSchema>) {
  const names = nodes === undefined ? null : new Set(expandHostlist(nodes));
  return (node: NodeVerdict): boolean =>
    (names?.has(node.name) ?? true) &&
    (status?.split(',').includes(node.status) ?? true) &&
    (gate === undefined || node.gate === gate) &&
    (profile === undefined || node.profile === profile) &&
    (code === undefined || node.findings.some((finding) => finding.code === code));
}
