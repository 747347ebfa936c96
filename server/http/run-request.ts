import { z } from 'zod';
import { expandHostlist, MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { runOptionsSchema } from '../../shared/run-options.ts';
import { planSchema } from '../../shared/verdict.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import type { Profile } from '../engine/model/profile.ts';
import { builtInProfile, resolveProfile } from '../profiles/resolve.ts';
import type { FleetRunRequest } from '../runs/request.ts';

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
