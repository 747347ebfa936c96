import { z } from 'zod';

const runSchema = z.object({
  version: z.string().nullable(),
  protocol: z.string().nullable(),
  remoteHost: z.string().nullable(),
  streams: z.int().nullable(),
  reverse: z.boolean(),
  intervals: z.int(),
  seconds: z.number().nullable(),
  mssBytes: z.int().nullable(),
  sentBytes: z.number().nullable(),
  sentBitsPerSecond: z.number().nullable(),
  receivedBitsPerSecond: z.number().nullable(),
  otherWayBitsPerSecond: z.number().nullable().describe('Received in the second direction of --bidir'),
  udpBitsPerSecond: z.number().nullable().describe('The only rate that older versions give for UDP'),
  retransmits: z.int().nullable(),
  lostPercent: z.number().nullable(),
  jitterMs: z.number().nullable(),
  error: z.string().nullable().describe('iperf3 -J may exit 0 with one'),
  status: z.enum(['ok', 'failed', 'truncated']),
});

export const iperf3Schema = z.object({ runs: z.array(runSchema) });

export type Iperf3 = z.infer<typeof iperf3Schema>;
export type Iperf3Run = z.infer<typeof runSchema>;
