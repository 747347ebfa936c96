import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { reasonsAgainst } from '../../server/judge/run-reasons.ts';
import { openStore } from '../../server/store/store.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { simulate } from './in-process.ts';

export const STORED_RUN = '20260101-00000001';

/** Simulates a run in process, without gRPC, and leaves it in a server's data directory. For fleets too large to start. */
export async function storeSimulatedRun(dataDir: string, scenario) {
  const writes = [];
  const journal = {
    addRound: (round) => writes.push((store) => store.evidence.addRound(STORED_RUN, round)),
    addAttempt: (attempt, answers) => writes.push((store) => store.evidence.addAttempt(STORED_RUN, attempt, answers)),
  };
  const { spec, nodes, fabric, records, pairRounds } = await simulate(scenario, { journal, profile: null });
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
    store.runs.finish(run);
    for (const [name, record] of records) store.records.put(name, named(record));
  });
  store.close();
}
