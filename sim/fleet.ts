import { serverConfigSchema } from '../server/config.ts';
import type { ServerOptions } from '../server/server.ts';
import { startServer } from '../server/server.ts';
import { createSimAgents, LOOPBACK, type SimAgentOptions } from './agents.ts';
import { type Scenario, topologyOf } from './scenario.ts';

export interface SimFleetOptions extends Partial<ServerOptions>, Pick<SimAgentOptions, 'wrapHost'> {
  dataDir: string;
  log: ServerOptions['log'];
  /** A simulated machine never changes by itself, so by default nothing polls it. */
  polls?: boolean;
}

/** A real server and real agents, over real gRPC on loopback, with simulated machines behind them. */
export async function startSimFleet(scenario: Scenario, { wrapHost, polls = false, ...options }: SimFleetOptions) {
  const { dataDir, log } = options;
  const given = options.config ?? serverConfigSchema.parse({});
  const config = polls ? given : { ...given, live: { ...given.live, pollSeconds: 0 } };
  const serve = (changes: Partial<ServerOptions>) =>
    startServer({ listen: LOOPBACK, topology: topologyOf(scenario), ...options, config, ...changes, simulated: true });
  let server = await serve({});
  const { url, adminToken } = server;
  const agents = createSimAgents(scenario, { server: { url, token: adminToken }, dataDir, log, wrapHost });

  async function close(): Promise<void> {
    await server.close();
    await agents.stopAll();
  }

  /** On its old port, where the agents know it. */
  async function restartServer(changes: Partial<ServerOptions> = {}) {
    await server.close();
    server = await serve({ listen: { ...LOOPBACK, port: Number(new URL(url).port) }, ...changes });
    return server;
  }

  try {
    await agents.startAll();
  } catch (error) {
    await close();
    throw error;
  }
  return { url, adminToken, server, startAgent: agents.start, stopAgent: agents.stop, restartServer, close };
}
