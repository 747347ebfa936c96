import { z } from 'zod';

export const mlnxQosSchema = z.object({
  trust: z.string().nullable().describe('dscp or pcp'),
  pfcPriorities: z.array(z.int()).nullable(),
});

export type MlnxQos = z.infer<typeof mlnxQosSchema>;
