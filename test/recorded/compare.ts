// Guards a reshaping of the server: all that users can see of these seeded runs must stay as recorded.
// `node scripts/run-ts.mjs test/recorded/compare.ts [--record] [NAME...]`. The whole texts are left in build/recorded.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { reasonsAgainst } from '../../server/engine/verdict/status.ts';
import { answerOn } from '../../server/report/attempts.ts';
import { buildReport } from '../../server/report/build.ts';
import { csvOf } from '../../server/report/csv.ts';
import { judgeAgain } from '../../server/report/judge-again.ts';
import { junitOf } from '../../server/report/junit.ts';
import { digestIn } from '../../server/report/load.ts';
import { pairsSoFar } from '../../server/report/pairs-so-far.ts';
import { previewOf } from '../../server/runs/preview.ts';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { heatmapsOf } from '../../server/web/charts/sections.tsx';
import { htmlOf } from '../../server/web/report-page.tsx';
import { compressHostlist } from '../../shared/hostlist.ts';
import { createLog } from '../../shared/log.ts';
import { manualClock } from '../support/clock.ts';
import { profileOf, simulate } from '../support/in-process.ts';

const START_MS = Date.parse('2026-01-01T00:00:00Z');
const nobody = createServer((socket) => socket.destroy()).unref();
await once(nobody.listen(0, '127.0.0.1'), 'listening');
const h800 = (more) => ({ extends: 'h800-sxm', ...more });
const fleet = (faults, more = {}) => ({ nodes: 4, nodesPerLeaf: 4, seed: 5, noise: 0.01, faults, ...more });
const on2 = (kind, more = {}) => ({ kind, node: 2, ...more });
const port = (kind, more = {}) => on2(kind, { rail: 3, ...more });
const one = (fault, options = {}, more = {}) => [[fleet([fault], more), options]];
const half = { factor: 0.5 };
const twoLeaves = { nodes: 8 };
const roce = { fabric: 'roce' };
const lossless = { profile: h800({ roce: { priority: 3, ecn: true } }) };
const perftest = {
  profile: h800({ rdma: { write: { minShare: 0.9, maxLatencyUs: 3 }, loopback: { minShare: 0.8 } } }),
};
const tcp = { gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 15 } };
const burnIn = { plan: 'burn-in', options: { durationSeconds: 40 } };
const three = { nodes: 3 };

function dcgm(...statuses) {
  const asked = new Map();
  const report = (status) => {
    const results = Array.from({ length: 8 }, (_, entity_id) => ({ entity_group: 'GPU', entity_id, status }));
    const test_categories = [{ category: 'Hardware', tests: [{ name: 'memory', results }] }];
    return status ? JSON.stringify({ 'DCGM Diagnostic': { test_categories } }) : 'Error: unable to connect';
  };
  const wrapHost = (host, name) => ({
    ...host,
    async run(command) {
      if (command.args[0] !== 'diag') return host.run(command);
      const own = statuses[Number(name.slice(3)) - 1];
      asked.set(name, (asked.get(name) ?? -1) + 1);
      return { value: { exitCode: 0, stdout: report(own[asked.get(name)]), stderr: '' } };
    },
  });
  return { wrapHost, plan: 'quick', profile: h800({ dcgm: { enabled: true } }) };
}

