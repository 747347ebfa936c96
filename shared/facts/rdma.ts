import { z } from 'zod';
import { bondSchema } from './bond.ts';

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
  /** A port that is down still shows one, and a bond that of one member. */
  rateGbps: z.number().nullable(),
  bond: bondSchema.optional(),
  /** Set for a virtual function whose physical one is on this machine. */
  virtual: z.boolean().optional(),
  /** Set once a subnet manager has given it an address. */
  lid: z.int().optional(),
  /** The partition keys in use. Full membership of the default partition is 0xffff. */
  pkeys: z.array(z.int()).nullable(),
  /** The index of each in the port's table. */
  pkeyIndexes: z.array(z.int()).optional(),
  /** For RoCE. */
  gids: z.array(z.object({ index: z.int(), gid: z.string(), type: text, netdev: text })).nullable(),
  /** Since the driver loaded, as decimal strings. Error counters stop at their maximum. */
  counters: z.record(z.string(), z.string().regex(/^\d+$/)),
});

export const rdmaSchema = z.object({ ports: z.array(rdmaPortSchema) });

export type RdmaPort = z.infer<typeof rdmaPortSchema>;
export type Rdma = z.infer<typeof rdmaSchema>;
