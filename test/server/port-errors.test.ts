import { expect, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { HOUR_MS } from '../../shared/units.ts';
import { liveFleetOf } from '../support/live.ts';

const MINUTES = 2 * 60_000;

async function accepted(nodes) {
  const fleet = await liveFleetOf({ nodes });
  expect((await fleet.run({ nodes: fleet.all })).reasons).toEqual([]);
  // A rise counts from the first reading after the run, which has been taken once some errors show.
  for (const number of range(nodes).map((index) => index + 1)) {
    const file = '/sys/class/infiniband/mlx5_9/ports/1/counters/symbol_error';
    let errors = 0;
    await fleet.ticking(() => {
      errors += 1000;
      fleet.machine(number).files[file] = `${errors}`;
      expect(fleet.node(number).findings).not.toEqual([]);
    });
  }
  await fleet.pass(MINUTES);
  await fleet.ticking(
    () => expect(range(nodes).flatMap((index) => fleet.node(index + 1).findings)).toEqual([]),
    HOUR_MS,
  );
  const count = (number, counter, value, device = 'mlx5_5') => {
    fleet.machine(number).files[`/sys/class/infiniband/${device}/ports/1/counters/${counter}`] = `${value}`;
  };
  const becomes = (number, expected) => fleet.ticking(() => expect(fleet.node(number)).toMatchObject(expected), 250);
  return { ...fleet, count, becomes };
}

test('between runs, errors warn for an hour, and repeated drops fail until a retest', async () => {
  const { count, pass, becomes, node, run, statuses } = await accepted(4);
  count(1, 'symbol_error', 90_000);
  count(2, 'link_downed', 2);
  count(3, 'symbol_error', 100);
  // Not a port of the fabric.
  count(4, 'link_downed', 14, 'mlx5_1');
  await pass(MINUTES);
  const warning = (message) => ({
    status: 'pass',
    findings: [{ code: 'rdma.port-errors', severity: 'warn', message }],
  });
  await becomes(1, warning('mlx5_5:1 counted 90000 symbol_error within an hour'));
  await becomes(2, warning('mlx5_5:1 counted 2 link_downed within an hour'));

  count(2, 'link_downed', 14);
  await pass(MINUTES);
  await becomes(2, { status: 'fail', gate: 'deny', findings: [{ code: 'rdma.flapping', part: 'mlx5_5:1' }] });
  expect([node(3).findings, node(4).findings]).toEqual([[], []]);

  await pass(2 * HOUR_MS);
  await becomes(1, { findings: [] });
  expect(statuses()).toEqual(['pass', 'fail', 'pass', 'pass']);
  expect((await run({ nodes: 'gpu0002', retest: true })).reasons).toEqual([]);
});

test('[long] drops fail no node when its neighbours have them too, in maintenance, or hours apart', async () => {
  const { count, pass, becomes, statuses, maintain } = await accepted(5);
  for (const number of [1, 2, 3]) count(number, 'link_downed', 4);
  await maintain('gpu0005', 2 * MINUTES);
  await pass(MINUTES / 2);
  count(5, 'link_downed', 9, 'mlx5_0');
  await pass(2 * MINUTES);
  await becomes(1, { findings: [{ severity: 'warn', message: expect.stringContaining('suspect their switch') }] });
  for (const drops of [2, 4, 6]) {
    count(4, 'link_downed', drops, 'mlx5_0');
    await pass(MINUTES);
    await pass(HOUR_MS);
  }
  expect(statuses()).toEqual(Array(5).fill('pass'));
});
