import { z } from 'zod';
import { range } from '../shared/collections.ts';

export const RAILS = 8;

const node = z.int().min(1);
const rail = z
  .int()
  .min(0)
  .max(RAILS - 1);
const factor = z.number().positive().max(1);
const onNode = <Kind extends string>(kind: Kind) => z.strictObject({ kind: z.literal(kind), node });

const onLeaf = <Kind extends string>(kind: Kind) =>
  z.strictObject({ kind: z.literal(kind), leaf: z.int().min(0), rail });

const faultSchema = z.discriminatedUnion('kind', [
  onNode('slow-nic').extend({ rail, factor }),
  onNode('slow-adapter').extend({ rail, factor }),
  onNode('slow-gpudirect').extend({ rail, factor }),
  onNode('intermittent-nic').extend({ rail, factor, rate: factor }),
  onNode('bad-path').extend({ other: node, rail, factor }),
  onNode('swapped-cables').extend({ rail: rail.max(RAILS - 2) }),
  onNode('bad-cable').extend({ rail }),
  onNode('discarding-nic').extend({ rail }),
  onLeaf('slow-uplink').extend({ factor }),
  onLeaf('slow-leaf').extend({ factor }),
  onLeaf('no-pfc'),
  z.strictObject({ kind: z.literal('isolated-rail'), rail }),
  z.strictObject({ kind: z.literal('oversubscribed'), ratio: z.number().min(1).max(64) }),
  z.strictObject({ kind: z.literal('slow-fleet'), factor }),
  onNode('at-scale').extend({ minNodes: z.int().min(2), symptom: z.enum(['hang', 'slow', 'error']).default('hang') }),
  onNode('lost-agent'),
  onNode('slow-gpu').extend({ rail, factor }),
  onNode('slow-pcie').extend({ rail }),
  onNode('hot-gpu').extend({ rail }),
  onNode('decaying-gpu').extend({ rail }),
  onNode('corrupting-gpu').extend({ rail, afterRounds: z.int().min(0).default(0) }),
  onNode('bad-memory').extend({ rail }),
  onNode('hang'),
  onNode('wrong-data'),
  onNode('slow-tcp').extend({ factor }),
  onNode('slow-nvlink').extend({ factor }),
  onNode('missing-gpu').extend({ rail }),
  onNode('missing-port').extend({ rail }),
  onNode('port-down').extend({ rail }),
  onNode('dropping-port').extend({ rail, minNodes: z.int().min(2).default(2) }),
  onNode('xid').extend({ code: z.int().min(1) }),
  onNode('no-verbs'),
  onNode('no-gpudirect'),
  onNode('no-nccl'),
]);

export const scenarioSchema = z
  .strictObject({
    nodes: z.int().min(1).max(4096),
    nodesPerLeaf: z.int().min(1).default(16),
    fabric: z.enum(['infiniband', 'roce']).optional(),
    lldp: z.boolean().optional(),
    seed: z.int().default(0),
    noise: z.number().min(0).max(0.5).default(0),
    dipRate: z.number().min(0).max(1).default(0),
    faults: z.array(faultSchema).default([]),
  })
  .superRefine(({ nodes, nodesPerLeaf, faults }, context) => {
    const leaves = Math.ceil(nodes / nodesPerLeaf);
    for (const [index, fault] of faults.entries()) {
      const refuse = (key: string, message: string) =>
        context.addIssue({ code: 'custom', path: ['faults', index, key], message });
      if ('node' in fault && fault.node > nodes) refuse('node', `nodes count from 1 to ${nodes}`);
      if ('other' in fault && (fault.other > nodes || fault.other === fault.node))
        refuse('other', `give another node, from 1 to ${nodes}`);
      if ('leaf' in fault && fault.leaf >= leaves) refuse('leaf', `leaves count from 0 to ${leaves - 1}`);
    }
  });

export type Scenario = z.output<typeof scenarioSchema>;
export type Fault = Scenario['faults'][number];

export const DEMO_SCENARIO: Scenario = {
  nodes: 16,
  nodesPerLeaf: 4,
  seed: 7,
  noise: 0.01,
  dipRate: 0.01,
  faults: [
    { kind: 'slow-nic', node: 3, rail: 5, factor: 0.5 },
    { kind: 'missing-gpu', node: 6, rail: 2 },
    { kind: 'hang', node: 9 },
    { kind: 'wrong-data', node: 12 },
    { kind: 'slow-uplink', leaf: 3, rail: 1, factor: 0.6 },
  ],
};

export const nodeName = (number: number): string => `gpu${String(number).padStart(4, '0')}`;

export const nodeNumbers = ({ nodes }: Scenario): number[] => range(nodes).map((index) => index + 1);

export const leafIndex = ({ nodesPerLeaf }: Scenario, number: number): number =>
  Math.floor((number - 1) / nodesPerLeaf);

/** All that the server is told of a scenario. */
export function topologyOf(scenario: Scenario): Record<string, string[]> {
  return Object.fromEntries(
    nodeNumbers(scenario).map((n) => [nodeName(n), range(RAILS).map(() => `leaf${leafIndex(scenario, n)}`)]),
  );
}

export function describeFault(fault: Fault): string {
  const place = 'node' in fault ? nodeName(fault.node) : 'leaf' in fault ? `leaf${fault.leaf}` : 'the fabric';
  return `${fault.kind} on ${place}${'rail' in fault ? ` rail ${fault.rail}` : ''}`;
}
