import { z } from 'zod';

const text = z.string().nullable();
const number = z.number().nullable();
const flag = z.boolean().nullable();
const eccCounts = z.object({ correctable: number, uncorrectable: number });

export const gpuSchema = z.object({
  /** nvidia-smi's position, which need not be CUDA's. */
  index: z.int(),
  pciAddress: text,
  pciDeviceId: text,
  uuid: text,
  serial: text,
  model: text,
  vbios: text,
  /** The driver answered "GPU is lost" or "requires reset" in place of values. */
  lost: z.boolean(),
  passedThrough: flag,
  memoryMiB: number,
  persistence: flag,
  mig: flag,
  pcie: z.object({ width: number, maxWidth: number, generation: number, maxGeneration: number, replays: number }),
  ecc: z.object({ enabled: flag, sinceBoot: eccCounts, lifetime: eccCounts, sramThresholdExceeded: flag }),
  repairs: z.object({ pending: flag, failed: flag, uncorrectableRows: number, retiredPages: number }),
  recoveryAction: text,
  temperature: z.object({ gpuC: number, memoryC: number, slowdownC: number }),
  power: z.object({ drawW: number, limitW: number, defaultLimitW: number }),
  /** Active reasons by their driver-independent names, such as hw_slowdown. */
  throttling: z.array(z.string()).nullable(),
  fabric: z.object({
    state: text,
    status: text,
    problems: z.array(z.string()),
    /** In an NVLink rack: its cluster's UUID and its clique's id, which GPUs must share to reach each other. */
    clique: z.string().optional(),
    tray: z.int().optional(),
  }),
  processes: z.array(z.object({ pid: number, name: text, memoryMiB: number, compute: z.boolean() })).nullable(),
});

export const gpusSchema = z.object({
  driver: text,
  cuda: text,
  inforomCorrupted: z.boolean(),
  gpus: z.array(gpuSchema),
});

export type Gpu = z.infer<typeof gpuSchema>;
export type Gpus = z.infer<typeof gpusSchema>;
