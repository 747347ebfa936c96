// A digest is what reports, deliveries and metrics need of a run's evidence, at a hundredth of its size.
import { z } from 'zod';
import type { Profile } from './profile.ts';

const limitSchema = z.object({
  value: z.number(),
  basis: z.enum(['profile', 'peers']).describe("The profile's own limit, or one set by the other nodes"),
  provisional: z.boolean().describe('A provisional limit only warns'),
  builtIn: z.boolean().optional().describe('It holds under every profile'),
});

export const measureInfoSchema = z.object({
  id: z.string().describe('The same for this measure in every run'),
  check: z.string(),
  figure: z.string(),
  title: z.string(),
  unit: z.string(),
  profile: z.string(),
  lowerIsBetter: z.boolean(),
  limits: z.array(limitSchema),
});

const symptom = z.string().optional().describe('slow, hang, error or wrong-data; left out if it went well');

export const pairMapSchema = z.object({
  measure: z.string().describe("A measure's id"),
  profile: z.string(),
  lane: z.string().describe('Such as "rail 3"'),
  pairs: z.array(z.object({ attempt: z.string(), nodes: z.array(z.string()), value: z.number().nullable(), symptom })),
});

export const sweepSchema = z.object({
  title: z.string(),
  collective: z.string(),
  points: z
    .array(z.object({ sizeBytes: z.int(), min: z.number(), median: z.number(), max: z.number() }))
    .describe('Bus bandwidth in GB/s'),
});

export const groupResultSchema = z.object({
  attempt: z.string(),
  hostlist: z.string(),
  nodeCount: z.int(),
  group: z
    .object({ number: z.int(), count: z.int() })
    .optional()
    .describe('Set where the nodes had too many GPUs for one collective, and ran in several groups'),
  label: z.string().nullable(),
  busbwGBps: z.number().nullable().describe('Of the all-reduce'),
  limits: z.array(limitSchema),
  symptom,
});

export const groupFigureSchema = z.object({
  check: z.string(),
  title: z.string(),
  unit: z.string(),
  nodeCount: z.int().describe('In each group'),
  groups: z.int(),
  reached: z.object({ worst: z.number(), median: z.number(), best: z.number() }).nullable(),
  lowerIsBetter: z.boolean(),
  limits: z.array(limitSchema).describe('For the worst group'),
});

export const softwareSchema = z.object({ check: z.string(), text: z.string(), hostlist: z.string() });

export const isPast = (value: number, limit: { value: number }, lowerIsBetter: boolean): boolean =>
  lowerIsBetter ? value > limit.value : value < limit.value;

export const inventorySchema = z.object({
  node: z.string(),
  profile: z.string(),
  leaf: z.string().nullable(),
  cpu: z.string().nullable(),
  memoryGiB: z.number().nullable(),
  versions: z.record(z.string(), z.string()),
  unread: z.array(z.string()).optional().describe('What its agent could not read as an ordinary user'),
  parts: z.array(
    z.object({
      kind: z.enum(['system', 'gpu', 'adapter']),
      name: z.string(),
      slot: z.string().describe('Its PCI address, where it has one'),
      model: z.string().nullable(),
      serial: z.string().nullable().describe("An adapter's is its GUID"),
      uuid: z.string().optional().describe("A GPU's. Two GPUs on one board may share a serial"),
    }),
  ),
});

export type MeasureInfo = z.infer<typeof measureInfoSchema>;
export type MeasureLimit = z.infer<typeof limitSchema>;
export type PairMap = z.infer<typeof pairMapSchema>;
export type Sweep = z.infer<typeof sweepSchema>;
export type GroupResult = z.infer<typeof groupResultSchema>;
export type GroupFigure = z.infer<typeof groupFigureSchema>;
export type Inventory = z.infer<typeof inventorySchema>;
export type InventoryPart = Inventory['parts'][number];

export interface Retransmits {
  protocol: 'tcp' | 'rdma';
  link: string;
  perSecond: number;
}

export interface NodeFigures {
  profile: string;
  /** By measure id, and then by rail or part; '' is the node as a whole. */
  values: Record<string, Record<string, number>>;
  retransmits: Retransmits[];
}

export interface RunDigest {
  /** The version of gpugate that judged the run. */
  version: string;
  profiles: { profile: Profile; hostlist: string }[];
  measures: MeasureInfo[];
  pairMaps: PairMap[];
  sweeps: Sweep[];
  /** The attempts of each profile's surviving nodes together. */
  allNodes: GroupResult[];
  /** Released versions stored none of these four. */
  software?: z.infer<typeof softwareSchema>[];
  groupFigures?: GroupFigure[];
  /** The nodes that passed with every other, where the run measured every pair. */
  everyPair?: string;
  /** What would not have passed if no limit were provisional. It is added when a delivery first asks. */
  ifAgreed?: { check: string; reason: string; hostlist: string }[];
  /** Checks that did not apply, with the reason. */
  skipped: { check: string; reason: string; hostlist: string }[];
  /** Checks that the profile or the plan left out. */
  unasked: { checks: string[]; reason: string; hostlist: string }[];
  /** The first command line of each stage that ran the site's own binaries. */
  commands: { attempt: string; command: string }[];
}

export interface NodeDigest {
  inventory: Inventory;
  figures: NodeFigures;
}

export interface Digest {
  run: RunDigest;
  nodes: NodeDigest[];
}
