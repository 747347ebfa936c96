import { pino } from 'pino';
import { expect, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { nodeName } from '../../sim/scenario.ts';
import { DAY_MS } from '../support/clock.ts';
import { liveFleetOf } from '../support/live.ts';

const NODES = 64;
const CAP = 5;
const HOUR_MS = 3_600_000;
const [XID, PORT, GPU] = [3, 23, 50];

test(`[long] a month on ${NODES} nodes denies the three that break, and no other but within the cap`, {
  timeout: 900_000,
}, async () => {
  const everFailed = new Set();
  const alerts = [];
  const write = (line) => {
    const { node, status, msg, level } = JSON.parse(line);
    if (status === 'fail') everFailed.add(node);
    if (level >= 50) alerts.push(msg);
  };
  const config = { gate: { cap: { count: CAP } } };
  const fleet = await liveFleetOf({ nodes: NODES, seed: 5, noise: 0.01 }, { config, log: pino({}, { write }) });
  const { machine, pass, clock, denied, eventually, all } = fleet;
  const numbers = range(NODES).map((index) => index + 1);
  const startMs = clock.nowMs();
  const broken = [];
  const healthy = () => numbers.filter((number) => !broken.includes(number));
  const expectOnlyBrokenDenied = () => expect(denied()).toEqual(broken.toSorted((a, b) => a - b).map(nodeName));
  const expectHealthy = (status) =>
    eventually(() => expect(healthy().filter((number) => fleet.node(number).status !== status)).toEqual([]));
  const run = async (request) =>
    fleet.ended((await fleet.call('POST', '/v1/runs', { nodes: all, ...request })).body.id, 600_000);

  /** Jobs crash every day. */
  async function untilDay(day) {
    for (const number of numbers.filter((each) => (each + day) % 3 === 0))
      machine(number).xid([13, 31, 43, 45][number % 4]);
    await pass(startMs + day * DAY_MS - clock.nowMs());
    expectOnlyBrokenDenied();
  }

  /** Links take a while to come up. */
  async function reboot(some) {
    for (const number of some) machine(number).setPort('mlx5_0', 'down');
    await Promise.all(some.map(fleet.reboot));
    await pass(60_000);
    for (const number of some) machine(number).setPort('mlx5_0', 'up');
    await pass(HOUR_MS);
  }

  async function breaks(number) {
    broken.push(number);
    await pass(15_000);
    await fleet.becomes(number, { gate: 'deny' });
    expectOnlyBrokenDenied();
  }

  expect((await run({})).reasons).toEqual([]);
  await untilDay(2);
  await reboot(numbers.filter((number) => number % 4 === 0));
  await untilDay(5);
  machine(PORT).setPort('mlx5_5', 'down');
  await breaks(PORT);

  await untilDay(9);
  await fleet.maintain(all, 4 * HOUR_MS);
  for (const number of numbers)
    machine(number).editGpus = () => 'Failed to initialize NVML: Driver/library version mismatch';
  await pass(HOUR_MS);
  for (const number of numbers) machine(number).setDriver('999.1');
  await reboot(numbers);
  await untilDay(10);
  await expectHealthy('expired');
  await run({ plan: 'quick' });
  await expectHealthy('pass');

  await untilDay(14);
  await fleet.stopServer();
  machine(XID).xid(79);
  broken.push(XID);
  clock.advance(DAY_MS);
  await eventually(() => expect(numbers.filter((number) => fleet.savedGate(number) !== 'allow')).toEqual([XID, PORT]));
  await fleet.restartServer();
  await fleet.becomes(XID, { gate: 'deny' });
  await untilDay(18);
  expect([[...everFailed], alerts]).toEqual([broken.map(nodeName), []]);

  await run({ profile: { name: 'wrong', extends: 'h800-sxm', gpus: { model: 'H200' } } });
  expectOnlyBrokenDenied();
  await run({ profile: { name: 'greedy', extends: 'h800-sxm', nvlink: { minGBps: 99 } } });
  expect([fleet.statuses(), denied().length, alerts.length]).toEqual([Array(NODES).fill('fail'), CAP, 1]);
  const capped = denied();
  expect(capped).toEqual(expect.arrayContaining(broken.map(nodeName)));
  await pass(DAY_MS);
  expect(denied()).toEqual(capped);
  await run({ profile: 'h800-sxm' });
  await untilDay(22);
  await expectHealthy('pass');

  machine(GPU).loseGpu();
  await breaks(GPU);
  await untilDay(26);
  await reboot([1, 2, PORT, GPU]);
  await untilDay(30);
  await expectHealthy('pass');
  expect([...everFailed]).toEqual(broken.map(nodeName));
});
