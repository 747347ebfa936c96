import { createHash, X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { NODE_NAME, NODE_NAME_RULE } from './hostlist.ts';

export const ROLES = ['join', 'read', 'operator', 'admin'] as const;
export type Role = (typeof ROLES)[number];

/** The subject of the one client certificate that agents obey. No node's name can hold a space. */
export const SERVER_ROLE = 'gpugate server';

/** An agent's certificate is for this name, which no REST client would ever accept as the server's. */
export const agentTlsName = (node: string): string =>
  `${node.replaceAll('.', '_').toLowerCase()}.agent.gpugate.internal`;

export const caPinOf = (caPem: string): string =>
  createHash('sha256').update(new X509Certificate(caPem).raw).digest('hex');

/** A join token ends in the pin of its server's CA. */
export const caPinIn = (token: string): string | null => /^gg_join_[0-9a-f]+_([0-9a-f]{64})$/.exec(token)?.[1] ?? null;

export const joinRequestSchema = z.object({
  name: z.string().regex(NODE_NAME, NODE_NAME_RULE),
  csrPem: z.string().max(4096).describe('Proves that the agent holds its key'),
  version: z.string().max(64).optional(),
  protocol: z.int().min(1).optional().describe("Within one of the server's. By default, 1"),
});
export const joinResponseSchema = z.object({ certificatePem: z.string() });

export const announceRequestSchema = joinRequestSchema.extend({
  host: z
    .string()
    .regex(/^[\w.:-]{1,253}$/)
    .optional()
    .describe('By default, the address that this request came from'),
  port: z.int().min(1).max(65_535),
});
export const announceResponseSchema = z.object({ host: z.string() });
