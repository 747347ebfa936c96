import { request } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { readUserText } from '../../cli/user-files.ts';
import { startServer } from '../../server/server.ts';
import { range } from '../../shared/collections.ts';
import { MiB } from '../../shared/units.ts';
import { yamlSource } from '../../shared/yaml-file.ts';
import { restOf, silent } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);

test('[long] YAML is read up to its limits, and refused by line past them', () => {
  const read = (text) => () => yamlSource(text, 'f').data;
  const keys = (count) => range(count).map((index) => `k${index}: 1`);
  const aliases = (count) => `a: &a [1]\nb: [${Array(count).fill('*a')}]`;
  for (const text of [nested(64), keys(5000).join('\n'), aliases(99), `[${range(20_000)}]`])
    expect(read(text)).not.toThrow();

  expect(read(`\n${nested(500_000)}`)).toThrow('f:2: it nests over 64 deep');
  expect(
    read(
      range(100)
        .map((depth) => `${' '.repeat(depth)}a:`)
        .join('\n'),
    ),
  ).toThrow('nests over 64 deep');
  expect(read(keys(90_000).join('\n'))).toThrow('a map has over 5000 keys');
  expect(read(`{${keys(90_000)}}`)).toThrow('a map has over 5000 keys');
  expect(read(aliases(101))).toThrow('over 100 times');
  const doubling = range(40).map((level) => `l${level + 1}: &l${level + 1} [*l${level}, *l${level}]`);
  expect(read(['l0: &l0 [x]', ...doubling].join('\n'))).toThrow('over 100 times');
  expect(read('a: &a\n  b: *a')).toThrow('f:2: *a is inside its own anchor');
});

test('anchors, and what their aliases repeat, are bounded', () => {
  const read = (text) => () => yamlSource(text, 'f').data;
  const anchors = (count) => range(count).map((index) => `- &a${index} [${index}]\n- *a${index}\n`);
  expect(read(anchors(1000).join(''))().at(-1)).toEqual([999]);
  expect(read(anchors(20_000).join(''))).toThrow('f:2001: it has over 1000 anchors');
  expect(read(`a: &a [${range(2000)}]\nb: [${Array(60).fill('*a')}]`)).toThrow('repeat over 100000 values');
  expect(read('- &a [&b 1]\n- &b 2\n- *a\n- *b')()).toEqual([[1], 2, [1], 2]);
});

test('YAML is refused at its first mistake, however many follow', () => {
  expect(() => yamlSource(`a: 1\nb: [${','.repeat(100_000)}]`, 'f')).toThrow('f:2: Unexpected , in flow sequence');
  expect(() => yamlSource(`\n${']'.repeat(MiB)}`, 'f')).toThrow('f:2: Unexpected flow-seq-end');
  expect(() => yamlSource(`a: 1\n${'---\n'.repeat(100_000)}`, 'f')).toThrow('f:2: a second document');
});

test('a file over its size is refused, even one without an end', () => {
  expect(() => readUserText('/dev/zero')).toThrow('it is over 1 MiB');
});

test('every route with a body refuses one that is too large or too deep, and the server goes on', async () => {
  const server = await startServer({ dataDir: scratchDir(), listen: { host: '127.0.0.1', port: 0 }, log: silent });
  onTestFinished(server.close);
  const { call, get } = restOf(server);
  const routes = Object.entries((await get('/openapi.json')).paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, { requestBody }]) =>
      requestBody ? [[method.toUpperCase(), path.replace(/\{\w+\}/g, 'x')]] : [],
    ),
  );
  const deep = `${'{"gpus":'.repeat(100_000)}1${'}'.repeat(100_000)}`;
  for (const [method, path] of routes) {
    expect([path, await statusOfClaimedSize(server, method, path, 64 * MiB)]).toEqual([path, 413]);
    expect([path, (await call(method, path, deep)).status]).toEqual([path, expect.toBeOneOf([400, 422])]);
  }
  expect(await statusOfClaimedSize(server, 'POST', '/v1/runs', 5 * MiB)).toBe(413);
  expect(await statusOfClaimedSize({ ...server, adminToken: 'none' }, 'POST', '/v1/topology', 5 * MiB)).toBe(401);
  const run = async (body) => (await call('POST', '/v1/runs', body)).body;
  expect(await run(`{"nodes":"n1","profile":${deep}}`)).toMatchObject({ status: expect.toBeOneOf([400, 422]) });
  expect(await run({ nodes: 'n[1-99999999999]' })).toMatchObject({
    status: 422,
    detail: expect.stringContaining('more than 65536'),
  });
  expect(await run({ nodes: 'n[0-999][0-999][0-999]' })).toMatchObject({
    status: 422,
    detail: expect.stringContaining('more than 65536'),
  });
  expect(await get('/healthz')).toBe('ok\n');
});

/** The refusal must come before the body does. */
function statusOfClaimedSize({ url, adminToken }, method, path, bytes) {
  const headers = {
    authorization: `Bearer ${adminToken}`,
    'content-type': 'application/json',
    'content-length': bytes,
  };
  return new Promise((resolve, reject) => {
    const call = request(url + path, { method, headers, agent: false }, ({ statusCode }) => {
      resolve(statusCode);
      call.destroy();
    });
    call.on('error', reject).write('{');
  });
}
