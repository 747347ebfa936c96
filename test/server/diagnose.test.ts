import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { askPort } from '../../agent/host/ports.ts';
import { nodesLines } from '../../cli/output/verdicts.ts';
import { readRas } from '../../server/diagnose/clues.ts';
import { parseRas } from '../../shared/formats/ras.ts';
import { HOUR_MS } from '../../shared/units.ts';
import { statFile } from '../../sim/procfs.ts';
import { fixture } from '../shared/formats/formats.ts';
import { liveFleetOf } from '../support/live.ts';

const named = ({ suspects }) => suspects.map(({ host, rank, blame }) => `${host} ${rank} ${blame}`);
const hung = (host) => ({ outcome: 'hung', suspects: [{ rank: 9, host, why: 'it never spoke' }] });

async function fleetOf(scenario, options = {}) {
  const fleet = await liveFleetOf(scenario, options);
  const diagnose = async (request = {}) =>
    (await fleet.call('POST', '/v1/diagnoses', { nodes: fleet.all, ...request })).body;
  return { ...fleet, diagnose, now: () => new Date(fleet.clock.nowMs()).toISOString() };
}

test("what befell the nodes in a job's time is one timeline, and outlasts a reboot and a restart", async () => {
  const fleet = await fleetOf({ nodes: 4 });
  fleet.machine(4).xid(92);
  await fleet.eventually(() => expect(fleet.node(4).findings).not.toEqual([]));
  await fleet.pass(60_000);
  const since = fleet.now();
  await fleet.pass(60_000);
  fleet.machine(1).xid(13);
  fleet.machine(3).xid(79);
  await fleet.becomes(3, { status: 'fail' });
  await fleet.pass(60_000);
  await fleet.reboot(3);
  await fleet.pass(10_000);
  await fleet.restartServer();

  const found = await fleet.eventually(async () => {
    const answer = await fleet.diagnose({ since, until: fleet.now(), ending: 'died' });
    expect(answer.timeline.at(-1)).toMatchObject({ hostlist: 'gpu0003' });
    return answer;
  });
  expect([found.outcome, named(found), found.suspects[0].status]).toEqual(['died', ['gpu0003 null node'], 'fail']);
  expect(found.timeline.map(({ hostlist, text }) => `${hostlist} ${text}`)).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^gpu0001 .*Xid .* 13/),
      expect.stringMatching(/^gpu0003 0000:15:00.0 logged Xid 79/),
      expect.stringMatching(/^gpu0003 it failed/),
      'gpu0003 it booted',
    ]),
  );
  expect(found.timeline.filter(({ hostlist }) => hostlist === 'gpu0004')).toEqual([]);
  expect(named(await fleet.diagnose({ since, until: fleet.now(), ending: 'finished' }))).toEqual([]);
});

test("a suspicion changes no status, counts once for each job, and not for the program's own error", async () => {
  const fleet = await fleetOf({ nodes: 3 });
  const until = fleet.now();
  for (const job of ['7', '7', '8'])
    expect(named(await fleet.diagnose({ job, until, log: hung('GPU0002.example.org') }))).toEqual([
      'gpu0002 9 unknown',
    ]);
  const errors = [{ id: 'outOfMemory', rank: 9, host: 'gpu0001', line: 'l' }];
  const own = await fleet.diagnose({
    job: '9',
    until,
    retest: true,
    log: { ...hung('gpu0001'), outcome: 'died', errors },
  });
  expect([named(own), own.retest]).toEqual([['gpu0001 9 job'], undefined]);
  expect((await fleet.get('/v1/history')).suspects).toMatchObject([{ name: 'gpu0002', times: 2 }]);
  expect([fleet.statuses(), fleet.denied()]).toEqual([Array(3).fill('untested'), []]);
});

test('a suspect with no agent is named, with what to do about it', async () => {
  const fleet = await fleetOf({ nodes: 1 });
  const { next } = await fleet.diagnose({ until: fleet.now(), log: hung('n4') });
  expect(next).toMatch(/^No agent has joined as n4\. /);
});

test('what befell most of the nodes names none of them', async () => {
  const fleet = await fleetOf({ nodes: 3 });
  const since = new Date(fleet.clock.nowMs() - 2 * HOUR_MS).toISOString();
  const { suspects, timeline } = await fleet.diagnose({ since, ending: 'died' });
  expect([suspects, timeline]).toMatchObject([[], [{ hostlist: fleet.all, text: 'it booted' }]]);
  expect((await fleet.call('POST', '/v1/diagnoses', { nodes: 'other' })).status).toBe(422);
});

