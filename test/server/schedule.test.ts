import { expect, test } from 'vitest';
import { EMPTY_RECORD } from '../../server/engine/verdict/record.ts';
import { applyTrends, sinkingPartsOf } from '../../server/engine/verdict/trends.ts';
import { isWithin } from '../../server/runs/schedule.ts';
import { range } from '../../shared/collections.ts';
import { DAY_MS, HOUR_MS } from '../../shared/units.ts';
import { statFile } from '../../sim/procfs.ts';
import { nodeName } from '../../sim/scenario.ts';
import { pairGate } from '../support/fleet.ts';
import { liveFleetOf } from '../support/live.ts';

const JOB_STEP = { '/proc/902/stat': statFile(902, 'slurmstepd'), '/proc/902/cmdline': 'slurmstepd: [7.0]' };

/** A fleet whose nodes can be given Slurm jobs. */
async function scheduled(scenario, schedule, wrap = (host) => host) {
  const jobs = new Set();
  const disturbed = new Set();
  const wrapHost = (host, name) =>
    wrap({
      ...host,
      startWorker(env) {
        if (jobs.has(name)) disturbed.add(name);
        return host.startWorker(env);
      },
      files: {
        ...host.files,
        list: (path) =>
          path === '/proc' && jobs.has(name) ? { value: ['1', '900', '901', '902'] } : host.files.list(path),
        read: (path) => (path in JOB_STEP ? { value: Buffer.from(JOB_STEP[path]) } : host.files.read(path)),
      },
    });
  const fleet = await liveFleetOf(scenario, { slurm: true, wrapHost, config: { schedule } });
  const runs = async () => (await fleet.get('/v1/runs?limit=1000')).runs.toReversed();
  return {
    ...fleet,
    runs,
    disturbed,
    async setJob(number, isOn) {
      fleet.machine(number).slurm.job = isOn;
      if (isOn) await fleet.free(number);
      jobs[isOn ? 'add' : 'delete'](nodeName(number));
    },
    /** Moves time on, and lets any test that then starts come to its end. */
    async look(ms = 30_000) {
      await fleet.pass(ms);
      await fleet.ticking(
        async () => expect((await fleet.get('/v1/runs?limit=1')).runs[0]?.state).not.toBe('running'),
        20,
      );
    },
  };
}

test.each([
  ['22:00-06:00', [true, false, true]],
  ['6:00 - 22:00', [false, true, false]],
  ['00:00-24:00', [true, true, true]],
])('the hours %s', (span, expected) => {
  expect([5, 6, 22].map((hour) => isWithin([span], new Date(2027, 2, 1, hour)))).toEqual(expected);
});

test('[long] new nodes are tested a few at a time, a busy one once it is idle, and none again until its pass is old', async () => {
  const fleet = await scheduled({ nodes: 5 }, { maxNodes: 3, maxAgeDays: 2 });
  await fleet.setJob(2, true);
  for (const _ of range(4)) await fleet.look(20_000);
  expect(fleet.statuses()).toEqual(['pass', 'untested', 'pass', 'pass', 'pass']);
  await fleet.setJob(2, false);
  for (const _ of range(4)) await fleet.look(20_000);
  await fleet.look(DAY_MS);
  expect(fleet.statuses()).toEqual(Array(5).fill('pass'));
  expect(await fleet.runs()).toHaveLength(3);

  fleet.machine(5).setDriver('999.1');
  await fleet.ticking(() => expect(fleet.node(5).status).toBe('expired'), 5000);
  for (const _ of range(2)) await fleet.look();
  expect([fleet.node(5).status, (await fleet.runs()).length]).toEqual(['pass', 4]);
  expect(range(5).map((at) => fleet.machine(at + 1).slurm.reason)).toEqual(Array(5).fill(null));
});

