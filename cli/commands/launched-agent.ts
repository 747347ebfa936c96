import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { createInterface, type Interface } from 'node:readline';
import { agentConfigSchema } from '../../agent/config.ts';
import { runAgentDaemon } from '../../agent/daemon.ts';
import { tryPort } from '../../agent/host/ports.ts';
import { isLoopback, parseAddress } from '../../shared/address.ts';
import { EnvironmentError } from '../../shared/errors.ts';
import { valueAt } from '../../shared/formats/json.ts';
import { createLog } from '../../shared/log.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import { EXIT, type ExitCode, stopSignal } from '../exit.ts';
import { findInEnvironment } from '../launch/libraries.ts';
import { ordersSchema, PULSE_MS } from '../launch/session.ts';
import { openTunnel } from '../launch/tunnel.ts';
import { agentSettingsSchema, parseConfig } from '../settings.ts';
import { thisNode } from '../this-node.ts';

/** A connection that is cut closes nothing. A busy login node may miss many. */
const MISSED_PULSES = 15;
const LOOPBACK = '127.0.0.1';
const CONNECT_MS = 3000;
const LAST_WORDS_MS = 10_000;

async function directly(serverUrls: string[]) {
  const addresses = serverUrls.map((url) => parseAddress(new URL(url).host, 443));
  const failures = await Promise.all(addresses.map((address) => tryPort(address, CONNECT_MS)));
  const [serverUrl, server] = [serverUrls[failures.indexOf(null)], addresses[failures.indexOf(null)]];
  if (!serverUrl || !server)
    throw new EnvironmentError(
      `it cannot reach ${serverUrls.join(' or ')} (${failures[0]}): name an address with --listen`,
    );
  const host = isLoopback(server.host) ? server.host : server.host.includes(':') ? '::' : '0.0.0.0';
  return { serverUrl, listen: { host, port: 0 } };
}

async function throughTunnel(farPort: number, input: Interface) {
  const spare = createServer();
  await once(spare.listen(0, LOOPBACK), 'listening');
  const { port } = spare.address() as AddressInfo;
  const tunnel = await openTunnel('agent', port, (text) => process.stdout.write(text));
  spare.close();
  input.on('line', tunnel.take);
  return {
    serverUrl: `http://${LOOPBACK}:${tunnel.port}`,
    listen: { host: LOOPBACK, port },
    advertise: { host: LOOPBACK, port: farPort },
    address: process.env.GPUGATE_POD_ADDRESS,
  };
}

/** What `launch` runs on each node. */
export async function launchedAgent(name: string, dataDir: string): Promise<ExitCode> {
  const cutOff = new AbortController();
  const signal = AbortSignal.any([cutOff.signal, stopSignal()]);
  signal.addEventListener('abort', () => setTimeout(() => process.exit(EXIT.noVerdict), LAST_WORDS_MS));
  const watchdog = setTimeout(() => cutOff.abort(), MISSED_PULSES * PULSE_MS);
  // Whoever read what it says may be gone.
  process.stderr.on('error', () => {});
  process.stdout.on('error', () => {});
  const input = createInterface({ input: process.stdin })
    .on('line', () => watchdog.refresh())
    .on('close', () => cutOff.abort());
  const [line] = await once(input, 'line');

  const { serverUrls, joinToken, config: data, environment, tunnelPort } = ordersSchema.parse(JSON.parse(line));
  const { settings, config } = parseConfig(
    objectSource(data, '--agent-config'),
    agentSettingsSchema,
    agentConfigSchema,
  );
  const [found, way] = await Promise.all([
    findInEnvironment(environment),
    tunnelPort ? throughTunnel(tunnelPort, input) : directly(serverUrls),
  ]);
  if (found.nccl && !valueAt(data, 'nccl', 'library')) config.nccl.library = found.nccl;
  if (found.python && !valueAt(data, 'training')) config.training.python = found.python;

  await runAgentDaemon({
    ...thisNode({}, { settings: { ...settings, name }, config }),
    dataDir,
    ...way,
    readJoinToken: () => joinToken,
    log: createLog('warn', 'journal'),
    signal,
  });
  return EXIT.ok;
}
