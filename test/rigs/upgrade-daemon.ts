// A server, or a fleet's simulated agents, for the upgrade rig. It is built against the released source and against
// today's, so it may use only what both have.

import { startServer } from '../../server/server.ts';
import { createLog } from '../../shared/log.ts';
import { createSimAgents, LOOPBACK } from '../../sim/agents.ts';
import { scenarioSchema, topologyOf } from '../../sim/scenario.ts';

const { role, dataDir, port, server, ...given } = JSON.parse(process.argv[2]);
const scenario = scenarioSchema.parse(given.scenario);
const log = createLog('error');

if (role === 'server') {
  const listen = { ...LOOPBACK, port };
  const own = await startServer({ dataDir, listen, log, simulated: true, topology: topologyOf(scenario) });
  process.once('disconnect', () => own.close().then(() => process.exit()));
  process.send({ url: own.url, token: own.adminToken });
} else {
  const agents = createSimAgents(scenario, { server, dataDir, log });
  await agents.startAll();
  process.once('disconnect', () => agents.stopAll().then(() => process.exit()));
  process.send({});
}
