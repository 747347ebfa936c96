import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Role } from '../shared/enrolment.ts';
import { EnvironmentError, InputError } from '../shared/errors.ts';
import { createRestClient, RefusedError, type RestOptions } from '../shared/rest-client.ts';
import type { RunOptions } from '../shared/run-options.ts';
import { nodeSchema, type Plan, runSchema } from '../shared/verdict.ts';
import { readUserText } from './user-files.ts';

export const runPath = (id: string): string => `/v1/runs/${encodeURIComponent(id)}`;
export const deliveryPath = (name: string): string => `/v1/deliveries/${encodeURIComponent(name)}`;

/** Nodes in another run, or a run that has not ended, are no mistake of the caller's. */
export function conflictIsNoVerdict(error: unknown): never {
  throw error instanceof RefusedError && error.status === 409 ? new EnvironmentError(error.message) : error;
}

export type Client = ReturnType<typeof createClient>;

export function createClient(options: RestOptions) {
  const call = createRestClient(options);
  return {
    call,
    nodes: async () => (await call('GET', '/v1/nodes', z.object({ nodes: z.array(nodeSchema) }))).nodes,
    run: (id: string) => call('GET', runPath(id), runSchema),
    cancel: (id: string) => call('POST', `${runPath(id)}/cancel`, runSchema),
    startRun: (request: RunOptions & { nodes: string[]; profile?: object; plan: Plan }) =>
      call('POST', '/v1/runs', runSchema, request, { 'idempotency-key': randomUUID() }).catch(conflictIsNoVerdict),
    draftProfile: (name: string, nodes: string[]) =>
      call('POST', '/v1/profiles/draft', z.record(z.string(), z.unknown()), { name, nodes }),
    createToken: async (role: Role, lifetimeSeconds?: number) =>
      (await call('POST', '/v1/tokens', z.object({ token: z.string() }), { role, lifetimeSeconds })).token,
  };
}

export function clientFromEnvironment(): Client {
  const { GPUGATE_URL: url, GPUGATE_TOKEN: given, GPUGATE_TOKEN_FILE: tokenFile, GPUGATE_CA: caFile } = process.env;
  const token = given || (tokenFile && readUserText(tokenFile));
  if (!url) throw new InputError("set GPUGATE_URL to the server's URL, such as https://head:7400");
  if (!token?.trim()) throw new InputError("set GPUGATE_TOKEN to a token; the first is in the server's admin.token");
  return createClient({ url, token: token.trim(), caPem: caFile ? readUserText(caFile) : undefined });
}
