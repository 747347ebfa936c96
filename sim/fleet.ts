import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { z } from 'zod';
import { defaultAgentConfig } from '../agent/config.ts';
import { runAgentDaemon } from '../agent/daemon.ts';
import type { Host } from '../agent/host/host.ts';
import { type ServerOptions, startServer } from '../server/server.ts';
import { createLimiter } from '../shared/concurrency.ts';
import { createRestClient } from '../shared/rest-client.ts';
import { createSimFabric } from './fabric.ts';
import { createSimHost } from './host.ts';
import { machineOf } from './machine.ts';
import { nodeNumbers, type Scenario, topologyOf } from './scenario.ts';

const LOOPBACK = { host: '127.0.0.1', port: 0 };
const MAX_JOINING = 16;

export interface SimFleetOptions extends Partial<ServerOptions> {
  dataDir: string;
  log: ServerOptions['log'];
  /** Lets a test add faults of its own. */
  wrapHost?(host: Host, name: string): Host;
}

/** A real server and real agents, over real gRPC on loopback, with simulated machines behind them. */
export async function startSimFleet(scenario: Scenario, { wrapHost = (host) => host, ...options }: SimFleetOptions) {
  const { dataDir, log } = options;
  const server = await startServer({ listen: LOOPBACK, topology: topologyOf(scenario), ...options, simulated: true });
  const fabric = createSimFabric(scenario);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const daemons: Promise<void>[] = [];

  async function close(): Promise<void> {
    await server.close();
    stop.abort();
    await Promise.allSettled(daemons);
  }

  try {
    const admin = createRestClient({ url: server.url, token: server.adminToken });
    const { token: joinToken } = await admin('POST', '/v1/tokens', z.object({ token: z.string() }), { role: 'join' });
    const shared = {
      config: defaultAgentConfig(),
      listen: LOOPBACK,
      serverUrl: server.url,
      readJoinToken: () => joinToken,
      log,
      signal: stop.signal,
    };
    const startAgent = (number: number) =>
      new Promise<void>((onListed, reject) => {
        const machine = machineOf(scenario, number);
        const { name } = machine;
        const host = wrapHost(createSimHost(machine, fabric), name);
        daemons.push(
          runAgentDaemon({ ...shared, name, host, dataDir: join(dataDir, 'agents', name), onListed }).then(
            onListed,
            reject,
          ),
        );
      });
    const limit = createLimiter(MAX_JOINING);
    await Promise.all(nodeNumbers(scenario).map((number) => limit(() => startAgent(number))));
  } catch (error) {
    await close();
    throw error;
  }
  return { url: server.url, adminToken: server.adminToken, server, close };
}
