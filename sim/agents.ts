import { join } from 'node:path';
import pLimit from 'p-limit';
import { z } from 'zod';
import { defaultAgentConfig } from '../agent/config.ts';
import { runAgentDaemon } from '../agent/daemon.ts';
import type { Host } from '../agent/host/host.ts';
import type { Log } from '../shared/log.ts';
import type { RestOptions } from '../shared/rest-client.ts';
import { createRestClient } from '../shared/rest-client.ts';
import { createSimFabric } from './fabric.ts';
import { createSimHost } from './host.ts';
import { machineOf } from './machine.ts';
import type { Scenario } from './scenario.ts';
import { nodeName, nodeNumbers, storageOf } from './scenario.ts';

export const LOOPBACK = { host: '127.0.0.1', port: 0 };
const MAX_JOINING = 16;

export interface SimAgentOptions {
  /** With an admin token. */
  server: RestOptions;
  dataDir: string;
  log: Log;
  /** Lets a test add faults of its own. */
  wrapHost?(host: Host, name: string): Host;
}

/** A real agent for each of a scenario's machines, all in this process. */
export function createSimAgents(
  scenario: Scenario,
  { server, dataDir, log, wrapHost = (host) => host }: SimAgentOptions,
) {
  const fabric = createSimFabric(scenario);
  const daemons = new Map<number, { stop: AbortController; ended: Promise<void> }>();
  let joinToken = '';

  const start = (number: number) =>
    new Promise<void>((onListed, reject) => {
      const machine = machineOf(scenario, number);
      const { name } = machine;
      const stop = new AbortController();
      const ended = runAgentDaemon({
        name,
        host: wrapHost(createSimHost(machine, fabric), name),
        config: { ...defaultAgentConfig(), storage: storageOf(scenario) },
        dataDir: join(dataDir, 'agents', name),
        listen: LOOPBACK,
        serverUrl: server.url,
        readJoinToken: () => joinToken,
        log,
        signal: stop.signal,
        onListed,
      }).then(onListed, reject);
      daemons.set(number, { stop, ended });
    });

  async function stop(number: number): Promise<void> {
    daemons.get(number)?.stop.abort();
    await daemons.get(number)?.ended;
  }

  fabric.loseAgent = (name) => void stop(nodeNumbers(scenario).map(nodeName).indexOf(name) + 1);

  return {
    start,
    stop,
    async startAll(): Promise<void> {
      const admin = createRestClient(server);
      joinToken = (await admin('POST', '/v1/tokens', z.object({ token: z.string() }), { role: 'join' })).token;
      await pLimit(MAX_JOINING).map(nodeNumbers(scenario), start);
    },
    stopAll: () => Promise.all([...daemons.keys()].map(stop)),
  };
}
