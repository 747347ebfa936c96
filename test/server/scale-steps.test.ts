import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { scoreOf } from '../../server/engine/locate/level.ts';
import { concludeStep, roundsOfGroups } from '../../server/engine/locate/steps.ts';
import { range } from '../../shared/collections.ts';
import { uniform } from '../../sim/noise.ts';
import { nodeName } from '../../sim/scenario.ts';
import { profileOf, simulate } from '../support/in-process.ts';

const namesOf = (count) => range(count).map((index) => nodeName(index + 1));
const leavesOf = (perLeaf) => (node) => (perLeaf ? `leaf${Math.floor((Number(node.slice(3)) - 1) / perLeaf)}` : null);
const shapes = fc
  .record({
    count: fc.integer({ min: 2, max: 48 }),
    size: fc.constantFrom(2, 3, 4, 8, 16),
    perLeaf: fc.constantFrom(0, 4, 6, 16),
  })
  .filter(({ count, size }) => count >= size)
  .map(({ count, size, perLeaf }) => ({ nodes: namesOf(count), size, everyPair: false, leafOf: leavesOf(perLeaf) }));
const SEEDED = { seed: 18, numRuns: 200 };

/** Runs a step to its end. `marginOf` gives a group's figure over its floor. */
function stepWith(shape, marginOf) {
  const readings = [];
  for (let round = 0; round < 400; round++) {
    const conclusion = concludeStep({ ...shape, readings });
    if (conclusion.next.length === 0)
      return { ...conclusion, bad: conclusion.groups.filter(({ state }) => state === 'bad') };
    expect(new Set(conclusion.next.flat()).size).toBe(conclusion.next.flat().length);
    for (const [index, nodes] of conclusion.next.entries()) {
      const margin = marginOf(nodes, round, index);
      readings.push({ id: `${round}`, nodes, symptom: margin < 1 ? 'slow' : null, score: scoreOf(margin) });
    }
  }
  throw new Error('the step did not end');
}

describe('the groups of a step', () => {
  test('are of its size, and have every node at least twice', () => {
    fc.assert(
      fc.property(shapes, (shape) => {
        const groups = roundsOfGroups(shape).flat();
        expect(groups.every((group) => new Set(group).size === shape.size)).toBe(true);
        expect(shape.nodes.every((node) => groups.filter((group) => group.includes(node)).length >= 2)).toBe(true);
      }),
      SEEDED,
    );
  });

  test('lie within leaves, and then across them', () => {
    const leafOf = leavesOf(8);
    const rounds = roundsOfGroups({ nodes: namesOf(32), size: 4, everyPair: false, leafOf });
    expect(rounds.map((round) => round.map((group) => new Set(group.map(leafOf)).size))).toEqual([
      Array(8).fill(1),
      Array(8).fill(4),
    ]);
  });

  test.each([6, 7])('are every pair of %d nodes, where that is asked', (count) => {
    const pairs = roundsOfGroups({ nodes: namesOf(count), size: 2, everyPair: true, leafOf: leavesOf(0) }).flat();
    expect(new Set(pairs.map((pair) => pair.toSorted().join())).size).toBe((count * (count - 1)) / 2);
  });
});

describe('a step', () => {
  test('names a slow node and no other, among dips', () => {
    fc.assert(
      fc.property(shapes, fc.nat(), (shape, seed) => {
        const slow = shape.nodes[seed % shape.nodes.length];
        const { guilty, bad } = stepWith(
          shape,
          (nodes, ...keys) => (nodes.includes(slow) ? 0.7 : 1.1) * (uniform(seed, ...keys) < 0.05 ? 0.7 : 1),
        );
        // Among very few nodes, it may only be held up with them.
        if (shape.nodes.length > 3 || guilty.size > 0) expect([[...guilty.keys()], bad]).toEqual([[slow], []]);
        else expect(bad.some(({ nodes }) => nodes.includes(slow))).toBe(true);
      }),
      SEEDED,
    );
  });

  const leafOf = leavesOf(8);
  const crosses = (nodes) => new Set(nodes.map(leafOf)).size > 1;
  describe.each([2, 4, 16, 32])('of %d nodes', (size) => {
    const shape = { nodes: namesOf(32), size, everyPair: false, leafOf };
    test.each([
      ['a floor that is too high', () => 0.9],
      ['a slow spine', (nodes) => (crosses(nodes) ? 0.6 : 1.1)],
      ['a slow uplink', (nodes) => (crosses(nodes) && nodes.map(leafOf).includes('leaf1') ? 0.6 : 1.1)],
      ['a slow leaf', (nodes) => (nodes.map(leafOf).includes('leaf1') ? 0.6 : 1.1)],
    ])('blames no node for %s, and does not pass', (_, marginOf) => {
      const { guilty, bad } = stepWith(shape, marginOf);
      expect([guilty.size, bad.length > 0]).toEqual([0, true]);
    });

    test('blames no node where all groups sit at the floor', () => {
      expect(stepWith(shape, (_nodes, ...keys) => 0.98 + 0.03 * uniform(size, ...keys)).guilty.size).toBe(0);
    });
  });
});

describe('nccl.scale', () => {
  const withSteps = (...scale) => ({ profile: { extends: 'h800-sxm', nccl: { scale } } });
  const STEPS = withSteps({ nodes: 2, minBusbwGBps: 170 }, { nodes: 4, size: '1GiB', minBusbwGBps: 170 });

  test('fails a node that is slow only in larger groups, and passes the rest', async () => {
    const faults = [{ kind: 'at-scale', node: 3, minNodes: 4, symptom: 'slow', factor: 0.85 }];
    const run = await simulate({ nodes: 7, nodesPerLeaf: 4, faults }, STEPS);
    expect([run.notPassed, run.node(3).findings[0]]).toMatchObject([
      { gpu0003: 'fail nccl.scale' },
      { expected: 170, unit: 'GB/s' },
    ]);
    expect(Object.keys(run.notPassed)).toHaveLength(1);
  });

  test('tells once of a floor that no group reaches, and accepts nobody', async () => {
    const run = await simulate({ nodes: 4 }, withSteps({ nodes: 2, collective: 'all_gather', minBusbwGBps: 330 }));
    expect(run.fabric.filter(({ severity }) => severity === 'fail')).toMatchObject([
      { code: 'nccl.scale', expected: 330 },
    ]);
    expect(Object.values(run.notPassed)).toEqual(Array(4).fill('inconclusive'));
  });

  test('needs as many nodes as a step has, but a smaller run keeps what a larger one showed', async () => {
    expect((await simulate({ nodes: 2 }, STEPS)).node(1).reason).toContain('it needs 4 nodes, and only 2 could run');
    const { records } = await simulate({ nodes: 4 }, STEPS);
    expect((await simulate({ nodes: 2 }, { ...STEPS, records })).notPassed).toEqual({});
  });

  test('refuses two steps that are the same', () => {
    expect(() => profileOf(withSteps({ nodes: 2 }, { nodes: 2, size: '8192MiB' }).profile)).toThrow(
      'two steps have the same',
    );
    expect(() => profileOf(withSteps({ nodes: 2, size: '8 GB' }).profile)).toThrow('write a size');
  });
});
