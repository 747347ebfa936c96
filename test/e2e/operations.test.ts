import { expect, onTestFinished, test } from 'vitest';
import { liveFleetOf } from '../support/live.ts';
import { createSandbox } from '../support/processes.ts';

test("[long] an operator's day: a held-back denial, a waiver, maintenance and a repair", async () => {
  const config = { gate: { cap: { count: 1 } } };
  const { url, adminToken, run, all, machine, becomes } = await liveFleetOf({ nodes: 4 }, { config });
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const cli = (line: string, ...rest: string[]) =>
    sandbox.run([...line.split(' '), ...rest], { GPUGATE_URL: url, GPUGATE_TOKEN: adminToken });
  await run({ nodes: all });
  for (const number of [1, 2]) {
    machine(number).xid(119);
    await becomes(number, { status: 'fail' });
  }

  const denied = await cli('status --would-deny');
  expect(denied.code).toBe(1);
  expect(denied.stdout).toMatch(/^ALERT: .*gate\.cap.*: gpu0002$/m);
  expect(denied.stdout).toContain("gpugate retest 'gpu[0001-0002]'");
  expect(denied.stdout).not.toContain('gpu0003');

  const created = await cli('waiver create gpu0002 --code kernel.xid --author A --expires 7d --reason', '=1+1 \x1b[2J');
  const id = created.stdout.trim();
  expect([created.code, created.stderr, (await cli('waiver list')).stdout]).toEqual([
    0,
    '',
    expect.stringMatching(new RegExp(`^${id} +gpu0002 +kernel.xid .* A +=1\\+1$`, 'm')),
  ]);
  await becomes(2, { status: 'pass' });
  await cli(`waiver revoke ${id}`);
  await becomes(2, { status: 'fail' });

  await cli('maintenance gpu0004 --until 4h --note', 'new driver');
  await becomes(4, { maintenance: { note: 'new driver' } });
  const repaired = await cli('repaired gpu0001 --note reseated --replaced A=B --wait --json');
  expect([repaired.code, JSON.parse(repaired.stdout).nodes]).toMatchObject([0, [{ name: 'gpu0001', status: 'pass' }]]);

  for (const line of [
    'maintenance gpu0004',
    'repaired gpu9 --note x',
    'run --all --max-out 4',
    'run --all --rolling --max-out 1',
  ])
    expect([line, (await cli(line)).code]).toEqual([line, 2]);
});
