import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { retentionSchema } from '../../server/config.ts';
import { sweep } from '../../server/store/retention.ts';
import { openReadOnly, openStore } from '../../server/store/store.ts';
import { range } from '../../shared/collections.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { fleetOf, silent } from '../support/fleet.ts';

async function setUp() {
  const clock = manualClock();
  const fleet = await fleetOf({ nodes: 2, faults: [{ kind: 'missing-gpu', node: 1, rail: 0 }] }, { clock });
  const file = join(fleet.dataDir, 'gpugate.db');
  const store = openStore(file, true);
  const db = new Database(file);
  onTestFinished(store.close);
  onTestFinished(() => void db.close());
  const sweepAfter = (days, retention, signal?) => {
    const later = { ...clock, nowMs: () => clock.nowMs() + days * DAY_MS };
    return sweep({ store, clock: later, log: silent, retention: retentionSchema.parse(retention) }, signal);
  };
  async function test(nodes) {
    clock.advance(1);
    return (await fleet.run({ nodes, plan: 'quick' })).id;
  }
  return { ...fleet, clock, store, db, sweepAfter, test };
}

const TINY = { maxGiB: 1e-6 };

test('a full database loses its spare runs, and never those behind a verdict or a delivery', async () => {
  const { test, sweepAfter, db, clock, get, call } = await setUp();
  const failure = await test('gpu0001');
  const [spare, signed, alsoSpare] = [await test('gpu0002'), await test('gpu0002'), await test('gpu0002')];
  const addDelivery = db.prepare(
    "INSERT INTO deliveries (name, created_at, created_by, signed_at, terms_json) VALUES (?, ?, '', ?, '{}')",
  );
  addDelivery.run('signed', '2000', '2001');
  db.prepare("INSERT INTO delivery_runs VALUES ('signed', ?)").run(signed);
  addDelivery.run('open', new Date(clock.nowMs() + 1).toISOString(), null);
  const kept = [failure, signed, await test('gpu0002'), await test('gpu0002')];
  const state = () => Promise.all([get('/v1/nodes'), ...kept.map((id) => get(`/v1/runs/${id}/attempts`))]);
  const before = await state();

  expect(await sweepAfter(0.5, TINY)).toEqual([]);
  expect(await sweepAfter(2, {})).toEqual([]);
  expect(await sweepAfter(2, TINY)).toEqual([spare, alsoSpare]);
  expect(await state()).toEqual(before);
  expect((await call('GET', `/v1/runs/${spare}`)).status).toBe(404);
  expect(db.pragma('foreign_key_check')).toEqual([]);
  expect(db.prepare("SELECT subject FROM audit WHERE action = 'run.remove'").pluck().all()).toEqual([spare, alsoSpare]);
});

test('[long] the file stops growing', async () => {
  const { test, sweepAfter, db } = await setUp();
  const pages = [];
  for (const _ of range(6)) {
    await test('gpu0002');
    await sweepAfter(2, TINY);
    pages.push(db.pragma('page_count', { simple: true }));
  }
  const pagesOfRun = pages[1] - pages[0];
  expect(pages[5] - pages[2]).toBeLessThan(pagesOfRun);
});

test('age removes old runs, but not the newest hundred, however far the clock leaps; a cut removal is finished', async () => {
  const { test, sweepAfter, store, clock } = await setUp();
  const [first, second] = [await test('gpu0002'), await test('gpu0002')];
  await test('gpu0002');
  expect(await sweepAfter(50_000, {})).toEqual([]);
  for (const index of range(99)) {
    const run = { id: `r${index}`, state: 'cancelled', nodes: [], endedAt: new Date(clock.nowMs()).toISOString() };
    store.runs.add(run, { nodes: [] }, { idempotencyKey: null, requestHash: '' });
  }
  expect(await sweepAfter(364, {})).toEqual([]);
  await expect(sweepAfter(366, {}, AbortSignal.abort())).rejects.toThrow('aborted');
  expect(await sweepAfter(0, {})).toEqual([first]);
  expect(await sweepAfter(366, {})).toEqual([second]);
});

test("a rolling run's batches go only after it does", async () => {
  const { sweepAfter, store, db, clock } = await setUp();
  const endedAt = new Date(clock.nowMs()).toISOString();
  for (const run of [
    { id: 'held' },
    { id: 'held-1', batchOf: 'held' },
    { id: 'spare' },
    { id: 'spare-1', batchOf: 'spare' },
  ])
    store.runs.add(
      { ...run, state: 'done', nodes: [], endedAt },
      { nodes: [] },
      { idempotencyKey: null, requestHash: '' },
    );
  db.exec(`INSERT INTO deliveries (name, created_at, created_by, signed_at, terms_json) VALUES ('d', '2000', '', '2001', '{}');
    INSERT INTO delivery_runs VALUES ('d', 'held')`);
  expect(await sweepAfter(2, TINY)).toEqual(['spare', 'spare-1']);
});

test('a half removed run is gone to every reader, but for one that had begun', async () => {
  const { test, store, call, get, dataDir } = await setUp();
  const [id, later] = [await test('gpu0002'), await test('gpu0002')];
  const reader = openReadOnly(join(dataDir, 'gpugate.db'));
  onTestFinished(reader.close);
  reader.freeze();
  const count = reader.acceptance.runs.attemptCount(id);

  expect(store.housekeeping.removeSomeOf(id)).toBe(false);
  for (const path of ['', '/report?format=bundle', '/report', '/attempts', '/attempts/0.0', `/diff/${later}`])
    expect([path, (await call('GET', `/v1/runs/${id}${path}`)).status]).toEqual([path, 404]);
  expect((await call('POST', `/v1/runs/${id}/judge`, { profile: 'h800-sxm' })).status).toBe(404);
  expect((await get('/v1/runs')).runs.map((run) => run.id)).toEqual([later]);
  expect(store.acceptance.runs.historyOf('gpu0002', 9).map(({ run }) => run.id)).toEqual([later]);
  expect([count > 0, reader.evidence.attemptsOf(id).length]).toEqual([true, count]);
});

test('a leap of the clock ages no run until it has stood for a month', async () => {
  const { test, sweepAfter, clock } = await setUp();
  const spare = await test('gpu0002');
  await test('gpu0002');
  clock.leap(365 * DAY_MS);
  clock.advance(2000);
  expect(await sweepAfter(0.5, TINY)).toEqual([]);
  expect(await sweepAfter(31, TINY)).toEqual([spare]);
});
