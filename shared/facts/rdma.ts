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
  /** The partition keys in use, from index 0. Full membership of the default partition is 0xffff. */
  pkeys: z.array(z.int()).nullable(),
  /** For RoCE. */
  gids: z.array(z.object({ index: z.int(), gid: z.string(), type: text, netdev: text })).nullable(),
  /** Since the driver loaded, as decimal strings. Error counters stop at their maximum. */
  counters: z.record(z.string(), z.string().regex(/^\d+$/)),
});

export const rdmaSchema = z.object({ ports: z.array(rdmaPortSchema) });

export type RdmaPort = z.infer<typeof rdmaPortSchema>;
export type Rdma = z.infer<typeof rdmaSchema>;
