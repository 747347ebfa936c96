import { z } from 'zod';
import { defineGpuLimits, defineRdmaLimits, type Profile } from './profile.ts';

// What a node must hold. Several checks, and the stages, depend on these.

export const gpuHardware = defineGpuLimits('gpus', {
  count: z.int().min(0).max(64).optional().describe('How many GPUs a node has'),
  minCount: z.int().min(1).max(64).optional().describe('In place of count, where nodes differ'),
  model: z.string().min(1).optional().describe("Text that nvidia-smi's product name must hold"),
});

export const rdmaHardware = defineRdmaLimits('rdma', {
  ports: z.int().min(0).max(64).optional().describe('How many fabric ports a node has; a bond is one'),
  rateGbps: z
    .number()
    .positive()
    .max(10_000)
    .optional()
    .describe('Their line rate; by default the commonest in the run'),
  linkLayer: z.enum(['InfiniBand', 'Ethernet']).optional().describe('Ethernet for RoCE'),
  names: z
    .array(z.string().min(1))
    .optional()
    .describe('Which ports are the fabric: devices, ports or PCI addresses, with * as a wildcard'),
  rails: z
    .array(z.strictObject({ port: z.string(), gpu: z.int().min(0) }))
    .optional()
    .describe('Each rail in order: its port, and its GPU counted by PCI address'),
});

export function leastGpus(profile: Profile): number {
  const { count, minCount } = gpuHardware.of(profile);
  return count ?? minCount ?? 0;
}

export function fabricPortCount(profile: Profile): number {
  const { ports, rails } = rdmaHardware.of(profile);
  return ports ?? rails?.length ?? 0;
}

export const needsGpus = (profile: Profile): boolean => leastGpus(profile) > 0;
export const needsRdma = (profile: Profile): boolean => fabricPortCount(profile) > 0;
