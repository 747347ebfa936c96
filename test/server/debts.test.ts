import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { range, unique } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { DEMO_SCENARIO, nodeName, scenarioSchema } from '../../sim/scenario.ts';
import { fleetOf, restOf, silent } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

// Few collectives and sizes, for speed.
const nccl = {
  sweep: { from: '512MiB' },
  node: { collectives: ['all_reduce'] },
  allNodes: { collectives: ['all_reduce'] },
};
const profile = { name: 'site', extends: 'h800-sxm', nccl };
const UPLINK = { kind: 'slow-uplink', leaf: 1, rail: 2, factor: 0.5 };
const PATH = { kind: 'bad-path', node: 2, other: 8, rail: 5, factor: 0.5 };
const ALL = range(9).map((index) => index + 1);

/** Nine nodes on three leaves, whose server keeps its data when it is started again with other faults. */
async function site(faults, more = {}) {
  const dataDir = scratchDir();
  let fleet;
  let starts = 0;
  async function restart(now = faults) {
    await fleet?.close();
    const scenario = {
      nodes: 9,
      nodesPerLeaf: 3,
      noise: 0.01,
      dipRate: 0.01,
      ...more,
      seed: (more.seed ?? 0) + starts++,
      faults: now,
    };
    fleet = await startSimFleet(scenarioSchema.parse(scenario), { dataDir, log: silent, runThreads: false });
  }
  await restart();
  const close = () => fleet.close();
  onTestFinished(close);
  return {
    restart,
    close,
    rest: () => restOf(fleet),
    run: (numbers, request = {}) =>
      restOf(fleet).run({ nodes: compressHostlist(numbers.map(nodeName)), profile, ...request }),
    refused: () => ALL.filter((number) => !fleet.server.fleet.verdictOf(nodeName(number)).accepted),
    fabric: async () => (await restOf(fleet).get('/metrics')).match(/(?<=^gpugate_fabric\w*\{.*code=")[\w.]+/gm) ?? [],
  };
}

test.each([true, false])(
  '[long] a slow uplink outlasts a run that never crosses it, with topology %s',
  async (topology) => {
    const { run, refused, fabric, restart, rest } = await site([UPLINK], { topology });
    const code = topology ? 'fabric.uplink' : 'fabric.path';
    await run(ALL);
    expect((await run([4, 5, 6])).reasons).toEqual(['3 nodes inconclusive: gpu[0004-0006]']);
    const again = await run([4], { retest: true, plan: 'quick' });
    if (topology) expect(again.fabric).toMatchObject([{ code, leaf: 'leaf1' }]);
    await restart();
    expect([refused(), await fabric()]).toEqual([[4, 5, 6], [code]]);

    await restart([]);
    const retest = await run([4, 5, 6], { retest: true, plan: 'quick' });
    expect([retest.reasons, refused(), await fabric()]).toEqual([[], [], []]);
    const { attempts } = await rest().get(`/v1/runs/${retest.id}/attempts?limit=1000`);
    expect(unique(attempts.map(({ stage }) => stage))).not.toContain('gpu');
  },
);

test("[long] a quick run after the demo's own blames the same uplink, and no other", async () => {
  const { run } = await fleetOf(DEMO_SCENARIO);
  for (const plan of ['standard', 'quick']) {
    const { fabric } = await run({ nodes: 'gpu[0001-0016]', profile: 'h800-sxm', plan });
    expect(fabric.filter(({ severity }) => severity !== 'warn')).toMatchObject([
      { code: 'fabric.uplink', leaf: 'leaf3' },
    ]);
  }
});

test('[long] a bad path is tested again by any run that has both its ends, and a retest borrows the other', async () => {
  const { run, refused, restart } = await site([PATH]);
  await run(ALL, { pairs: 'all' });
  expect((await run(ALL)).fabric).toMatchObject([
    { code: 'fabric.path', nodes: expect.arrayContaining(['gpu0002', 'gpu0008']) },
  ]);
  await run([1, 2, 3]);
  expect(refused()).toEqual([2, 8]);

  await restart([]);
  await run([2], { retest: true, plan: 'quick' });
  expect(refused()).toEqual([8]);
});

test("[long] a waiver of the fabric's finding, and of what it kept untested, lets a node go", async () => {
  const { run, refused, rest } = await site([UPLINK]);
  await run(ALL);
  const waiver = {
    nodes: 'gpu0004',
    codes: ['fabric.uplink', 'nccl.all-nodes'],
    reason: 'known',
    author: 'ops',
    expiresAt: new Date(Date.now() + 3_600_000).toISOString(),
  };
  expect((await rest().call('POST', '/v1/waivers', waiver)).status).toBe(201);
  expect(refused()).toEqual([5, 6]);
});

test('[long] while a fault is there, no node that was refused for it is accepted', { timeout: 0 }, async () => {
  const node = fc.integer({ min: 1, max: 9 });
  const place = { rail: fc.nat(1), factor: fc.constantFrom(0.5, 0.8) };
  const fault = fc.oneof(
    fc.record({ kind: fc.constantFrom('slow-uplink', 'slow-uplink', 'slow-leaf'), leaf: fc.nat(2), ...place }),
    fc
      .record({ kind: fc.constant('bad-path'), node, other: node, ...place })
      .filter((each) => each.node !== each.other),
    fc.record({ kind: fc.constant('slow-nic'), node, ...place }),
    fc.record({ kind: fc.constant('intermittent-nic'), node, rate: fc.constant(0.5), ...place }),
  );
  const some = fc.oneof(
    fc.subarray(ALL, { minLength: 1 }),
    fc.nat(2).map((leaf) => ALL.slice(3 * leaf, 3 * leaf + 3)),
  );
  const step = fc.oneof(
    {
      weight: 4,
      arbitrary: fc.record({ run: some, plan: fc.constantFrom('quick', 'standard'), retest: fc.boolean() }),
    },
    fc.record({ mend: fc.nat(2), declaredOn: fc.option(node) }),
    fc.record({ restart: fc.constant(true) }),
  );
  const isBehind = (number, { node: own, other, leaf }) =>
    [own, other].includes(number) || Math.floor((number - 1) / 3) === leaf;
  const story = fc.record({
    planted: fc.array(fault, { minLength: 1, maxLength: 3 }),
    steps: fc.array(step, { minLength: 4, maxLength: 7 }),
    topology: fc.boolean(),
    seed: fc.nat(1e6),
  });

  await fc.assert(
    fc.asyncProperty(story, async ({ planted, steps, topology, seed }) => {
      let faults = JSON.parse(JSON.stringify(planted));
      const { run, refused, restart, rest, close } = await site(faults, { topology, seed });
      const first = await run(ALL, { pairs: 'all' });
      // Where faults overlap, one may hide another, which was then never the reason.
      const isAlone = (each) => faults.every((other) => other === each || other.rail !== each.rail);
      const isTold = (number, { rail }) =>
        [
          ...first.nodes[number - 1].findings,
          ...first.fabric.filter(({ nodes }) => nodes?.includes(nodeName(number))),
        ].some((finding) => finding.rail === rail && finding.severity !== 'warn');
      const held = faults.flatMap((each) =>
        ALL.filter((number) => isBehind(number, each) && isAlone(each) && isTold(number, each)).map((number) => ({
          number,
          each,
        })),
      );
      for (const { run: numbers, mend, declaredOn, ...request } of steps) {
        if (numbers) await run(numbers, request);
        else {
          faults = faults.filter((_, index) => index !== mend);
          await restart(faults);
          const repair = { note: 'reseated' };
          if (declaredOn)
            await rest().ended(
              (await rest().call('POST', `/v1/nodes/${nodeName(declaredOn)}/repaired`, repair)).body.run.id,
            );
        }
        expect(refused()).toEqual(
          expect.arrayContaining(held.filter(({ each }) => faults.includes(each)).map(({ number }) => number)),
        );
      }
      // Nothing is held for ever, either.
      for (const _ of range(2)) {
        // The simulator would otherwise dip in the same pairs again.
        await restart([]);
        if (refused().length > 0) await run(refused(), { retest: true, plan: 'quick' });
      }
      expect(refused()).toEqual([]);
      await close();
    }),
    {
      seed: Number(process.env.GPUGATE_SEED ?? 1),
      numRuns: Number(process.env.GPUGATE_FLEETS ?? 4),
      endOnFailure: true,
    },
  );
});
