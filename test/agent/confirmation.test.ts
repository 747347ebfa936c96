import { lstatSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentConfigSchema } from '../../agent/config.ts';
import { startWatcher } from '../../agent/live/watcher.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { SetGateRequest } from '../../shared/gen/gpugate/v1/agent.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { EVENTUALLY, manualClock } from '../support/clock.ts';
import { silent } from '../support/fleet.ts';
import { liveFleetOf } from '../support/live.ts';
import { scratchDir } from '../support/scratch.ts';

const confirmedIn = (folder) => readFileSync(join(folder, 'confirmed'), 'utf8').split('\n')[0];

/** An agent whose heartbeats the test answers, when it likes. */
async function watchedAgent(dir = scratchDir()) {
  const clock = manualClock();
  const scenario = scenarioSchema.parse({ nodes: 1 });
  const host = createSimHost(machineOf(scenario, 1), createSimFabric(scenario), clock);
  const node = { name: 'n1', host, config: agentConfigSchema.parse({}) };
  const dataDir = openDataDir(dir);
  const watcher = await startWatcher({ node, dataDir, log: silent, isLeased: () => false, hasJoined: false });
  onTestFinished(watcher.close);
  const stream = new AbortController();
  const heartbeats = [];
  watcher.watch((heartbeat) => heartbeats.push(heartbeat), stream.signal);
  const next = () => vi.waitUntil(() => heartbeats.shift(), EVENTUALLY);
  const setGate = (answer) => watcher.setGate({ ...SetGateRequest.decode(Buffer.alloc(0)), answer });
  await setGate('allow');
  return { clock, dir, stream, next, setGate, close: watcher.close, confirmed: () => confirmedIn(dir) };
}

test('a confirmation dates from the heartbeat that asked for it, however late it is read', async () => {
  const { clock, next, confirmed } = await watchedAgent();
  await next();
  clock.advance(10_900);
  const heartbeat = await next();
  expect(confirmed()).toBe('');
  clock.advance(60_000);
  heartbeat.confirm('allow');
  expect(confirmed()).toBe('n1 simulated 10');
});

test.each([
  ['a deny by call', ({ setGate }) => setGate('deny x')],
  ['a deny in a reply', (_, heartbeat) => heartbeat.confirm('deny x')],
  [
    'a deny that overtakes an allow',
    ({ setGate }, heartbeat) => setGate('deny x').then(() => heartbeat.confirm('allow')),
  ],
  ['the end of the stream', ({ stream }, heartbeat) => [stream.abort(), heartbeat.confirm('allow')]],
  ["the agent's stop", ({ close }, heartbeat) => [close(), heartbeat.confirm('allow')]],
])('%s ends a confirmation at once', async (_, act) => {
  const agent = await watchedAgent();
  const heartbeat = await agent.next();
  heartbeat.confirm('allow');
  expect(agent.confirmed()).toBe('n1 simulated 0');
  await act(agent, heartbeat);
  expect(agent.confirmed()).toBe('');
});

test("a killed agent's confirmation ends with the next start, and under systemd they stay off the disk", async () => {
  const [dir, memory] = [scratchDir(), scratchDir()];
  writeFileSync(join(dir, 'confirmed'), 'n1 simulated 0\n');
  vi.stubEnv('RUNTIME_DIRECTORY', memory);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { next, confirmed } = await watchedAgent(dir);
  expect([confirmed(), lstatSync(join(dir, 'confirmed')).isSymbolicLink()]).toEqual(['', true]);
  (await next()).confirm('allow');
  expect(readFileSync(join(memory, 'n1.confirmed'), 'utf8')).toBe('n1 simulated 0\n');
});

test('[long] the server confirms each heartbeat, until it denies or is gone', async () => {
  const { dataDir, pass, eventually, machine, stopServer, savedGate } = await liveFleetOf({ nodes: 2 });
  const confirmed = () => ['gpu0001', 'gpu0002'].map((name) => confirmedIn(join(dataDir, 'agents', name)));
  await eventually(() => expect(confirmed()).toEqual(['gpu0001 gpu0001-0 5000', 'gpu0002 gpu0002-0 5000']));
  machine(2).xid(79);
  await eventually(() => expect(savedGate(2)).toMatch(/^deny kernel\.xid/));
  await pass(10_000);
  await eventually(() => expect(confirmed()).toEqual(['gpu0001 gpu0001-0 5010', '']));
  await stopServer();
  await eventually(() => expect(confirmed()).toEqual(['', '']));
});
