import { z } from 'zod';
import { kernelEventSchema } from './kernel-log.ts';

/** The kernel's events, from the running machine or from a saved log. */
export const bootLogSchema = z.object({
  bootId: z.string().nullable(),
  /** The ring buffer no longer reaches back to the boot. */
  isSaved: z.boolean().optional().describe('From a file, so that no probe can confirm or clear an event'),
  wrapped: z.boolean(),
  events: z.array(kernelEventSchema.extend({ beforeEnrolment: z.boolean() })),
});

export type BootLog = z.infer<typeof bootLogSchema>;
export type BootEvent = BootLog['events'][number];
