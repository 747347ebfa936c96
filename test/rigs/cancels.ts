import assert from 'node:assert/strict';
import { existsSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { startSimFleet } from '../../sim/fleet.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { until } from './cases.ts';

const SCENARIO = { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] };

/** On simulated machines, which have the stages that need GPUs. Each stage is cancelled as it starts, and again once under way. */
export async function cancelAtEveryStage(): Promise<void> {
  const workers = [];
  let onRound = (_stage: string, _id: string) => {};
  const write = (line: string) => {
    const { msg, stage, run } = JSON.parse(line);
    if (msg === 'round started') onRound(stage, run);
  };
  const wrapHost = (host) => ({ ...host, startWorker: (env) => workers[workers.push(host.startWorker(env)) - 1] });
  const dataDir = mkdtempSync(join(tmpdir(), 'gpugate-test-'));
  const { server, close } = await startSimFleet(scenarioSchema.parse(SCENARIO), {
    dataDir,
    log: pino({}, { write }),
    wrapHost,
  });
  const { runs, fleet } = server;

  async function run() {
    const { id } = runs.start({ nodes: fleet.names(), profile: null, plan: 'standard' });
    await until('the run has ended', () => runs.activeCount() === 0, { seconds: 120 });
    assert.deepEqual(
      workers.filter((worker) => worker.isAlive()),
      [],
      'no worker is left',
    );
    assert.deepEqual(
      fleet.names().filter((name) => existsSync(join(dataDir, 'agents', name, 'lease.sock'))),
      [],
      'no lease is left',
    );
    assert.deepEqual(
      runs.get(id).nodes.map(({ status }) => status),
      ['pass', 'fail', 'pass', 'pass'],
    );
    return runs.get(id);
  }

  try {
    const stages = new Set<string>();
    onRound = (stage) => void stages.add(stage);
    await run();
    console.log(`  ${[...stages].join(', ')}`);
    for (const wanted of stages) {
      for (const defer of [queueMicrotask, setImmediate]) {
        onRound = (stage, id) => void (stage === wanted && defer(() => runs.cancel(id)));
        assert.equal((await run()).state, 'cancelled', `in the stage ${wanted}`);
      }
    }
  } finally {
    await close();
  }
}
