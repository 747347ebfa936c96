// What the reports and pages of a large simulated run cost.

import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { Agent, get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import Database from 'better-sqlite3';
import { z } from 'zod';
import { createRestClient } from '../../shared/rest-client.ts';
import { nodeName } from '../../sim/scenario.ts';
import { openBrowserOn, saveScreenshots } from '../support/browser.ts';
import { vendorCsvOf } from '../support/deliveries.ts';
import { STORED_RUN, serveStoredRun, storeSimulatedRun } from '../support/stored-run.ts';

const { values: flags } = parseArgs({
  options: {
    nodes: { type: 'string', default: '1024' },
    /** Keeps the simulated run there, and uses it again. */
    'data-dir': { type: 'string' },
    screenshots: { type: 'string' },
  },
});
const nodes = Number(flags.nodes);
const dataDir = flags['data-dir'] ?? mkdtempSync(join(tmpdir(), 'gpugate-bench-'));
const nodeAt = (share: number) => Math.ceil(share * nodes);
const [LIMIT_SECONDS, LIMIT_BYTES] = [5, 10e6];

async function timed<T>(work: () => T) {
  const startedAtMs = performance.now();
  return { value: await work(), seconds: (performance.now() - startedAtMs) / 1000 };
}

if (!existsSync(join(dataDir, 'gpugate.db'))) {
  console.log(`Simulating a run of ${nodes} nodes`);
  const faults = [
    ...[0.04, 0.2, 0.21, 0.52, 0.85].map((share, at) => ({
      kind: 'slow-nic',
      node: nodeAt(share),
      rail: at + 2,
      factor: 0.4 + at * 0.08,
    })),
    { kind: 'missing-gpu', node: nodeAt(0.4), rail: 2 },
    { kind: 'hang', node: nodeAt(0.63) },
    { kind: 'slow-uplink', leaf: Math.floor(nodeAt(0.28) / 32), rail: 1, factor: 0.6 },
  ];
  const digest = await storeSimulatedRun(dataDir, {
    nodes,
    nodesPerLeaf: 32,
    seed: 7,
    noise: 0.01,
    dipRate: 0.01,
    faults,
  });
  console.log(
    `As it ended: judging ${digest.judgeSeconds.toFixed(2)} s, then its digest ${digest.digestSeconds.toFixed(2)} s`,
  );
}

const server = await serveStoredRun(dataDir);
const authorization = `Bearer ${server.adminToken}`;
const agent = new Agent({ keepAlive: true });
const signIn = await fetch(`${server.url}/ui/sign-in`, {
  method: 'POST',
  body: `token=${server.adminToken}`,
  redirect: 'manual',
});
const cookie = signIn.headers.get('set-cookie').split(';')[0];

/** Counts the bytes, and keeps none. */
const sizeOf = (path: string) =>
  new Promise<number>((resolve, reject) => {
    get(server.url + path, { agent, headers: { authorization, cookie } }, async (response) => {
      let bytes = 0;
      for await (const chunk of response) bytes += chunk.length;
      if (response.statusCode === 200) resolve(bytes);
      else reject(new Error(`${path} answered ${response.statusCode}`));
    }).on('error', reject);
  });

async function measured(name: string, work: () => Promise<number>) {
  const { value: bytes, seconds } = await timed(work);
  console.log(`${name.padEnd(34)} ${seconds.toFixed(2).padStart(6)} s ${(bytes / 1e6).toFixed(2).padStart(7)} MB`);
  return { seconds, bytes };
}

const rest = createRestClient({ url: server.url, token: server.adminToken });
await rest('POST', '/v1/deliveries', z.unknown(), {
  name: 'bench',
  vendorCsv: vendorCsvOf(nodes),
  profile: 'h800-sxm',
});
const pages = { fleet: '/ui', node: `/ui/nodes/${nodeName(nodeAt(0.04))}`, run: `/ui/runs/${STORED_RUN}` };

// Before the agents, which are not there, show as silent.
if (flags.screenshots) {
  const browser = await openBrowserOn(server.url);
  const paths = {
    ...pages,
    ...Object.fromEntries(['fabric', 'repairs', 'runs', 'deliveries'].map((name) => [name, `/ui/${name}`])),
    'held-up': `/ui/nodes/${nodeName(nodeAt(0.28))}`,
    attempt: `/ui/runs/${STORED_RUN}/attempts/0.0`,
    ticket: `${pages.node}/report`,
    delivery: '/ui/deliveries/bench',
    report: '/ui/deliveries/bench/report',
  };
  for (const width of [1280, 390])
    for (const colorScheme of ['light', 'dark']) {
      const page = await browser.signedIn(server.adminToken, { viewport: { width, height: 800 }, colorScheme });
      const { seconds } = await timed(() => page.goto('/ui'));
      console.log(`Fleet loads in Chromium in ${seconds.toFixed(2)} s, at ${width} px`);
      const named = Object.entries(paths).map(([name, path]) => [`${name}-${width}-${colorScheme}`, path]);
      await saveScreenshots(page, flags.screenshots, Object.fromEntries(named));
    }
  await browser.close();
}

const report = (format: string) => () => sizeOf(`/v1/runs/${STORED_RUN}/report?format=${format}`);
// The server has only just started, and is dialling every node.
await delay(3000);
const results = [];
for (const format of ['html', 'json', 'junit', 'csv'])
  results.push(await measured(`report, ${format}`, report(format)));
await measured('bundle', report('bundle'));

await measured('delivery, status', () => sizeOf('/v1/deliveries/bench'));
results.push(await measured('delivery, report, html', () => sizeOf('/v1/deliveries/bench/report')));
for (const [name, path] of Object.entries({ metrics: '/metrics', ...pages })) {
  await measured(`${name}, first`, () => sizeOf(path));
  await measured(`${name}, again`, () => sizeOf(path));
}

const db = new Database(join(dataDir, 'gpugate.db'));
db.exec('DELETE FROM digests');
db.close();
await measured('report, html, with no digest saved', report('html'));

await rest('DELETE', '/v1/deliveries/bench', z.unknown());
await server.close();
if (!flags['data-dir']) rmSync(dataDir, { recursive: true });
const isMet = results.every(({ seconds, bytes }) => seconds <= LIMIT_SECONDS && bytes <= LIMIT_BYTES);
console.log(
  `Every format within ${LIMIT_SECONDS} s and ${LIMIT_BYTES / 1e6} MB: ${isMet ? 'yes' : 'NO'}. The hardware is simulated.`,
);
process.exit(isMet ? 0 : 1);
