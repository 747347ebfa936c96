import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { digestOf } from '../../server/engine/digest/digest.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { reasonsAgainst } from '../../server/engine/verdict/status.ts';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { createLog } from '../../shared/log.ts';
import { simulate } from './in-process.ts';

export const STORED_RUN = '20260101-00000001';

/** Simulates a run in process, without gRPC, and leaves it in a server's data directory. For fleets too large to start. */
export async function storeSimulatedRun(dataDir: string, scenario) {
  const writes = [];
  const journal = {
    addRound: (round) => writes.push((store) => store.evidence.addRound(STORED_RUN, round)),
    addAttempt: (attempt, answers) =>
      void writes.push((store) => store.evidence.attemptWriter(STORED_RUN)(attempt, answers)),
  };
  const { spec, attempts, nodes, fabric, records, pairRounds } = await simulate(scenario, { journal, profile: null });
  const reasons = reasonsAgainst(nodes, fabric, false);
  const now = new Date().toISOString();
  const named = (value) => JSON.parse(JSON.stringify(value).replaceAll('"run":"test"', `"run":"${STORED_RUN}"`));
  const run = named({
    id: STORED_RUN,
    state: 'done',
    accepted: reasons.length === 0,
    reasons,
    simulated: true,
    pairRounds,
    nodes,
    fabric: fabric.map((finding) => ({ ...finding, run: STORED_RUN })),
    plan: spec.plan,
    hostlist: compressHostlist(spec.nodes),
    startedAt: now,
    endedAt: now,
  });

  mkdirSync(dataDir, { recursive: true });
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  store.transaction(() => {
    store.runs.add(run, spec, { idempotencyKey: null, requestHash: '' });
    for (const write of writes) write(store);
    store.runs.update(run);
    for (const [name, record] of records) store.records.put(name, named(record));
  });

  const times = [performance.now()];
  const { cohorts } = judgeRun(CATALOGUE, spec, attempts);
  times.push(performance.now());
  store.acceptance.digests.put(STORED_RUN, digestOf(cohorts));
  times.push(performance.now());
  store.close();
  return { judgeSeconds: (times[1] - times[0]) / 1000, digestSeconds: (times[2] - times[1]) / 1000 };
}

/** Serves such a directory. Its nodes have no agents, so they are listed at a port of our own that never answers. */
export async function serveStoredRun(dataDir: string) {
  const sink = createServer((socket) => socket.on('error', () => {}).resume());
  await once(sink.listen(0, '127.0.0.1'), 'listening');
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  const { nodes, topology } = store.acceptance.runs.specOf(STORED_RUN);
  store.transaction(() => {
    for (const name of nodes) store.agents.put({ name, keyHash: name, host: '127.0.0.1', port: sink.address().port });
  });
  store.close();
  const server = await startServer({
    dataDir,
    listen: { host: '127.0.0.1', port: 0 },
    log: createLog('error'),
    simulated: true,
    topology,
  });
  return { ...server, close: () => server.close().finally(() => sink.close()) };
}
