import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serverConfigSchema } from '../../server/config.ts';
import { openStore } from '../../server/store/store.ts';
import { changeSchema } from '../../shared/changes.ts';
import { DAY_MS, EVENTUALLY, manualClock } from '../support/clock.ts';
import { fleetOf, restOf } from '../support/fleet.ts';
import { liveFleetOf } from '../support/live.ts';

/** Each call gives the changes since the last, in brief. */
function followerOf(get) {
  let after = 0;
  return async (ask = get) => {
    const changes = (await ask(`/v1/changes?after=${after}`)).changes.map((change) => changeSchema.parse(change));
    after = changes.at(-1)?.id ?? after;
    return changes.flatMap(({ node, from, to, gate, findings, fabric, finding }) => {
      if (fabric) return `${fabric} ${finding.code} ${finding.rail}`;
      return to ? [node, from, to, gate, ...findings.map(({ code }) => code)].join(' ') : [];
    });
  };
}

const QUICK = { name: 'quick', extends: 'h800-sxm', plan: 'quick', validForDays: 2 };

test('runs, live faults, waivers and time each append a change, and a restart appends none', async () => {
  const fleet = await liveFleetOf({ nodes: 2 });
  const { get, call, clock } = fleet;
  const news = followerOf(get);
  expect(await news()).toEqual([]);

  await fleet.run({ nodes: fleet.all, plan: 'quick', profile: QUICK });
  expect(await news()).toEqual(['gpu0001 untested pass allow', 'gpu0002 untested pass allow']);
  await fleet.run({ nodes: fleet.all, plan: 'quick' });
  expect(await news()).toEqual([]);

  fleet.machine(2).xid(79);
  await fleet.becomes(2, { status: 'fail' });
  const expiresAt = new Date(clock.nowMs() + DAY_MS).toISOString();
  await call('POST', '/v1/waivers', { nodes: 'gpu0002', codes: ['kernel'], author: 'a', reason: 'r', expiresAt });
  expect(await news()).toEqual(['gpu0002 pass fail deny kernel.xid', 'gpu0002 fail pass allow kernel.xid']);

  clock.advance(2 * DAY_MS);
  expect(await news()).toEqual(['gpu0001 pass expired allow', 'gpu0002 pass fail deny kernel.xid']);

  expect(await news(restOf(await fleet.restartServer()).get)).toEqual([]);
  const observing = await fleet.restartServer({ config: serverConfigSchema.parse({ gate: { mode: 'observe' } }) });
  expect(await news(restOf(observing).get)).toEqual(['gpu0002 fail fail allow kernel.xid']);
});

test('[long] a fault of the fabric is found once, however many runs see it, and cleared', async () => {
  const slow = { kind: 'slow-leaf', leaf: 0, rail: 2, factor: 0.5 };
  const { get, run } = await fleetOf({ nodes: 3, faults: [slow] });
  const news = followerOf(get);
  const request = { nodes: 'gpu[0001-0003]', plan: 'quick', profile: QUICK };
  await run(request);
  expect((await news()).slice(2)).toEqual(['gpu0003 untested inconclusive allow', 'found fabric.rail 2']);
  await run(request);
  expect(await news()).toEqual([]);
  await run({
    ...request,
    profile: { ...QUICK, nccl: { rails: { minShare: 0.4 } }, rdma: { ports: 2, names: ['mlx5_0', 'mlx5_3'] } },
  });
  expect((await news()).slice(2)).toEqual(['gpu0003 inconclusive pass allow', 'cleared fabric.rail 2']);
});

test('a change that cannot be written is kept, and written later', async () => {
  const clock = manualClock();
  const { get, run, dataDir } = await fleetOf({ nodes: 1 }, { clock });
  const db = new Database(join(dataDir, 'gpugate.db'));
  onTestFinished(() => void db.close());
  db.exec("CREATE TRIGGER full BEFORE INSERT ON changes BEGIN SELECT raise(ABORT, 'the disk is full'); END");
  const news = followerOf(get);
  await run({ nodes: 'gpu0001', plan: 'quick' });
  expect(await news()).toEqual([]);

  db.exec('DROP TRIGGER full');
  clock.advance(10_000);
  await vi.waitFor(async () => expect(await news()).toEqual(['gpu0001 untested inconclusive allow']), EVENTUALLY);
});

test("trimming keeps each subject's last change, and no id is used again", () => {
  const { changes } = openStore(':memory:', true);
  const add = (subject, day) => changes.add([{ subject, change: { at: `2026-01-0${day}T00:00:00.000Z` } }]);
  for (const [day, subject] of ['a', 'b', 'a', 'c', 'c'].entries()) add(subject, day + 1);
  changes.trimSome('2026-01-04T00:00:00.000Z');
  add('a', 6);
  expect(changes.after(0, 10).map(({ id }) => id)).toEqual([2, 3, 4, 5, 6]);
  expect(changes.latest().map(({ id }) => id)).toEqual([2, 5, 6]);
});

test('a switch that is down is a fault of the fabric, in the log and in the metrics', async () => {
  const { get, run } = await fleetOf({
    nodes: 3,
    faults: [1, 2, 3].map((node) => ({ kind: 'port-down', node, rail: 1 })),
  });
  await run({ nodes: 'gpu[0001-0003]', plan: 'quick' });
  expect((await followerOf(get)()).at(-1)).toBe('found fabric.down 1');
  expect(await get('/metrics')).toMatch(/^gpugate_fabric_findings\{code="fabric.down".*\} 1$/m);
});
