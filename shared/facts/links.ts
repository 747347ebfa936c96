import { z } from 'zod';

// A pair's figures, from the member that connects. The one that listens gives the same shape, empty, with its raw output.

const ending = { error: z.string().nullable(), hung: z.boolean() };

export const ipLinkSchema = z.object({
  /** The median round trip. Null if it was not asked for, or nothing answered. */
  pingUs: z.number().nullable(),
  /** Whether a packet of the full MTU got through where a small one did. Null if that is unknown. */
  fullSizePasses: z.boolean().nullable(),
  transfers: z.array(
    z.object({ reverse: z.boolean(), Gbps: z.number().nullable(), retransmits: z.int().nullable(), ...ending }),
  ),
});

/** The value is in Gb/s, or for latency in microseconds. */
const rdmaTestsSchema = z.array(
  z.object({ name: z.enum(['write', 'write-back', 'write-gpu', 'latency']), value: z.number().nullable(), ...ending }),
);

export const rdmaLinkSchema = z.object({
  tests: rdmaTestsSchema,
  /** In a many-to-one test, how far each of the port's own counters rose. */
  rises: z.record(z.string(), z.number()).optional(),
});

export const rdmaLoopbackSchema = z.object({ ports: z.array(z.object({ port: z.string(), tests: rdmaTestsSchema })) });

export type IpLink = z.infer<typeof ipLinkSchema>;
export type RdmaLink = z.infer<typeof rdmaLinkSchema>;
