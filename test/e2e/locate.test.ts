import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { fleetOf } from '../support/fleet.ts';
import { onWorkersOf } from '../support/in-process.ts';
import { showing } from '../support/probed.ts';
import { createSandbox } from '../support/processes.ts';

/** The fleet's own ibnetdiscover: a switch for each rail, joined by a spine with one narrow link. */
function ibnetdiscover(nodes) {
  const lines = range(8).flatMap((rail) => [
    `Switch 40 "S-${rail + 1}" # "rail${rail}" base port 0 lid 1 lmc 0`,
    ...range(nodes).map(
      (n) =>
        `[${n + 1}] "H-51510000${String(n + 1).padStart(4, '0')}000${rail}"[1] # "MT4129 ConnectX7 Mellanox Technologies" lid 2 4xNDR`,
    ),
    `[40] "S-99"[${rail + 1}] # "spine" lid 3 ${rail === 6 ? 1 : 4}xNDR`,
  ]);
  const adapters = range(nodes).flatMap((n) =>
    range(8).map(
      (rail) =>
        `Ca 1 "H-51510000${String(n + 1).padStart(4, '0')}000${rail}" # "MT4129 ConnectX7 Mellanox Technologies"`,
    ),
  );
  return ['# Topology file: generated on today', ...lines, 'Switch 40 "S-99" # "spine"', ...adapters, ''].join('\n');
}

async function start(scenario, options = {}) {
  const fleet = await fleetOf(scenario, { topology: {}, ...options });
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  return {
    ...fleet,
    sandbox,
    cli: (...args) => sandbox.run(args, { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken }),
  };
}

test('[long] an imported dump names the far end, and a retest borrows partners, clears the repaired node and leaves its history', async () => {
  let mended = false;
  const slow = (request, call, worker) =>
    worker.request(request, { ...call, onRow: (row) => call.onRow({ ...row, timeUs: row.timeUs * (mended ? 1 : 2) }) });
  const wrapHost = (host, name) => ({
    ...host,
    startWorker: (env) =>
      (env.NCCL_IB_HCA === '=mlx5_4:1' ? onWorkersOf('gpu0002', slow)(host, name) : host).startWorker(env),
  });
  const { cli, sandbox, get } = await start({ nodes: 6 }, { wrapHost });

  const imported = await cli('topology', 'import', sandbox.write('dump.txt', ibnetdiscover(6)));
  expect(imported.stdout).toMatch(
    /48 cables[\s\S]*port 40 of rail6 to port 7 of spine runs at 100 Gb\/s, and its neighbours at 400/,
  );
  const first = JSON.parse((await cli('run', '--all', '--json')).stdout);
  expect(first.nodes[1].findings).toMatchObject([{ code: 'rail.bandwidth', rail: 2, farEnd: 'port 2 of rail2' }]);
  expect(first.fabric).toMatchObject([{ code: 'fabric.link-rate', severity: 'warn', leaf: 'rail6' }]);

  expect((await cli('retest', 'gpu0002', '--dry-run')).stdout).toMatch(
    /nccl\.all-nodes[\s\S]*Borrowed as partners: gpu\[0001,0003-0004\]/,
  );
  const partner = await get('/v1/nodes/gpu0001');
  expect(await cli('retest', 'gpu0002')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/gpugate retest gpu0002\n$/),
  });
  mended = true;
  const { code, stdout } = await cli('retest', 'gpu0002', '--json');
  expect([code, JSON.parse(stdout).nodes.map(({ name, status }) => `${name} ${status}`)]).toEqual([
    0,
    ['gpu0002 pass'],
  ]);
  expect(await get('/v1/nodes/gpu0001')).toEqual(partner);

  expect(JSON.parse((await cli('history', '--json')).stdout)).toMatchObject({
    nodes: [{ name: 'gpu0002', failures: 2, codes: ['rail.bandwidth'] }],
    parts: [{ serial: '5151:0000:0002:0002', nodes: ['gpu0002'], failures: 2 }],
  });
});

test('[long] a CSV and LLDP are imported, shown and cleared', async () => {
  const { cli, sandbox } = await start({ nodes: 3, nodesPerLeaf: 2, fabric: 'roce', lldp: true });
  expect(
    (await cli('topology', 'import', sandbox.write('t.csv', 'node,rack,leaf\ngpu[0001-0002],A,one\n'))).stdout,
  ).toContain('does not name gpu0003');
  expect((await cli('topology', 'show')).stdout).toMatch(/one +A +gpu\[0001-0002\]/);
  expect((await cli('topology', 'import', '--lldp')).stdout).toContain('3 nodes and 24 cables, on 16 leaves');
  expect((await cli('topology', 'show')).stdout).toMatch(/leaf0-rail7 +A +gpu\[0001-0002\]/);
  await cli('topology', 'clear');
  expect((await cli('topology', 'show')).stderr).toContain('No topology');
});

test('a dry run names what is missing, and starts nothing', async () => {
  const { cli, get } = await start(
    { nodes: 2 },
    { wrapHost: showing({ on: 'gpu0002', tools: { ib_write_bw: null } }) },
  );
  const { code, stdout } = await cli(
    'run',
    '--all',
    '--dry-run',
    '--plan',
    'burn-in',
    '--duration',
    '2h',
    '--engine',
    'nccl-tests',
  );
  expect([code, (await get('/v1/runs')).runs]).toEqual([3, []]);
  expect(stdout).toMatch(
    /burn-in +2 h[\s\S]*Missing on gpu0002: ib_write_bw, for rdma.loopback\.\nMissing on gpu\[0001-0002\]: nccl-tests[\s\S]*About 2.1 h/,
  );
});
