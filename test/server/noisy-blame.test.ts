import { describe, expect, test } from 'vitest';
import { levelOf, scoreOf } from '../../server/engine/locate/level.ts';
import { sigmaIn, surpriseAt } from '../../server/engine/locate/noise.ts';
import { range } from '../../shared/collections.ts';
import { normal, uniform } from '../../sim/noise.ts';
import { nodeName } from '../../sim/scenario.ts';
import { FAMILIES, fleetOf, mark } from '../bench/locate-families.ts';
import { gpugate } from '../bench/locate-methods.ts';
import { simulate } from '../support/in-process.ts';

const RAILS_ONLY = { options: { only: ['rail'] } };
const failedIn = ({ nodes }) => nodes.filter(({ status }) => status === 'fail').map(({ name }) => name);
const readingsAt = (margins) =>
  margins.map((margin) => ({ nodes: ['a'], symptom: margin < 1 ? 'slow' : null, score: scoreOf(margin) }));
/** The floor of 42.5 GB/s, as a share of a healthy port's 46. */
const AT_FLOOR = 42.5 / 46;

describe('the estimates', () => {
  test.each([0.01, 0.05])('find a scatter of %d among dips and faults', (noise) => {
    const margins = range(2000).map((index) => (1 + noise * normal(7, index)) * (uniform(8, index) < 0.15 ? 0.5 : 1.1));
    expect(sigmaIn([readingsAt(margins)]) / noise).toBeCloseTo(1, 1);
  });

  test('leave dips out of a level, and one lucky reading too', () => {
    expect(levelOf(readingsAt([1.1, 0.7, 1.1, 1.1, 0.5]), 0.01)).toMatchObject({
      mid: expect.closeTo(Math.log(1.1)),
      clear: true,
    });
    expect(levelOf(readingsAt([0.9, 0.9, 1.1, 0.9]), 0.01)).toMatchObject({
      mid: expect.closeTo(Math.log(0.9)),
      clear: false,
    });
  });

  test('take a dip for chance as far as the fleet has dips as deep', () => {
    const noise = { sigma: 0.01, depths: Float64Array.from(range(1000), (index) => (index < 950 ? 0 : 0.3)) };
    const chanceOf = (depth) => surpriseAt(Array(4).fill(depth), 12, noise).chance;
    // Four of twelve at a rate of 5% happen 2.2 times in 1,000, and the bound is a little higher.
    expect(chanceOf(0.3)).toBeGreaterThan(0.0022);
    expect(chanceOf(0.3)).toBeLessThan(0.003);
    expect(chanceOf(0.6)).toBeLessThan(1e-8);
  });
});

test.each([
  {
    nodesPerLeaf: 4,
    seed: 70999,
    noise: 0.02,
    dipRate: 0.01,
    faults: [{ kind: 'slow-leaf', leaf: 0, rail: 2, factor: 0.9 }],
  },
  { nodesPerLeaf: 8, seed: 735004, noise: 0.04, dipRate: 0.05, faults: [] },
  {
    nodesPerLeaf: 4,
    seed: 1,
    noise: 0.02,
    dipRate: 0.01,
    topology: false,
    faults: [{ kind: 'oversubscribed', ratio: 4 }],
  },
])('[long] no node is failed, and only those behind a fault are held up: %j', async (scenario) => {
  const run = await simulate({ nodes: 16, ...scenario });
  const isSlowLeaf = scenario.faults[0]?.kind === 'slow-leaf';
  expect([failedIn(run), Object.keys(run.notPassed)]).toEqual([[], isSlowLeaf ? [1, 2, 3, 4].map(nodeName) : []]);
  expect(run.pairRounds).toBeLessThanOrEqual(12);
});

test('with no topology, nodes that read well by luck amid those behind a slow uplink are held with them', () => {
  const scenario = fleetOf('an uplink at 0.85-0.95', 1_100_034, 128, false);
  expect(mark(scenario, gpugate(scenario))).toMatchObject({ behind: 16, acceptedBehind: 0, failed: 0 });
});

describe('a part that sits at the floor is marginal, with its range', () => {
  const RANGE = /reaches 4[12][.\d]* to 4[23][.\d]* GB\/s .* may be below the profile's floor of 42.5/;
  const atFloor = (fault) =>
    simulate(
      { nodes: 9, nodesPerLeaf: 3, noise: 0.02, faults: [{ ...fault, rail: 2, factor: 0.997 * AT_FLOOR }] },
      RAILS_ONLY,
    );

  test('a port', async () => {
    const run = await atFloor({ kind: 'slow-nic', node: 5 });
    expect(run.nodes.flatMap(({ name, findings }) => findings.map((finding) => ({ name, ...finding })))).toMatchObject([
      { name: 'gpu0005', code: 'test.marginal', severity: 'error', rail: 2, message: expect.stringMatching(RANGE) },
    ]);
  });

  test.each(['slow-leaf', 'slow-uplink'])('[long] a %s', async (kind) => {
    const run = await atFloor({ kind, leaf: 1 });
    expect([failedIn(run), run.fabric]).toMatchObject([
      [],
      [{ code: 'fabric.marginal', severity: 'error', leaf: 'leaf1', rail: 2, message: expect.stringMatching(RANGE) }],
    ]);
  });
});

describe('a hint that a port is unsteady earns it more readings', () => {
  const readingsOf = async (options) => {
    const { attempts } = await simulate({ nodes: 4, nodesPerLeaf: 4 }, { ...RAILS_ONLY, ...options });
    return attempts.filter(({ task }) => task.rail === 0 && task.members.some(({ node }) => node === 'gpu0002')).length;
  };

  test('errors on its counters', async () => {
    const editMachine = (machine) => {
      machine.count(0, 'symbol_error', machine.name === 'gpu0002' ? 3 : 0);
      return machine;
    };
    expect([await readingsOf({}), await readingsOf({ editMachine })]).toEqual([5, 8]);
  });

  test('a few operations that take far longer than the rest', async () => {
    const wrapHost = (host) => ({
      ...host,
      startWorker(env) {
        const worker = host.startWorker(env);
        const request = (message, call) =>
          worker.request(message, { ...call, onRow: (row) => call.onRow({ ...row, p99Us: 3 * row.p50Us }) });
        return { ...worker, request };
      },
    });
    expect(await readingsOf({ wrapHost })).toBe(12);
  });
});

test.each(Object.keys(FAMILIES).filter((name) => !name.startsWith('burn-in')))(
  '[long] %s: no healthy node is failed, and none behind a slow switch is accepted',
  (family) => {
    const marks = range(20).map((seed) => {
      const scenario = fleetOf(family, seed, 16, seed % 2 === 0);
      return mark(scenario, gpugate(scenario));
    });
    expect(marks.filter(({ failed, acceptedBehind }) => failed + acceptedBehind > 0)).toEqual([]);
  },
);
