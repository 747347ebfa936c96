import { z } from 'zod';

const counters = z.record(z.string(), z.string().regex(/^\d+$/));

const linkSchema = z.object({
  link: z.int(),
  active: z.boolean().nullable().describe('Null when only counters were printed'),
  speedGBps: z.number().nullable(),
  errors: counters.describe("By the driver's own name in snake case: crc_errors, link_recovery_failed_events"),
  counters: counters.describe('Those that also rise on a healthy link: traffic, raw errors and the FEC histogram'),
  bitErrorRates: z.record(z.string(), z.number()),
});

const gpuSchema = z.object({
  index: z.int(),
  model: z.string(),
  uuid: z.string().nullable(),
  allInactive: z.boolean().describe('The driver said so in place of listing the links'),
  links: z.array(linkSchema),
});

export const nvlinkSchema = z.object({ gpus: z.array(gpuSchema), errors: z.array(z.string()) });

export type Nvlink = z.infer<typeof nvlinkSchema>;
export type NvlinkGpu = z.infer<typeof gpuSchema>;
export type NvlinkLink = z.infer<typeof linkSchema>;
