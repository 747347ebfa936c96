import { z } from 'zod';

const guid = z.string().describe('0x and 16 hex digits');

const endSchema = z.object({ kind: z.enum(['switch', 'adapter', 'router']), guid, name: z.string(), port: z.int() });

const linkSchema = z.object({
  from: endSchema.describe('A switch, if either end is one'),
  to: endSchema,
  lanes: z.int().nullable(),
  speed: z.string().nullable().describe('SDR, EDR, NDR and so on'),
  rateGbps: z.number().nullable().describe('Nominal, as ibstat shows it'),
  listings: z.int().describe('A whole dump lists each cable twice, once from each end'),
});

export const ibnetdiscoverSchema = z.object({
  switches: z.array(z.object({ guid, name: z.string(), ports: z.int().nullable() })),
  adapters: z.array(
    z.object({
      guid,
      name: z.string(),
      host: z.string().nullable().describe("Null for a switch's SHARP node, and for an adapter with its factory name"),
      device: z.string().nullable().describe('The rest of the name: mlx5_0 or HCA-1'),
      aggregationNode: z.boolean(),
    }),
  ),
  links: z.array(linkSchema),
  errors: z.array(z.string()),
});

export type Ibnetdiscover = z.infer<typeof ibnetdiscoverSchema>;
export type IbLink = z.infer<typeof linkSchema>;
export type IbLinkEnd = z.infer<typeof endSchema>;
