import { z } from 'zod';
import { cachedBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import { configNameSchema } from '../../../shared/facts/storage.ts';
import { isRecord, valueAt } from '../../../shared/formats/json.ts';
import { pairsSchema } from '../../../shared/run-options.ts';
import { parseSizeBytes } from '../../../shared/units.ts';
import { planSchema } from '../../../shared/verdict.ts';

/** What every profile has. Its other sections are declared by the checks, with defineLimits. */
export const profileHeadShape = {
  name: z.string().regex(/^[\w][\w.-]{0,62}$/, 'a name has up to 63 letters, digits, dots, dashes and underscores'),
  description: z.string().optional(),
  extends: z.string().optional().describe("A built-in profile's name or, in a file, another file's path"),
  plan: planSchema.default('standard').describe('The least plan that earns a pass'),
  pairs: pairsSchema.optional().describe('With all, every run but a quick one measures every pair of nodes'),
  validForDays: z.number().positive().default(30).describe('How long a pass lasts'),
  sources: z
    .record(z.string(), z.string())
    .default({})
    .describe("Where each limit comes from, by the limit's dotted path"),
  provisional: z.array(z.string()).default([]).describe('Limits that only warn, by dotted path'),
  inferred: z
    .array(z.enum(['gpus.minCount', 'rdma.ports', 'rdma.rateGbps']))
    .optional()
    .describe('Limits that are taken from what most nodes of the same model have'),
  removed: z
    .record(z.string(), z.string())
    .optional()
    .describe('Set by gpugate: the inherited limits that a null removed, by dotted path, with the values they had'),
  chosen: z
    .boolean()
    .optional()
    .describe("Set by gpugate where nobody named the profile, and it went by the node's GPUs"),
};

/** Whole, with what it extends merged in, and valid. */
export type Profile = z.output<z.ZodObject<typeof profileHeadShape>> & Record<string, unknown>;

/** Stands in where none was named and the hardware suggests none. */
export const NO_PROFILE: Profile = { name: '', plan: 'standard', validForDays: 30, sources: {}, provisional: [] };

export interface Limits<T = unknown> {
  section: string;
  shape: z.ZodRawShape;
  /** In place of a shape, where the section's keys are names that a site chooses. */
  byName?: z.ZodType;
  /** The hardware without which nothing in the section would be judged. One part of a section may say it for all. */
  hardware?: 'gpus' | 'rdma';
  of(profile: Profile): T;
}

/** Declares some keys of one section of a profile, and reads them back typed. */
export function defineLimits<Shape extends z.ZodRawShape>(
  section: string,
  shape: Shape,
): Limits<z.output<z.ZodObject<Shape>>> {
  const schema = z.object(shape);
  return { section, shape, of: cachedBy((profile: Profile) => schema.parse(profile[section] ?? {})) };
}

export function defineNamedLimits<Each extends z.ZodType>(
  section: string,
  each: Each,
): Limits<Map<string, z.output<Each>>> {
  const byName = z.record(configNameSchema, each);
  const of = cachedBy((profile: Profile) => new Map(Object.entries(byName.parse(profile[section] ?? {}))));
  return { section, shape: {}, byName, of };
}

export const defineGpuLimits: typeof defineLimits = (...args) => ({ ...defineLimits(...args), hardware: 'gpus' });
export const defineRdmaLimits: typeof defineLimits = (...args) => ({ ...defineLimits(...args), hardware: 'rdma' });

export function isProvisional(profile: Profile, path: string): boolean {
  return profile.provisional.some((marked) => path === marked || path.startsWith(`${marked}.`));
}

const SIZE_RULE = 'write a size from 4B to 64GiB with one of the units B, KiB, MiB and GiB, such as 512MiB';

/** How a missed limit counts: a provisional one only warns. */
export const severityOf = (profile: Profile, path: string): 'warn' | 'fail' =>
  isProvisional(profile, path) ? 'warn' : 'fail';

export const sizeSchema = z.string(SIZE_RULE).refine((text) => {
  const bytes = parseSizeBytes(text);
  return bytes !== null && bytes >= 4 && bytes <= 2 ** 36;
}, SIZE_RULE);

export const bytesOf = (size: string): number => required(parseSizeBytes(size), 'a valid size');

export const shareSchema = z.number().positive().max(1, 'a share lies between 0 and 1: write 0.85 for 85%');

export const limitAt = (data: unknown, path: string): unknown => valueAt(data, ...path.split('.'));

/** For any NVIDIA GPU that has no profile of its own. */
export const GENERIC_PROFILE = 'pcie-gpu';
/** For a board with NVSwitches that has none. */
export const UNKNOWN_BOARD_PROFILE = 'nvswitch-gpu';

const limitsIn = cachedBy(
  ({ description: _d, sources: _s, inferred: _i, removed: _r, chosen: _c, ...limits }: Profile): string =>
    JSON.stringify({ ...limits, provisional: limits.provisional.toSorted() }, (_, value: unknown) =>
      isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
    ),
);

/** A name proves nothing, since a file may be edited: every limit must be the same. */
export const isSameProfile = (a: Profile, b: Profile): boolean => limitsIn(a) === limitsIn(b);

export const asAgreed = cachedBy((profile: Profile): Profile => ({ ...profile, provisional: [] }));

/** Whether they differ at most in which limits are provisional. */
export const hasSameLimits = (a: Profile, b: Profile): boolean => isSameProfile(asAgreed(a), asAgreed(b));
