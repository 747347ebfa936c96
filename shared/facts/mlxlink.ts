import { z } from 'zod';

const counter = z.string().regex(/^\d+$/).nullable();

export const mlxlinkSchema = z.object({
  statusCode: z.int().nullable(),
  error: z.string().nullable().describe("mlxlink's own failure, not the link's"),
  state: z.string().nullable(),
  physicalState: z.string().nullable(),
  speed: z.string().nullable(),
  width: z.string().nullable(),
  rawBer: z.number().nullable().describe('Before error correction'),
  effectiveBer: z.number().nullable().describe('After it. 15E-255 stands for no errors'),
  symbolBer: z.number().nullable(),
  effectiveErrors: counter,
  linkDowns: counter,
  minutesSinceClear: z.number().nullable(),
  recommendation: z.string().nullable(),
});

export type Mlxlink = z.infer<typeof mlxlinkSchema>;