/** Each is a row of runs on one fleet. */
const CASES = {
  healthy: [[fleet([], { nodes: 6, dipRate: 0.03 }), {}]],
  quick: [[fleet([]), { plan: 'quick' }]],
  alone: [[fleet([], { nodes: 1 }), { scope: 'node' }]],
  probes: one(port('port-down'), { scope: 'probes' }),
  only: one(port('slow-nic', half), { options: { only: ['rail'] } }),
  'all-pairs': one(port('bad-path', { other: 3, ...half }), { options: { pairs: 'all' } }, { nodes: 5 }),
  'slow-nic-mended': [...one(port('slow-nic', half)), [fleet([]), { plan: 'quick' }], [fleet([]), {}]],
  'slow-adapter': one(port('slow-adapter', half), {}, { nodes: 6 }),
  'slow-gpudirect': one(port('slow-gpudirect', half), perftest),
  'perftest-slow-nic': one(port('slow-nic', half), perftest),
  'perftest-latency': [[fleet([], three), { profile: h800({ rdma: { write: { maxLatencyUs: 1 } } }), plan: 'quick' }]],
  'intermittent-nic': one(port('intermittent-nic', { ...half, rate: 0.6 }), burnIn),
  'swapped-cables': one(port('swapped-cables'), { plan: 'quick' }, { ...roce, lldp: true, nodes: 6, nodesPerLeaf: 6 }),
  'bad-cable': [...one(port('bad-cable')), [fleet([]), {}]],
  'discarding-nic': one(port('discarding-nic'), lossless, roce),
  'slow-uplink': one({ kind: 'slow-uplink', leaf: 1, rail: 2, ...half }, {}, { nodes: 12 }),
  'unknown-uplink': one({ kind: 'slow-uplink', leaf: 1, rail: 2, ...half }, { knowsTopology: false }, twoLeaves),
  'slow-leaf': one({ kind: 'slow-leaf', leaf: 0, rail: 2, ...half }, {}, twoLeaves),
  'no-pfc': one({ kind: 'no-pfc', leaf: 0, rail: 1 }, lossless, roce),
  'isolated-rail': one({ kind: 'isolated-rail', rail: 4 }, { profile: h800({ rdma: { crossRail: true } }) }, three),
  oversubscribed: one({ kind: 'oversubscribed', ratio: 2 }, {}, twoLeaves),
  'slow-fleet': one({ kind: 'slow-fleet', ...half }, { plan: 'quick' }),
  'hang-at-scale': [...one(on2('at-scale', { minNodes: 4 }), {}, { nodes: 6 }), [fleet([], three), {}]],
  'slow-at-scale': one(on2('at-scale', { minNodes: 3, symptom: 'slow' }), {}, { nodes: 6 }),
  'error-at-scale': one(on2('at-scale', { minNodes: 3, symptom: 'error' }), {}, { nodes: 5 }),
  'lost-agent': one(on2('lost-agent')),
  'slow-gpu': one(port('slow-gpu', half), {}, three),
  'slow-pcie': one(port('slow-pcie'), {}, { nodes: 5 }),
  'hot-gpu': one(port('hot-gpu'), { plan: 'quick' }, three),
  'decaying-gpu': one(port('decaying-gpu'), burnIn, three),
  'corrupting-gpu': [...one(port('corrupting-gpu', { afterRounds: 3 }), burnIn, three), [fleet([], three), {}]],
  'bad-memory': one(port('bad-memory'), { plan: 'quick' }, three),
  hang: one(on2('hang')),
  'wrong-data': one(on2('wrong-data')),
  'slow-tcp': one(on2('slow-tcp', half), { profile: tcp }),
  'ping-limit': [[fleet([], three), { profile: { networks: { management: { interface: 'eth0', maxLatencyUs: 9 } } } }]],
  'slow-nvlink': one(on2('slow-nvlink', half), {}, { nodes: 5 }),
  'missing-gpu': [[fleet([], three), { plan: 'quick' }], ...one(port('missing-gpu'), { plan: 'quick' }, three)],
  'missing-port': one(port('missing-port'), {}, three),
  'port-down': [...one(port('port-down')), [fleet([]), {}]],
  'switch-down': [
    [
      fleet(
        [1, 2, 3].map((node) => ({ kind: 'port-down', node, rail: 1 })),
        three,
      ),
      {},
    ],
  ],
  xid: [...one(on2('xid', { code: 79 }), { plan: 'quick' }, three), [fleet([], three), { plan: 'quick' }]],
  'no-verbs': one(on2('no-verbs')),
  'no-gpudirect': one(on2('no-gpudirect')),
  'no-nccl': one(on2('no-nccl'), {}, three),
  dcgm: [[fleet([], { nodes: 5 }), dcgm(['Pass'], ['Fail', 'Fail'], ['Fail', 'Pass', 'Pass'], ['Skip'], [])]],
};

const OTHER = profileOf(h800({ nccl: { rails: { minShare: 0.95 }, allNodes: { minBusbwGBps: { broadcast: 9 } } } }));

