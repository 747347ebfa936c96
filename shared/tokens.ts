import { createHash } from 'node:crypto';
import { z } from 'zod';
import { ROLES } from './enrolment.ts';

export const tokenHashOf = (token: string): string => createHash('sha256').update(token).digest('hex');

export const tokenNameSchema = z
  .string()
  .regex(/^[\p{L}\p{N}][\p{L}\p{N} ._@-]{0,62}$/u, "a token's name has up to 63 letters, digits, spaces and ._@-");

export const tokenSchema = z
  .object({
    id: z.string().describe("The start of the token's SHA-256, by which the audit log names it"),
    name: z.string().nullable(),
    role: z.enum(ROLES),
    state: z.enum(['active', 'expired', 'revoked']),
    createdAt: z.iso.datetime(),
    expiresAt: z.iso.datetime().nullable(),
    revokedAt: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Token' });
export type TokenInfo = z.infer<typeof tokenSchema>;

export const tokenListSchema = z.object({ tokens: z.array(tokenSchema) });
