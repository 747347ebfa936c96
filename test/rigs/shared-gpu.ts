import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { measureNccl } from '../../server/engine/kit/nccl/measure.ts';
import type { NcclStep, NcclTask } from '../../server/engine/kit/nccl/task.ts';
import type { Attempt } from '../../server/engine/model/run.ts';
import { createDialler } from '../../server/fleet/remote-agent.ts';
import { type Answer, execute } from '../../server/runs/execute.ts';
import { createRunLeases } from '../../server/runs/leases.ts';
import { systemClock } from '../../shared/clock.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { createSandbox } from '../support/processes.ts';

export const NODES = ['n1', 'n2', 'n3', 'n4'];

export const everyNode = (verdict: string, odd = {}) => ({
  ...Object.fromEntries(NODES.map((node) => [node, verdict])),
  ...odd,
});

/** Its processes end with the rig, so that none is left holding the GPU. */
export function createRigSandbox() {
  const sandbox = createSandbox();
  for (const event of ['SIGINT', 'SIGTERM']) process.once(event, () => sandbox.close().then(() => process.exit(1)));
  return sandbox;
}

/** A server and four agent processes that pose as four hosts on one real GPU. */
export async function startSharedGpuFleet(ncclLibrary: string) {
  const sandbox = createRigSandbox();
  const server = await sandbox.startServer();
  const agents = new Map<string, Awaited<ReturnType<typeof server.startAgent>>>();

  async function restartAgent(name: string, test = {}, more = {}) {
    await agents.get(name)?.stop();
    const config = sandbox.write(`${name}.yaml`, {
      ...more,
      nccl: { library: ncclLibrary },
      test: { sharedGpu: true, ...test },
    });
    agents.set(name, await server.startAgent(name, ['--config', config]));
  }
  await Promise.all(NODES.map((name) => restartAgent(name)));

  /** Runs single benchmarks over gRPC under one lease, with the server's own executor and certificate. */
  async function lease() {
    const read = (name: string) => readFileSync(join(sandbox.dir, 'server', name), 'utf8');
    const dial = createDialler(read('ca.pem'), {
      keyPem: read('grpc-client.pem'),
      certificatePem: read('grpc-client.pem'),
    });
    const remotes = new Map([...agents].map(([name, { port }]) => [name, dial(name, { host: '127.0.0.1', port })]));
    const agentOf = (name: string) => remotes.get(name) as ReturnType<typeof dial>;
    const leases = createRunLeases({ holder: 'rig', epoch: 1 }, agentOf, systemClock);
    const [gpu] = openFacts((await agentOf('n1').probe({ kinds: ['gpus'] })).facts).gpus?.value?.gpus ?? [];
    if (!gpu) throw new Error('this needs an NVIDIA GPU');
    const gpus = [{ pciAddress: gpu.pciAddress as string, uuid: gpu.uuid as string }];
    let round = 0;

    return {
      gpu,
      async collectives(nodes: string[], steps: NcclStep[], overrides: Partial<NcclTask> = {}) {
        const members = nodes.map((node) => ({ node, gpus, ports: [] }));
        const task: NcclTask = {
          kind: 'nccl',
          members,
          steps,
          warmupIterations: 5,
          iterations: 20,
          settings: {},
          deadlineMs: 60_000,
          ...overrides,
        };
        const context = {
          agentOf,
          leases,
          round: ++round,
          peerId: String(round),
          signal: new AbortController().signal,
          onProgress() {},
        };
        const results: Answer[] = await execute(task, context);
        const attempt: Attempt<NcclTask> = {
          round,
          index: 0,
          stage: 'pairs',
          task,
          startedAtMs: 0,
          endedAtMs: 0,
          results,
        };
        return measureNccl(attempt);
      },
      async release() {
        await leases.releaseAll();
        for (const remote of remotes.values()) remote.close();
      },
    };
  }

  return { sandbox, server, agents, restartAgent, lease };
}
