import { z } from 'zod';
import type { Hindsight } from './check.ts';
import { defineGpuLimits, defineLimits, defineRdmaLimits, type Profile } from './profile.ts';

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
    .describe('Their line rate, for a bond that of all its members; by default the commonest in the run'),
  linkLayer: z.enum(['InfiniBand', 'Ethernet']).optional().describe('Ethernet for RoCE'),
  names: z
    .array(z.string().min(1))
    .optional()
    .describe('Which ports are the fabric: devices, ports or PCI addresses, with * as a wildcard'),
  rails: z
    .array(z.strictObject({ port: z.string(), gpu: z.union([z.int().min(0), z.array(z.int().min(0)).min(1)]) }))
    .optional()
    .describe(
      'Each rail in order: its port, and its GPU or GPUs, counted by PCI address. Any other GPU takes its nearest port',
    ),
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

/** The profile states that there are none, and the node has never had any. */
export const neverHadGpus = ({ profile, hasHad }: Hindsight): boolean =>
  gpuHardware.of(profile).count === 0 && !hasHad.gpus;
export const neverHadPorts = ({ profile, hasHad }: Hindsight): boolean =>
  rdmaHardware.of(profile).ports === 0 && !profile.inferred?.includes('rdma.ports') && !hasHad.fabricPorts;

/** Whether the fleet has yet to show how many fabric ports there are. */
export const awaitsPorts = (profile: Profile): boolean =>
  profile.inferred?.includes('rdma.ports') === true && rdmaHardware.of(profile).ports === undefined;

export const nvlinkLimits = defineGpuLimits('nvlink', {
  links: z.int().min(1).max(64).optional().describe('Active NVLinks on each GPU'),
  minGBps: z.number().positive().max(1000).optional().describe('The speed of each'),
  allToAll: z.boolean().optional().describe('Whether every GPU reaches every other over NVLink'),
  rack: z
    .boolean()
    .optional()
    .describe('Whether NVLink joins the nodes of a rack, which then needs IMEX and is tested as a whole'),
});

/** Each way, for one GPU. Unbounded where the profile does not say. */
export function nvlinkGBpsOf(profile: Profile): number {
  const { links, minGBps, allToAll } = nvlinkLimits.of(profile);
  return allToAll && links && minGBps ? links * minGBps : Infinity;
}

export const isRack = (profile: Profile): boolean => nvlinkLimits.of(profile).rack === true;

export const FULL_MEMBER = 0x8000;
const PKEY_RULE = 'write a partition key such as 0x8001';

export const partitionLimits = defineLimits('rdma', {
  partitionKey: z
    .int(PKEY_RULE)
    .min(1, PKEY_RULE)
    .max(0xffff, PKEY_RULE)
    .optional()
    .describe('On InfiniBand, a partition that each port is a full member of'),
});
