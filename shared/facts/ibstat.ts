import { z } from 'zod';

const portSchema = z.object({
  device: z.string().nullable(),
  port: z.int(),
  adapterType: z.string().nullable(),
  firmware: z.string().nullable(),
  state: z.string().nullable().describe('Down, Initializing, Armed or Active'),
  physicalState: z.string().nullable().describe('LinkUp, Polling, Disabled and so on'),
  rateGbps: z.number().nullable().describe('A port that is down still shows one'),
  linkLayer: z.enum(['InfiniBand', 'Ethernet']).nullable(),
  lid: z.int().nullable(),
  smLid: z.int().nullable(),
  guid: z.string().nullable(),
});

export const ibstatSchema = z.object({
  ports: z.array(portSchema),
  errors: z.array(z.string()).describe('ibpanic and ibwarn lines. After an ibpanic the list of ports is incomplete'),
  truncated: z.boolean().describe("A device's or a port's lines stop short"),
});

export type Ibstat = z.infer<typeof ibstatSchema>;
export type IbstatPort = z.infer<typeof portSchema>;
