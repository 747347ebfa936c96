import { z } from 'zod';

const text = z.string().nullable();

const rdmaPortSchema = z.object({
  /** Device and port, as NCCL writes them: mlx5_0:1. */
  name: z.string(),
  pciAddress: text,
  guid: text,
  board: text,
  firmware: text,
  /** InfiniBand or Ethernet. */
  linkLayer: text,
  /** DOWN, INIT, ARMED or ACTIVE. */
  state: text,
  physicalState: text,
  /** A port that is down still shows one. */
  rateGbps: z.number().nullable(),
});

export const rdmaSchema = z.object({ ports: z.array(rdmaPortSchema) });

export type RdmaPort = z.infer<typeof rdmaPortSchema>;
export type Rdma = z.infer<typeof rdmaSchema>;
