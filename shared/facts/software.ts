import { z } from 'zod';

const settings = z.record(z.string(), z.string());

export const ncclSetupSchema = z.object({
  /** Of the library that the agent would load. Null if it cannot be loaded. */
  version: z.string().nullable(),
  /** What every job on the node gets, from /etc/nccl.conf. */
  fileSettings: settings,
  /** What only gpugate's workers get, from the agent's config. */
  agentSettings: settings,
  /** The file that NCCL_TOPO_FILE names, if it cannot be read. */
  missingTopologyFile: z.string().optional(),
});

/** What a container is often not given. */
export const devicesSchema = z.object({
  sharedMemoryFreeBytes: z.number().nullable(),
  hasGpuDevice: z.boolean(),
  hasRdmaDevice: z.boolean(),
});

export const fabricManagerSchema = z.object({ version: z.string() });

/** The service that lets GPUs in different trays of an NVLink rack share memory. */
export const imexSchema = z.object({
  /** This node's daemon: READY, or whatever else nvidia-imex-ctl says. */
  daemon: z.string(),
  /** The rack as a whole: UP, DEGRADED or DOWN. */
  domain: z.string().nullable(),
  nodeCount: z.int().nullable(),
  channels: z.array(z.string()),
});

export const sharpSchema = z.object({ available: z.boolean(), detail: z.string() });

/** How many GPUs a container, Slurm or Kubernetes offers to jobs. */
export const offeredGpusSchema = z.object({ gpus: z.int(), detail: z.string() });

export const siteChecksSchema = z.object({
  checks: z.array(
    z.object({ name: z.string(), exitCode: z.int().nullable(), warningFails: z.boolean(), output: z.string() }),
  ),
});
