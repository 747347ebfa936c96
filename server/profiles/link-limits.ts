import { z } from 'zod';
import { defineLimits, shareSchema } from './profile.ts';

// Floors for the layers beneath NCCL. They hold for a live run and for saved output alike.

const perftestLimits = (where: string) =>
  z
    .strictObject({
      minShare: shareSchema.optional().describe(`The floor for ib_write_bw ${where}, as a share of a port's line rate`),
      maxLatencyUs: z
        .number()
        .positive()
        .optional()
        .describe(`The typical latency of ib_write_lat ${where}, at its smallest size`),
    })
    .optional();

export const rdmaLimits = defineLimits('rdma', {
  write: perftestLimits('between nodes'),
  loopback: perftestLimits('in loopback'),
});

export const tcpLimits = defineLimits('tcp', {
  minGbps: z
    .number()
    .positive()
    .max(10_000)
    .optional()
    .describe("The floor for iperf3, each way, between the agents' own addresses"),
});
