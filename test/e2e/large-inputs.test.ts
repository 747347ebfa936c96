import { afterAll, beforeAll, expect, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { MiB } from '../../shared/units.ts';
import { restOf } from '../support/fleet.ts';
import { createSandbox } from '../support/processes.ts';

const NODES = 16_384;
const SLOW = { timeout: 600_000 };
const RAILS = range(8);
const names = range(NODES).map((node) => `hall2-gpu${String(node).padStart(5, '0')}.cluster.example.org`);
const guidOf = (node, rail) => `a088c203${(node * 8 + rail).toString(16).padStart(8, '0')}`;
const leafOf = (node, rail) => `hall2-leaf${node >> 5}-rail${rail}`;
const eachRail = (lineOf) => names.flatMap((name, node) => RAILS.map((rail) => lineOf(name, node, rail))).join('\n');

const sandbox = createSandbox();
let server;
beforeAll(async () => {
  server = await sandbox.startServer();
});
afterAll(sandbox.close);

test('[long] the places and the cables of 16,384 nodes are imported', SLOW, async () => {
  const places = eachRail((name, node, rail) => `${name},${rail},rack${node >> 2},${leafOf(node, rail)}`);
  expect(
    await server.cli('topology', 'import', sandbox.write('t.csv', `node,rail,rack,leaf\n${places}`)),
  ).toMatchObject({ code: 0, stdout: 'The topology has 16384 nodes and 0 cables, on 4096 leaves.\n' });
  const dump = eachRail((name, node, rail) => {
    const adapter = [`CA 1 1 0x${guidOf(node, rail)}`, `${name} mlx5_${rail}`];
    const leaf = [`SW 2 ${(node % 32) + 1} 0x${guidOf(NODES + (node >> 5), rail)}`, leafOf(node, rail)];
    const lineOf = ([near, nearName], [far, farName]) => `${near} 4x NDR - ${far} ( '${nearName}' - '${farName}' )`;
    return `${lineOf(adapter, leaf)}\n${lineOf(leaf, adapter)}`;
  });
  expect(await server.cli('topology', 'import', sandbox.write('fabric.txt', dump))).toMatchObject({
    code: 0,
    stdout: 'The topology has 16384 nodes and 131072 cables, on 4096 leaves.\n',
  });
  const { places: stored, cables } = await server.get('/v1/topology');
  expect([stored.length, stored.at(-1).leaf, cables.at(-1).guid]).toEqual([
    NODES * 8,
    leafOf(NODES - 1, 7),
    guidOf(NODES - 1, 7),
  ]);
});

test("[long] a vendor's list of 16,384 nodes, with a row for each part, is recorded and amended", SLOW, async () => {
  const parts = eachRail(
    (name, node, rail) =>
      `${name},GPU ${rail},${1654922000000 + node * 8 + rail}\n${name},Adapter GUID,0x${guidOf(node, rail)}`,
  );
  const file = sandbox.write('list.csv', `node,part,serial\n${parts}`);
  const created = await server.cli('delivery', 'create', 'hall2', '--csv', file, '--profile', 'h800-sxm');
  expect(created).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('16384 nodes and 262144 serials expected'),
  });

  const { call } = restOf({ url: server.url, adminToken: server.token });
  const vendorCsv = `node,part,serial\n${parts.replace('1654922000000', '1654999999999')}`;
  const { status, body } = await call('PATCH', '/v1/deliveries/hall2', { vendorCsv });
  expect([status, body.terms.amendments[0].changes.map(({ what }) => what)]).toEqual([200, [`serials of ${names[0]}`]]);
});

test('[long] a run of 16,384 names is read, and a body past the limit is refused by name', async () => {
  const hostlist = 'hall2-gpu[00000-16383].cluster.example.org';
  expect(await server.cli('run', hostlist)).toMatchObject({ code: 2, stderr: expect.stringContaining(hostlist) });
  // Each quote takes two bytes in JSON.
  const file = sandbox.write('huge.csv', '"'.repeat(31 * MiB));
  expect(await server.cli('delivery', 'create', 'huge', '--csv', file)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('the body is over 60 MiB'),
  });
});
