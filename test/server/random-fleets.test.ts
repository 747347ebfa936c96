import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MACHINE_NAMES, MACHINES } from '../../sim/models.ts';
import { nodeName } from '../../sim/scenario.ts';
import { simulate } from '../support/in-process.ts';

test('[long] with 2 to 70 nodes and mixed faults, every run ends, and no node with a lasting fault is accepted', async () => {
  const scenarios = fc
    .record({
      nodes: fc.integer({ min: 2, max: 70 }),
      nodesPerLeaf: fc.integer({ min: 1, max: 20 }),
      seed: fc.nat(),
      machine: fc.constantFrom(...MACHINE_NAMES),
    })
    .chain((base) => {
      const [node, rail, factor] = [fc.integer({ min: 1, max: base.nodes }), fc.nat(1), fc.constantFrom(0.3, 0.8)];
      const leaf = fc.nat(Math.ceil(base.nodes / base.nodesPerLeaf) - 1);
      const kinds = (...names) => fc.constantFrom(...names);
      const fault = fc.oneof(
        fc.record({ kind: kinds('slow-nic', 'slow-adapter', 'slow-gpudirect'), node, rail, factor }),
        fc.record({ kind: kinds('slow-gpu'), node, rail, factor }),
        fc.record({ kind: kinds('hang', 'wrong-data', 'no-verbs', 'lost-agent'), node }),
        fc.record({ kind: kinds('port-down', 'bad-memory', 'bad-cable', 'hot-gpu'), node, rail }),
        fc.record({ kind: kinds('slow-uplink', 'slow-leaf'), leaf, rail, factor }),
        fc.record({ kind: kinds('at-scale'), node, minNodes: fc.constant(2), symptom: kinds('hang', 'error') }),
        fc.record({ kind: kinds('intermittent-nic'), node, rail, factor, rate: fc.constant(0.5) }),
        fc.record({ kind: kinds('oversubscribed'), ratio: fc.constantFrom(2, 4) }),
      );
      return fc
        .array(fault, { minLength: 1, maxLength: 6 })
        .map((faults) => ({ ...base, noise: 0.01, dipRate: 0.01, faults }));
    });
  await fc.assert(
    fc.asyncProperty(scenarios, fc.boolean(), async (scenario, knowsTopology) => {
      const lasting = scenario.faults
        .filter(({ kind, node }) => node && kind !== 'intermittent-nic')
        .map(({ node }) => nodeName(node));
      const { nodes, pairRounds } = await simulate(JSON.parse(JSON.stringify(scenario)), { knowsTopology });
      expect(nodes.filter(({ name, accepted }) => accepted && lasting.includes(name))).toEqual([]);
      const { gpus, rails } = MACHINES[scenario.machine];
      expect(pairRounds).toBeLessThan(64 * Math.max(gpus / rails, rails / gpus));
    }),
    {
      seed: Number(process.env.GPUGATE_SEED ?? 1),
      numRuns: Number(process.env.GPUGATE_FLEETS ?? 8),
      endOnFailure: true,
    },
  );
}, 1_800_000);
