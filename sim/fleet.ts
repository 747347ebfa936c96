import { join } from 'node:path';
import { z } from 'zod';
import { defaultAgentConfig } from '../agent/config.ts';
import { runAgentDaemon } from '../agent/daemon.ts';
import type { Host } from '../agent/host/host.ts';
import { serverConfigSchema } from '../server/config.ts';
import { type ServerOptions, startServer } from '../server/server.ts';
import { createLimiter } from '../shared/concurrency.ts';
import { createRestClient } from '../shared/rest-client.ts';
import { createSimFabric } from './fabric.ts';
import { createSimHost } from './host.ts';
import { machineOf } from './machine.ts';
import { nodeName, nodeNumbers, type Scenario, topologyOf } from './scenario.ts';

const LOOPBACK = { host: '127.0.0.1', port: 0 };
const MAX_JOINING = 16;

export interface SimFleetOptions extends Partial<ServerOptions> {
  dataDir: string;
  log: ServerOptions['log'];
  /** A simulated machine never changes by itself, so by default nothing polls it. */
  polls?: boolean;
  /** Lets a test add faults of its own. */
  wrapHost?(host: Host, name: string): Host;
}

/** A real server and real agents, over real gRPC on loopback, with simulated machines behind them. */
export async function startSimFleet(
  scenario: Scenario,
  { wrapHost = (host) => host, polls = false, ...options }: SimFleetOptions,
) {
  const { dataDir, log } = options;
  const given = options.config ?? serverConfigSchema.parse({});
  const config = polls ? given : { ...given, live: { ...given.live, pollSeconds: 0 } };
  const serve = (changes: Partial<ServerOptions>) =>
    startServer({ listen: LOOPBACK, topology: topologyOf(scenario), ...options, config, ...changes, simulated: true });
  let server = await serve({});
  const { url, adminToken } = server;
  const fabric = createSimFabric(scenario);
  const daemons = new Map<number, { stop: AbortController; ended: Promise<void> }>();
  let joinToken = '';

  const startAgent = (number: number) =>
    new Promise<void>((onListed, reject) => {
      const machine = machineOf(scenario, number);
      const { name } = machine;
      const stop = new AbortController();
      const ended = runAgentDaemon({
        name,
        host: wrapHost(createSimHost(machine, fabric), name),
        config: defaultAgentConfig(),
        dataDir: join(dataDir, 'agents', name),
        listen: LOOPBACK,
        serverUrl: url,
        readJoinToken: () => joinToken,
        log,
        signal: stop.signal,
        onListed,
      }).then(onListed, reject);
      daemons.set(number, { stop, ended });
    });

  async function stopAgent(number: number): Promise<void> {
    daemons.get(number)?.stop.abort();
    await daemons.get(number)?.ended;
  }

  fabric.loseAgent = (name) => void stopAgent(nodeNumbers(scenario).map(nodeName).indexOf(name) + 1);

  async function close(): Promise<void> {
    await server.close();
    await Promise.all([...daemons.keys()].map(stopAgent));
  }

  /** On its old port, where the agents know it. */
  async function restartServer(changes: Partial<ServerOptions> = {}) {
    await server.close();
    server = await serve({ listen: { ...LOOPBACK, port: Number(new URL(url).port) }, ...changes });
    return server;
  }

  try {
    const admin = createRestClient({ url, token: adminToken });
    joinToken = (await admin('POST', '/v1/tokens', z.object({ token: z.string() }), { role: 'join' })).token;
    const limit = createLimiter(MAX_JOINING);
    await Promise.all(nodeNumbers(scenario).map((number) => limit(() => startAgent(number))));
  } catch (error) {
    await close();
    throw error;
  }
  return { url, adminToken, server, startAgent, stopAgent, restartServer, close };
}
