import { z } from 'zod';

const MLX5_TOPICS = [
  'health',
  'firmware',
  'command-timeout',
  'temperature',
  'power',
  'cable',
  'pcie-bandwidth',
] as const;

export const kernelEventSchema = z.object({
  kind: z.enum([
    'xid',
    'sxid',
    'fallen-off-bus',
    'gpu-init',
    'aer',
    'mce',
    'mlx5',
    'panic',
    'nvlink',
    'iommu',
    'api-mismatch',
    'link-down',
  ]),
  code: z.int().nullable(),
  pciAddress: z.string().nullable(),
  level: z
    .enum(['fatal', 'uncorrected', 'corrected'])
    .nullable()
    .describe('What the line itself says. A non-fatal SXid says none of these'),
  topic: z.enum([...MLX5_TOPICS, 'previous-boot']).nullable(),
  count: z.int(),
  firstUptimeUs: z.int().nullable(),
  lastUptimeUs: z.int().nullable(),
  line: z.string().describe('The first such line'),
});

export const kernelLogSchema = z.object({ events: z.array(kernelEventSchema), lines: z.int() });

export type KernelLog = z.infer<typeof kernelLogSchema>;
export type KernelEvent = z.infer<typeof kernelEventSchema>;
export type Mlx5Topic = (typeof MLX5_TOPICS)[number];
