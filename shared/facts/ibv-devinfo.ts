import { z } from 'zod';

const portSchema = z.object({
  device: z.string(),
  port: z.int(),
  firmware: z.string().nullable(),
  state: z.string().nullable().describe('ACTIVE, DOWN, INIT or ARMED'),
  activeMtuBytes: z.int().nullable(),
  maxMtuBytes: z.int().nullable(),
  linkLayer: z.string().nullable(),
  rateGbps: z.number().nullable().describe('Only with -v'),
});

export const ibvDevinfoSchema = z.object({ ports: z.array(portSchema) });

export type IbvDevinfo = z.infer<typeof ibvDevinfoSchema>;
export type IbvDevinfoPort = z.infer<typeof portSchema>;
