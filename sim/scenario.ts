import { z } from 'zod';
import { range } from '../shared/collections.ts';
import type { MachineModel } from './models.ts';
import { MACHINE_NAMES, MACHINES } from './models.ts';

const node = z.int().min(1);
const rail = z.int().min(0);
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
  onNode('swapped-cables').extend({ rail }),
  onNode('bad-cable').extend({ rail }),
  onNode('discarding-nic').extend({ rail }),
  onLeaf('slow-uplink').extend({ factor }),
  onLeaf('slow-leaf').extend({ factor }),
  onLeaf('no-pfc'),
  z.strictObject({ kind: z.literal('isolated-rail'), rail }),
  z.strictObject({ kind: z.literal('oversubscribed'), ratio: z.number().min(1).max(64) }),
  z.strictObject({ kind: z.literal('slow-fleet'), factor }),
  onNode('at-scale').extend({
    minNodes: z.int().min(2),
    symptom: z.enum(['hang', 'slow', 'error']).default('hang'),
    factor: factor.optional(),
  }),
  onNode('lost-agent'),
  onNode('slow-gpu').extend({ rail, factor }),
  onNode('slow-pcie').extend({ rail }),
  onNode('hot-gpu').extend({ rail }),
  onNode('decaying-gpu').extend({ rail }),
  onNode('corrupting-gpu').extend({ rail, afterRounds: z.int().min(0).default(0) }),
  onNode('steady-wrong-gpu').extend({ rail }),
  onNode('crashing-gpu').extend({ rail, rounds: z.array(z.int().min(1)).min(1) }),
  onNode('flapping-port').extend({ rail, rounds: z.array(z.int().min(1)).min(1) }),
  onNode('slow-rank').extend({ rail, factor }),
  onNode('drifting-rank').extend({ rail }),
  onNode('no-pytorch'),
  z.strictObject({
    kind: z.literal('nccl-setting'),
    name: z.string(),
    value: z.coerce.string(),
    factor: z.number().positive().max(10),
  }),
  onNode('slow-host-memory').extend({ factor }),
  onNode('slow-storage').extend({ factor }),
  onNode('corrupting-storage'),
  z.strictObject({ kind: z.literal('slow-file-system'), factor }),
  onNode('bad-memory').extend({ rail }),
  onNode('hang'),
  onNode('wrong-data'),
  onNode('slow-tcp').extend({ factor }),
  onNode('slow-nvlink').extend({ factor }),
  onNode('missing-gpu').extend({ rail }),
  onNode('missing-port').extend({ rail }),
  onNode('port-down').extend({ rail }),
  onNode('dropping-port').extend({ rail, minNodes: z.int().min(2).default(2) }),
  onNode('dead-bond-member').extend({ rail }),
  onNode('idle-bond-member').extend({ rail }),
  onNode('slow-gpu-path').extend({ rail, factor }),
  onNode('slow-tray').extend({ factor }),
  onNode('no-imex'),
  onNode('no-nvls'),
  onNode('xid').extend({ code: z.int().min(1) }),
  onNode('no-verbs'),
  onNode('no-gpudirect'),
  onNode('no-nccl'),
]);

/** In these, `rail` counts the GPUs. */
const ON_A_GPU = [
  'slow-gpu',
  'slow-pcie',
  'hot-gpu',
  'decaying-gpu',
  'corrupting-gpu',
  'steady-wrong-gpu',
  'crashing-gpu',
  'slow-rank',
  'drifting-rank',
  'bad-memory',
  'missing-gpu',
  'slow-gpu-path',
];

const ON_STORAGE = ['slow-storage', 'corrupting-storage', 'slow-file-system'];

export const scenarioSchema = z
  .strictObject({
    nodes: z.int().min(1).max(16_384),
    machine: z.enum(MACHINE_NAMES).optional(),
    nodesPerLeaf: z.int().min(1).default(16),
    topology: z.boolean().optional(),
    fabric: z.enum(['infiniband', 'roce']).optional(),
    lldp: z.boolean().optional(),
    storage: z.boolean().optional(),
    seed: z.int().default(0),
    noise: z.number().min(0).max(0.5).default(0),
    dipRate: z.number().min(0).max(1).default(0),
    dipDepth: z.tuple([factor, factor]).optional(),
    faults: z.array(faultSchema).default([]),
  })
  .superRefine(({ nodes, machine = 'h800', nodesPerLeaf, faults }, context) => {
    const { gpus, rails, bondMembers, switches }: MachineModel = MACHINES[machine];
    const leaves = Math.ceil(nodes / nodesPerLeaf);
    for (const [index, fault] of faults.entries()) {
      const refuse = (key: string, message: string) =>
        context.addIssue({ code: 'custom', path: ['faults', index, key], message });
      if ('node' in fault && fault.node > nodes) refuse('node', `nodes count from 1 to ${nodes}`);
      if ('other' in fault && (fault.other > nodes || fault.other === fault.node))
        refuse('other', `give another node, from 1 to ${nodes}`);
      const count = ON_A_GPU.includes(fault.kind) ? gpus : rails - Number(fault.kind === 'swapped-cables');
      if ('rail' in fault && fault.rail >= count) refuse('rail', `on ${machine}, give one from 0 to ${count - 1}`);
      if (fault.kind.endsWith('bond-member') && !bondMembers) refuse('kind', `${machine} has no bonds`);
      if (['slow-tray', 'no-imex'].includes(fault.kind) && switches !== 'rack')
        refuse('kind', `${machine} is in no NVLink rack`);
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

export const modelOf = ({ machine = 'h800' }: Scenario): MachineModel => MACHINES[machine];

export const nodeName = (number: number): string => `gpu${String(number).padStart(4, '0')}`;

export const nodeNumbers = ({ nodes }: Scenario): number[] => range(nodes).map((index) => index + 1);

export const leafIndex = ({ nodesPerLeaf }: Scenario, number: number): number =>
  Math.floor((number - 1) / nodesPerLeaf);

/** The part of each agent's config that names the simulated file system. */
export const storageOf = ({ storage, faults }: Scenario): Record<string, string> =>
  (storage ?? faults.some(({ kind }) => ON_STORAGE.includes(kind))) ? { scratch: '/scratch' } : {};

/** All that the server is told of a scenario. */
export function topologyOf(scenario: Scenario): Record<string, string[]> {
  if (scenario.topology === false) return {};
  return Object.fromEntries(
    nodeNumbers(scenario).map((n) => [
      nodeName(n),
      range(modelOf(scenario).rails).map(() => `leaf${leafIndex(scenario, n)}`),
    ]),
  );
}

export function describeFault(fault: Fault): string {
  const place = 'node' in fault ? nodeName(fault.node) : 'leaf' in fault ? `leaf${fault.leaf}` : 'the fabric';
  return `${fault.kind} on ${place}${'rail' in fault ? ` rail ${fault.rail}` : ''}`;
}
