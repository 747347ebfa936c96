import { z } from 'zod';

export const lldpSchema = z.object({
  neighbours: z.array(z.object({ interface: z.string(), switch: z.string(), port: z.string().nullable() })),
});

export type Lldp = z.infer<typeof lldpSchema>;

export const mlnxQosSchema = z.object({
  trust: z.string().nullable().describe('dscp or pcp'),
  pfcPriorities: z.array(z.int()).nullable(),
});

export type MlnxQos = z.infer<typeof mlnxQosSchema>;

export const ethtoolStatsSchema = z.object({ counters: z.record(z.string(), z.string().regex(/^\d+$/)) });

export type EthtoolStats = z.infer<typeof ethtoolStatsSchema>;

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

/** For each Ethernet RDMA port, the state of its network interface. A bond's members are listed each. */
export const roceSchema = z.object({
  interfaces: z.array(
    z.object({
      port: z.string(),
      name: z.string(),
      qos: mlnxQosSchema.nullable(),
      /** The priorities on which it both sends and obeys congestion notices. */
      ecnPriorities: z.array(z.int()).nullable(),
      /** Only those that count pauses, discards, bad checksums and packets sent. */
      counters: ethtoolStatsSchema.shape.counters.nullable(),
    }),
  ),
});

export const cablesSchema = z.object({
  ports: z.array(z.object({ port: z.string(), link: mlxlinkSchema.nullable() })),
});

/** The other end of each InfiniBand port's cable. Its counters run from whenever they were last cleared. */
export const switchPortsSchema = z.object({
  ports: z.array(
    z.object({
      port: z.string(),
      switch: z.string(),
      switchPort: z.int(),
      counters: ethtoolStatsSchema.shape.counters,
    }),
  ),
});

export type SwitchPort = z.infer<typeof switchPortsSchema>['ports'][number];

export type RoceInterface = z.infer<typeof roceSchema>['interfaces'][number];
