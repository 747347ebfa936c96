import { z } from 'zod';

/** Of a storage folder or a site's benchmark. It is part of a profile's dotted paths, so it has no dot. */
export const configNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w-]{0,39}$/, 'a name has up to 40 letters, digits, dashes and underscores');

/** `write` comes first, since the others use what it wrote. */
export const STORAGE_PHASES = ['write', 'read', 'writeIops', 'readIops', 'latency', 'verify'] as const;
export type StoragePhase = (typeof STORAGE_PHASES)[number];

const phaseSchema = z.object({
  phase: z.enum(STORAGE_PHASES),
  bytes: z.number(),
  operations: z.number(),
  seconds: z.number(),
  /** Since the first phase began. */
  endSeconds: z.number(),
  p99Us: z.number().nullable(),
});

export const storageSchema = z.object({
  path: z.string(),
  fileSystem: z.string(),
  isDirect: z.boolean(),
  phases: z.array(phaseSchema),
  /** What ended a phase, and with it the test. */
  fault: z.object({ kind: z.enum(['wrong-data', 'error']), message: z.string() }).nullable(),
});

export type Storage = z.infer<typeof storageSchema>;
export type PhaseResult = z.infer<typeof phaseSchema>;