test('[long] jobs that take its partners cost a node its test, and not its pass', async () => {
  const gate = pairGate();
  let isHeld = false;
  const wrap = (host) => ({ ...host, startWorker: (env) => (isHeld ? gate.wrapHost(host) : host).startWorker(env) });
  const fleet = await scheduled({ nodes: 3 }, { maxAgeDays: 1 }, wrap);
  await fleet.look();
  isHeld = true;
  await fleet.pass(DAY_MS + 60_000);
  await gate.whenHolding(1);
  for (const number of [1, 2]) await fleet.setJob(number, true);
  await fleet.ticking(
    async () => expect((await fleet.runs())[1]).toMatchObject({ state: 'done', accepted: false }),
    100,
  );
  expect([fleet.statuses(), gate.liveWorkers()]).toEqual([Array(3).fill('pass'), 0]);
});

test('[long] a month with a busy queue keeps every pass fresh, and warns of a port that loses 1% a day before it fails', {
  timeout: 900_000,
}, async () => {
  const [NODES, WORN, FIRST_LOSS_DAY] = [8, 3, 12];
  const worn = { kind: 'slow-nic', node: WORN, rail: 2, factor: 1 };
  const fleet = await scheduled({ nodes: NODES, seed: 3, noise: 0.01, faults: [worn] }, { maxNodes: 4, maxAgeDays: 1 });
  const numbers = range(NODES).map((at) => at + 1);
  const days = { warned: null, failed: null, oldest: 0 };
  const warned = new Set();
  for (const turn of range(30 * 4)) {
    const day = turn / 4;
    fleet.faults[0].factor = 1 - 0.01 * Math.max(0, day - FIRST_LOSS_DAY);
    // Half of the nodes have a job at any time, and another half each time.
    const busy = numbers.filter((number) => (number * 3 + turn * 5) % NODES < NODES / 2);
    for (const number of numbers) await fleet.setJob(number, busy.includes(number));
    await fleet.look(15_000);
    await fleet.look(6 * HOUR_MS);
    expect([fleet.disturbed.size, numbers.filter((number) => fleet.machine(number).slurm.reason)]).toEqual([0, []]);

    for (const number of numbers) {
      const { status, findings, testedAt } = fleet.node(number);
      if (findings.some(({ code }) => code === 'trend.sinking')) warned.add(number);
      if (number === WORN && status === 'fail') days.failed ??= day;
      if (day < 2 || (number === WORN && day > FIRST_LOSS_DAY)) continue;
      expect(status, `node ${number} on day ${day}`).toBe('pass');
      days.oldest = Math.max(days.oldest, (fleet.clock.nowMs() - Date.parse(testedAt)) / DAY_MS);
    }
    if (warned.has(WORN)) days.warned ??= day;
  }
  expect([...warned]).toEqual([WORN]);
  expect([days.warned > FIRST_LOSS_DAY, days.warned < days.failed, days.oldest < 3]).toEqual([true, true, true]);
  const { changes } = await fleet.get('/v1/changes?limit=1000');
  expect(changes.find(({ findings }) => findings?.some(({ code }) => code === 'trend.sinking'))).toMatchObject({
    to: 'pass',
  });
  const { trends } = await fleet.get(`/v1/nodes/${nodeName(WORN)}/trends`);
  expect(
    trends.find(({ part, measure }) => part === 'rail 2' && measure.startsWith('rail')).points.length,
  ).toBeGreaterThan(8);
});

test.each([
  ['sinks alone', [50, 50, 50, 50, 49, 48, 47], 50, ['rail 0']],
  ['sinks with the rest', [50, 50, 50, 50, 49, 48, 47], null, []],
  ['dips once', [50, 50, 50, 50, 50, 50, 40], 50, []],
  ['has always varied as much', [50, 46, 53, 48, 52, 47, 47], 50, []],
])('a port that %s', (_, values, peers, parts) => {
  const rows = values.map((value, at) => ({
    run: `r${at}`,
    atMs: at,
    build: 'b',
    figures: [{ measure: 'm', part: 'rail 0', value, peers: peers ?? value }],
  }));
  const record = applyTrends(EMPTY_RECORD, rows, 0);
  expect(sinkingPartsOf(record)).toEqual(parts);
  expect(sinkingPartsOf(applyTrends(record, [...rows, { ...rows.at(-1), build: 'replaced' }], 0))).toEqual([]);
});
