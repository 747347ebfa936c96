import { z } from 'zod';
import { nodeSchema } from '../verdict.ts';
import { pciSchema } from './pci.ts';

// Facts of tools that no agent runs, and that people send.

export const gpuBurnSchema = z.object({
  tested: z.int(),
  faulty: z.array(z.int()).describe('The GPUs that computed wrong results'),
  died: z.boolean().describe("A GPU's process died, which its last lines still call OK"),
  truncated: z.boolean(),
});

export const lspciSchema = pciSchema.extend({
  offBus: z.array(z.string()).describe('Devices whose config space reads as all ones'),
  virtual: z.boolean(),
});

/** A row for each source, and null where nothing was measured. */
const matrixSchema = z.array(z.array(z.number().nullable()));

export const nvbandwidthSchema = z.object({
  tests: z.array(z.object({ name: z.string(), matrix: matrixSchema, finished: z.boolean() })),
  error: z.string().nullable(),
});

export const p2pTestSchema = z.object({
  connectivity: matrixSchema,
  withoutPeerGBps: matrixSchema,
  withPeerGBps: matrixSchema,
  withPeerLatencyUs: matrixSchema,
  error: z.string().nullable(),
});

export const verdictsSchema = z.object({ nodes: z.array(nodeSchema) });

export type GpuBurn = z.infer<typeof gpuBurnSchema>;
export type Lspci = z.infer<typeof lspciSchema>;
export type Matrix = z.infer<typeof matrixSchema>;
export type Nvbandwidth = z.infer<typeof nvbandwidthSchema>;
export type P2pTest = z.infer<typeof p2pTestSchema>;
export type Verdicts = z.infer<typeof verdictsSchema>;
