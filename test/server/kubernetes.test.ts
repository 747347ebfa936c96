// What a real API server does only now and then. `npm run rig -- kubernetes` has the rest.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { openLeaseSocket } from '../../agent/host/lease-socket.ts';
import { podProblemsOf } from '../../server/doctor/kubernetes.ts';
import { createPodCheck } from '../../server/schedulers/kubernetes/access.ts';
import { startMirror } from '../../server/schedulers/kubernetes/mirror.ts';
import { createKubernetesApi } from '../../shared/kubernetes.ts';
import { GiB, MiB } from '../../shared/units.ts';
import { VERSION } from '../../shared/version.ts';
import { EVENTUALLY } from '../support/clock.ts';
import { silent } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

/** Gives these answers in turn, each as a status, lines and headers, and then none. */
async function apiAnswering(...answers) {
  const asked = [];
  const server = createServer((request, response) => {
    const { searchParams } = new URL(request.url, 'http://api');
    asked.push(Object.fromEntries(searchParams));
    const [status, lines, headers] = answers.shift() ?? [];
    if (status) response.writeHead(status, headers).end(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    server.close();
  });
  const tokenFile = join(scratchDir(), 'token');
  writeFileSync(tokenFile, 'token');
  const api = createKubernetesApi({ url: `http://127.0.0.1:${server.address().port}`, tokenFile }, stop.signal);
  return { api, asked, signal: stop.signal };
}

const thing = (name, resourceVersion = '1') => ({ metadata: { name, resourceVersion } });
const page = (names, metadata) => [200, [{ items: names.map((name) => thing(name)), metadata }]];

test('a mirror lists in pages, resumes from a bookmark, waits as it is told, and lists again once it is too far behind', async () => {
  const { api, asked, signal } = await apiAnswering(
    page(['a'], { resourceVersion: '5', continue: 'more' }),
    page(['b'], { resourceVersion: '5' }),
    [
      200,
      [
        { type: 'ADDED', object: thing('c', '6') },
        { type: 'BOOKMARK', object: thing(undefined, '9') },
      ],
    ],
    [429, [{ message: 'slow down' }], { 'retry-after': '7' }],
    [200, [{ type: 'ERROR', object: { code: 410 } }]],
    page(['b'], { resourceVersion: '20' }),
  );
  const [waitsMs, gone] = [[], []];
  const clock = { after: (ms, callback) => waitsMs.push(ms) && setImmediate(callback) && (() => {}) };
  const schema = z.object({ metadata: z.object({ name: z.string() }) }).transform(({ metadata }) => metadata.name);
  const source = {
    path: '/things',
    schema,
    keyOf: (name) => name,
    onChange: (name, isGone) => isGone && gone.push(name),
  };
  const mirror = startMirror(source, { api, clock, log: silent, signal });
  await vi.waitFor(() => expect(asked).toHaveLength(7), EVENTUALLY);
  expect(asked.map((each) => each.resourceVersion ?? `list ${each.continue}`)).toEqual([
    'list ',
    'list more',
    '5',
    '9',
    '9',
    'list ',
    '20',
  ]);
  expect([[...mirror.items.keys()], gone, waitsMs.includes(7000), mirror.isCurrent()]).toEqual([
    ['b'],
    ['a', 'c'],
    true,
    false,
  ]);
});

const agent = {
  username: 'system:serviceaccount:ns:agent',
  extra: { 'authentication.kubernetes.io/node-name': ['n1'] },
};

test.each([
  ["its own node's agent", {}, null],
  ['an expired token', { authenticated: undefined }, 401],
  ["a token for Kubernetes' own API", { audiences: ['https://kubernetes.default.svc'] }, 401],
  ['another pod on the node', { user: { ...agent, username: 'system:serviceaccount:ns:default' } }, 403],
  ['a token of no pod', { user: { ...agent, extra: undefined } }, 403],
])('joining with %s', async (_, changes, refusal) => {
  const { api } = await apiAnswering([
    201,
    [{ status: { authenticated: true, audiences: ['gpugate'], user: agent, ...changes } }],
  ]);
  const checked = createPodCheck(api, { namespace: 'ns', agentAccount: 'agent' })('a.b.c', 'n1');
  expect(
    await checked.then(
      () => null,
      ({ status }) => status,
    ),
  ).toBe(refusal);
});

test.each([
  [{}, {}, []],
  [{ hasGpuDevice: false }, { gpus: { error: { cause: 'missing' } } }, ['pod.gpu']],
  [{ hasRdmaDevice: false }, {}, ['pod.rdma']],
  [{ sharedMemoryFreeBytes: 64 * MiB }, {}, ['pod.shm']],
  [{}, { processes: { value: { agentMemlock: { bytes: 8 * MiB, exempt: false } } } }, ['pod.memlock']],
])('doctor explains a pod with %o and %o', (devices, more, codes) => {
  const facts = {
    pci: { value: { devices: [{ role: 'gpu' }] } },
    rdma: { value: { ports: [{}] } },
    devices: { value: { hasGpuDevice: true, hasRdmaDevice: true, sharedMemoryFreeBytes: 16 * GiB, ...devices } },
    ...more,
  };
  const cluster = { nodeOf: () => ({ gpus: [['nvidia.com/gpu', '8']] }) };
  expect(podProblemsOf('n1', facts, cluster).map(({ code }) => code)).toEqual(codes);
});

test.skipIf(spawnSync('curl', ['--version']).error)(
  'a placeholder makes room only once the agent has freed the node, and ends by itself without its lease',
  async () => {
    const socket = join(scratchDir(), 'lease.sock');
    const start = (lease = 'run/2') => spawn('sh', ['agent/deploy/placeholder.sh', socket, lease], { stdio: 'ignore' });
    expect(await once(start(), 'exit')).toEqual([0, null]);

    let finish;
    onTestFinished(
      await openLeaseSocket(
        socket,
        'run/2',
        () =>
          new Promise((resolve) => {
            finish = resolve;
          }),
      ),
    );
    expect(await once(start('run/1'), 'exit')).toEqual([0, null]);
    const child = start();
    const hasTrap = () => /^SigCgt:\s+\w*[4-7c-f]\w{3}$/m.test(readFileSync(`/proc/${child.pid}/status`, 'utf8'));
    await vi.waitUntil(hasTrap, EVENTUALLY);
    child.kill();
    await vi.waitUntil(() => finish, EVENTUALLY);
    expect(child.exitCode).toBeNull();
    finish();
    expect(await once(child, 'exit')).toEqual([0, null]);
  },
);

test("the chart is of this version's image", () => {
  expect(parse(readFileSync('deploy/helm/gpugate/Chart.yaml', 'utf8')).appVersion).toBe(VERSION);
});
