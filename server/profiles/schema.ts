import { z } from 'zod';
import { groupBy } from '../../shared/collections.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { profileHeadShape } from '../engine/model/profile.ts';

const sections = [
  ...groupBy(
    CATALOGUE.checks.flatMap((check) => check.limits),
    (limits) => limits.section,
  ),
].map(([section, parts]) => {
  const shape: z.ZodRawShape = Object.assign({}, ...parts.map((limits) => limits.shape));
  return [section, (parts[0]?.byName ?? z.strictObject(shape)).optional()] as const;
});

/** Derived from the table of checks. */
export const profileSchema = z.strictObject({ ...profileHeadShape, ...Object.fromEntries(sections) });

export const profileJsonSchema = () => ({
  title: 'gpugate profile',
  ...z.toJSONSchema(profileSchema, { io: 'input' }),
});