async function textsOf(runs) {
  const dataDir = mkdtempSync(join(tmpdir(), 'recorded-'));
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  const clock = manualClock(START_MS);
  const texts = {};
  const json = (name, value) => Object.assign(texts, { [name]: JSON.stringify(value, null, 1) });
  let records = new Map();

  for (const [index, [scenario, options]] of runs.entries()) {
    const id = `20260101-0000000${index}`;
    const writes = [];
    const sent = [];
    const agents = new Map();
    const journal = {
      addRound: (round) => writes.push(() => store.evidence.addRound(id, round)) && clock.advance(100),
      addAttempt: (attempt, answers) =>
        writes.push(() => store.evidence.addAttempt(id, { ...attempt, endedAtMs: attempt.endedAtMs + 50 }, answers)),
    };
    const wrapAgent = (agent, name) => {
      agents.set(name, agent);
      const preparePeer = (request) => sent.push(`${name} ${JSON.stringify(request)}`) && agent.preparePeer(request);
      return { ...agent, preparePeer };
    };
    const result = await simulate(scenario, { ...options, journal, wrapAgent, clock, records });
    const named = (value) => JSON.parse(JSON.stringify(value).replaceAll('"run":"test"', `"run":"${id}"`));
    const { spec, nodes, fabric, pairRounds } = result;
    const reasons = reasonsAgainst(nodes, fabric, false);
    const at = new Date(clock.nowMs()).toISOString();
    const run = named({
      ...{ id, state: 'done', accepted: reasons.length === 0, reasons, simulated: true, pairRounds, nodes },
      fabric: fabric.map((finding) => ({ ...finding, run: id })),
      ...{ plan: spec.plan, hostlist: compressHostlist(spec.nodes), startedAt: at, endedAt: at },
    });
    records = new Map([...records, ...[...result.records].map(([name, record]) => [name, named(record)])]);
    store.transaction(() => {
      store.runs.add(run, spec, { idempotencyKey: null, requestHash: '' });
      for (const write of writes) write();
      store.runs.update(run);
      for (const [name, record] of records) store.records.put(name, record);
      for (const name of spec.nodes)
        store.agents.put({ name, keyHash: name, host: '127.0.0.1', port: nobody.address().port });
      store.acceptance.digests.put(id, digestIn(store, id));
    });

    const report = buildReport(store, { kind: 'run', id });
    json(`${index}.run`, run);
    json(
      `${index}.tasks`,
      store.evidence.attemptsOf(id).map(({ round, stage, task }) => JSON.stringify([round, stage, sorted(task)])),
    );
    json(
      `${index}.sent`,
      sent.map((line) => line.replace(/\{.*/, (text) => JSON.stringify(sorted(JSON.parse(text))))).sort(),
    );
    json(`${index}.attempts`, answerOn(store, { kind: 'attempts', id }));
    json(`${index}.report`, report);
    json(`${index}.judged`, judgeAgain(store, run, OTHER).run);
    json(`${index}.preview`, await previewOf(spec, (name) => agents.get(name)));
    texts[`${index}.html`] = htmlOf(report);
    texts[`${index}.csv`] = csvOf(report);
    texts[`${index}.junit`] = junitOf(report);
    texts[`${index}.heatmaps`] = heatmapsOf(pairsSoFar(store, id));
  }
  store.close();

  const listen = { host: '127.0.0.1', port: 0 };
  const server = await startServer({ dataDir, listen, log: createLog('silent'), simulated: true, clock });
  const signedIn = await fetch(`${server.url}/ui/sign-in`, {
    method: 'POST',
    body: `token=${server.adminToken}`,
    redirect: 'manual',
  });
  const headers = { authorization: `Bearer ${server.adminToken}`, cookie: signedIn.headers.get('set-cookie') };
  // The agents are gone, and when the server notices that is chance.
  while (server.fleet.names().some((name) => !server.fleet.verdictOf(name).silent)) await new Promise(setImmediate);
  for (const path of [
    '/v1/nodes',
    '/metrics',
    '/v1/history',
    '/ui',
    `/ui/nodes/${server.fleet.names().slice(0, 2).at(-1)}`,
  ])
    texts[path.slice(1).replaceAll('/', '-')] = await (await fetch(server.url + path, { headers })).text();
  await server.close();
  rmSync(dataDir, { recursive: true });
  return texts;
}

const sorted = (value) =>
  JSON.parse(JSON.stringify(value), (_, inner) =>
    inner?.constructor === Object
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );

const FILE = 'test/recorded/digests.json';
const isRecording = process.argv.includes('--record');
const wanted = process.argv.slice(2).filter((name) => name in CASES);
const recorded = existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : {};
const folder = join('build/recorded', isRecording ? 'before' : 'after');
mkdirSync(folder, { recursive: true });
let differences = 0;
for (const name of wanted.length > 0 ? wanted : Object.keys(CASES)) {
  for (const [part, text] of Object.entries(await textsOf(CASES[name]))) {
    const key = `${name}.${part}`;
    const digest = createHash('sha256').update(text).digest('hex').slice(0, 16);
    writeFileSync(join(folder, key), text.replaceAll('><', '>\n<'));
    if (isRecording) recorded[key] = digest;
    else if (recorded[key] !== digest) console.log(`differs: ${key} (${++differences})`);
  }
}
if (isRecording) writeFileSync(FILE, `${JSON.stringify(recorded, null, 2)}\n`);
console.log(`${differences} of ${Object.keys(recorded).length} recorded texts differ`);
process.exitCode = Number(differences > 0);
