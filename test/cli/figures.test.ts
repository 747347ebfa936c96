import { expect, test } from 'vitest';
import { checkLines } from '../../cli/output/check.ts';
import { fleetOf } from '../support/fleet.ts';
import { simulate } from '../support/in-process.ts';
import { createSandbox } from '../support/processes.ts';

test.each([
  [1, /^skip$/],
  [8, /^\d+\.\d$/],
])('with %d ranks, the bus bandwidth of every collective is %s', async (count, busbw) => {
  const editMachine = (machine) => ({ ...machine, gpus: machine.gpus.slice(0, count) });
  const profile = {
    gpus: { count },
    rdma: { ports: 0 },
    nccl: { node: { collectives: ['all_reduce', 'broadcast', 'reduce', 'sendrecv'] } },
  };
  const { node, attempts } = await simulate({ nodes: 1 }, { editMachine, profile, scope: 'node' });
  const rows = checkLines(node(1), [], attempts).map((line) => line.trim().split(/\s+/));
  const collectives = rows.filter(([name]) => /^(all_reduce|broadcast|reduce|sendrecv)$/.test(name));
  expect(collectives.map((row) => row.at(-1))).toEqual(Array(4).fill(expect.stringMatching(busbw)));
});

test('a run of only some benchmarks prints their figures, and says why it earns no pass', async ({
  onTestFinished,
}) => {
  const { url, adminToken } = await fleetOf({ nodes: 2 });
  const { run, close } = createSandbox();
  onTestFinished(close);
  const { code, stdout } = await run(['run', '--all', '--only', 'rail'], {
    GPUGATE_URL: url,
    GPUGATE_TOKEN: adminToken,
  });
  expect(code).toBe(3);
  expect(stdout).toMatch(/^MEASURED +LEAST +MOST\n[\s\S]*all_reduce of \d+ MiB +4\d[\d.]* +4\d[\d.]* +GB\/s$/m);
  expect(stdout).toContain('run again without --only');
});
