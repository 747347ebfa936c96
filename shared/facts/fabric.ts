import { z } from 'zod';
import { ethtoolStatsSchema } from './ethtool-stats.ts';
import { mlnxQosSchema } from './mlnx-qos.ts';
import { mlxlinkSchema } from './mlxlink.ts';

/** For each Ethernet RDMA port, the state of its network interface. A bond's members are listed each. */
export const roceSchema = z.object({
  interfaces: z.array(
    z.object({
      port: z.string(),
      name: z.string(),
      qos: mlnxQosSchema.nullable(),
      /** The priorities on which it both sends and obeys congestion notices. */
      ecnPriorities: z.array(z.int()).nullable(),
      /** Only those that count pauses, discards and packets sent. */
      counters: ethtoolStatsSchema.shape.counters.nullable(),
    }),
  ),
});

export const cablesSchema = z.object({
  ports: z.array(z.object({ port: z.string(), link: mlxlinkSchema.nullable() })),
});

export type RoceInterface = z.infer<typeof roceSchema>['interfaces'][number];
