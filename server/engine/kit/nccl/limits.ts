import { z } from 'zod';
import { COLLECTIVES, type Collective } from '../../../../shared/collectives.ts';
import { refuseNcclSetting } from '../../../../shared/nccl-variables.ts';
import { awaitsPorts, needsRdma, nvlinkGBpsOf } from '../../model/hardware.ts';
import { defineGpuLimits, type Profile, sizeSchema } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';
import { profileFloor } from '../readings.ts';

const ncclSettingsSchema = z.record(z.string(), z.union([z.string(), z.number()])).superRefine((settings, context) => {
  for (const [name, value] of Object.entries(settings)) {
    const message = refuseNcclSetting(name, String(value));
    if (message) context.addIssue({ code: 'custom', message, path: [name] });
  }
});

/** How every NCCL benchmark is run. */
export const ncclLimits = defineGpuLimits('nccl', {
  transport: z
    .enum(['rdma', 'any'])
    .optional()
    .describe('rdma fails the Socket transport; the default where there are fabric ports'),
  gpuDirect: z
    .boolean()
    .optional()
    .describe('Whether rails must use GPUDirect RDMA; by default, where there are fabric ports'),
  iterations: z.int().min(1).max(10_000).default(20).describe('Timed operations at each size'),
  warmupIterations: z.int().min(0).max(10_000).default(5).describe('Untimed operations before them'),
  deadlineSeconds: z
    .number()
    .min(1)
    .max(3600)
    .default(120)
    .describe('With no operation finished for this long, a collective has hung'),
  sweep: z
    .strictObject({
      from: sizeSchema.default('1KiB').describe('The smallest size'),
      factor: z.int().min(2).default(16).describe('From each size to the next'),
    })
    .prefault({}),
  env: ncclSettingsSchema.default({}).describe('NCCL variables, as your jobs set them'),
});

export const requiresRdma = (profile: Profile): boolean =>
  (ncclLimits.of(profile).transport ?? (needsRdma(profile) || awaitsPorts(profile) ? 'rdma' : 'any')) === 'rdma';

export const requiresGpuDirect = (profile: Profile): boolean =>
  ncclLimits.of(profile).gpuDirect ?? (needsRdma(profile) && requiresRdma(profile));

/** The keys of a stage that runs several collectives. Floors hold at the one named size. */
export function collectiveLimits(defaults: readonly Collective[]) {
  return {
    collectives: z
      .array(z.enum(COLLECTIVES))
      .min(1)
      .default([...defaults])
      .describe('What to run, besides any that has a floor'),
    size: sizeSchema.default('1GiB').describe('The largest size, at which floors are judged'),
    env: ncclSettingsSchema
      .default({})
      .describe('NCCL variables for this stage alone, such as NCCL_ALGO or NCCL_COLLNET_ENABLE'),
    minBusbwGBps: z
      .partialRecord(z.enum(COLLECTIVES), z.number().positive())
      .default({})
      .describe('Floors, by collective'),
  };
}

export function collectiveFloors(profile: Profile, path: string, floors: Partial<Record<Collective, number>>): Limit[] {
  return COLLECTIVES.flatMap((collective) =>
    profileFloor(profile, `${path}.${collective}`, collective, floors[collective]),
  );
}

/** Of what a GPU's NVLinks carry each way. Ring reaches 81% on H200 and 76% on B200; only NVLS does better. */
const RING_REACH = 0.82;
const RING_FLOOR = 0.7;

/** Without NVLS, a floor that only NVLS can reach gives way to one for Ring. */
export function withoutNvls(profile: Profile, floors: Limit[]): Limit[] {
  const nvlinkGBps = nvlinkGBpsOf(profile);
  return floors.map((floor) =>
    floor.figure === 'all_reduce' && !floor.ceiling && floor.value > RING_REACH * nvlinkGBps
      ? { ...floor, value: RING_FLOOR * nvlinkGBps, name: 'floor for Ring' }
      : floor,
  );
}
