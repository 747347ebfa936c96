import { z } from 'zod';

const bondMemberSchema = z.object({
  name: z.string(),
  up: z.boolean(),
  speedGbps: z.number().nullable(),
  linkFailures: z.int().nullable(),
  /** With LACP. */
  aggregator: z.int().nullable(),
});

export const bondSchema = z.object({
  name: z.string(),
  /** Whether all members carry traffic at once. In active-backup only one does. */
  spreads: z.boolean(),
  /** Null without LACP, and for a reader that is not root. */
  activeAggregator: z.int().nullable(),
  members: z.array(bondMemberSchema),
});

export type Bond = z.infer<typeof bondSchema>;
export type BondMember = z.infer<typeof bondMemberSchema>;