test.each([
  ['stopped', 'frozen-json.txt', 'gpu0003 2 unknown'],
  ['behind', 'absent.txt', 'gpu0002 1 unknown'],
])('while a job hangs, the rank that is %s is placed on its node', async (_, report, suspect) => {
  const pids = [100, 2297, 1576, 103];
  const ports = new Set();
  const wrapHost = (host) => ({
    ...host,
    async ask(address) {
      ports.add(`${address.host}:${address.port}`);
      return { value: fixture(`nccl-ras/${report}`) };
    },
    files: { ...host.files, list: (path) => (path === '/proc' ? { value: pids.map(String) } : host.files.list(path)) },
  });
  const fleet = await fleetOf({ nodes: 4 }, { wrapHost });
  for (const [rank, pid] of pids.entries()) {
    const machine = fleet.machine(rank + 1);
    const process = `<process_info><pid>${pid}</pid><type>C</type></process_info>`;
    machine.editGpus = (xml) => xml.replace(/<processes>/, `$&${process}`);
    const isStopped = rank === 2 && report.startsWith('frozen');
    machine.files[`/proc/${pid}/stat`] = statFile(pid, 'python').replace(/\) \w /, isStopped ? ') T ' : ') S ');
    machine.files[`/proc/${pid}/environ`] = `SLURM_PROCID=0\0RANK=${rank}\0NCCL_RAS_ADDR=elsewhere:4000\0`;
  }
  let found: object;
  fleet.diagnose().then((answer) => {
    found = answer;
  });
  await fleet.ticking(() => expect(found).toBeDefined(), 100);
  expect([found.outcome, named(found), [...ports]]).toEqual(['hung', [suspect], ['localhost:4000']]);
});

test('a rank that is behind in a job that moves is no suspect', () => {
  const report = fixture('nccl-ras/absent.txt');
  const [first, second] = [report, report.replace(/operation (\d+)/g, 'operation 9$1')].map(parseRas);
  expect(readRas({ first, second })).toEqual({ outcome: 'running', clues: [] });
});

test('a port is asked until it closes, and a silent one until the deadline', async () => {
  const server = createServer((socket) =>
    socket.on('error', () => {}).on('data', (text) => text.includes('end') && socket.end('bye')),
  );
  await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
  onTestFinished(() => void server.close());
  const address = { host: '127.0.0.1', port: server.address().port };
  expect([await askPort(address, 'end', 60_000), await askPort(address, 'wait', 1)]).toMatchObject([
    { value: 'bye' },
    { error: { cause: 'timeout' } },
  ]);
});

test("[long] a retest waits for the job's nodes, and fails one that hangs only at the job's scale", async () => {
  const fleet = await fleetOf({ nodes: 9 }, { slurm: true, config: { live: { pollSeconds: 86_400 } } });
  expect((await fleet.run({ nodes: fleet.all, plan: 'standard' })).accepted).toBe(true);
  fleet.faults.push({ kind: 'at-scale', node: 2, minNodes: 8, symptom: 'hang' });
  expect((await fleet.run({ nodes: 'gpu0002', plan: 'quick', retest: true })).accepted).toBe(true);

  await fleet.stopAgent(2);
  await fleet.eventually(() => expect(fleet.node(2).silent).toBeDefined());
  const { retest } = await fleet.diagnose({
    nodes: 'gpu[0001-0008]',
    until: fleet.now(),
    log: hung('gpu0002'),
    retest: true,
  });
  const reaches = (expected) =>
    fleet.ticking(async () => expect(await fleet.get(`/v1/runs/${retest.id}`)).toMatchObject(expected), 500);
  await reaches({ progress: { stage: 'waiting', tasksDone: 8, tasksTotal: 9 } });
  expect((await fleet.run({ nodes: 'gpu0003', plan: 'quick', retest: true })).state, 'it holds no node meanwhile').toBe(
    'done',
  );

  await fleet.startAgent(2);
  await reaches({ state: 'done', nodes: [{ name: 'gpu0002', status: 'fail' }] });
  expect(fleet.statuses()).toEqual(['pass', 'fail', ...Array(7).fill('pass')]);
});

test('a quarantine denies the gate in any mode and across a restart, changes no status, and is audited', async () => {
  const fleet = await fleetOf({ nodes: 2 }, { config: { gate: { mode: 'observe' } } });
  const gate = () => fleet.get('/v1/nodes/gpu0001/gate');
  expect((await fleet.call('POST', '/v1/quarantine', { nodes: 'gpu0001', reason: ' ' })).status).toBe(400);
  expect((await fleet.call('POST', '/v1/quarantine', { nodes: 'gpu000[1,7]', reason: 'r' })).status).toBe(422);
  await fleet.call('POST', '/v1/quarantine', { nodes: 'gpu0001', reason: 'job 7\nhung' });
  await fleet.eventually(() => expect(fleet.savedGate(1)).toBe('deny quarantined: job 7 hung'));
  await fleet.restartServer();
  expect([await gate(), fleet.node(1).status, fleet.denied()]).toEqual([
    'deny quarantined: job 7 hung\n',
    'untested',
    ['gpu0001'],
  ]);
  expect(nodesLines([fleet.node(1)])[1]).toMatch(/^gpu0001 +untested +deny +- +quarantined; /);

  expect((await fleet.call('POST', '/v1/quarantine/release', { nodes: fleet.all })).body).toEqual({
    hostlist: 'gpu0001',
  });
  expect([await gate(), fleet.node(1).quarantine]).toEqual(['allow\n', undefined]);
  expect((await fleet.get('/v1/changes')).changes.map((change) => change.gate)).toEqual(['deny', 'allow']);
  expect((await fleet.get('/v1/audit?match=quarantine')).entries.map(({ action }) => action)).toEqual([
    'POST /v1/quarantine/release',
    'POST /v1/quarantine',
  ]);
});
