import { createInterface } from 'node:readline';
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
import { agentSettingsSchema, parseConfig } from '../settings.ts';
import { thisNode } from '../this-node.ts';

/** A connection that is cut closes nothing. A busy login node may miss many. */
const MISSED_PULSES = 15;
const CONNECT_MS = 3000;
const LAST_WORDS_MS = 10_000;

/** What `launch` runs on each node. */
export async function launchedAgent(name: string, dataDir: string): Promise<ExitCode> {
  const cutOff = new AbortController();
  const signal = AbortSignal.any([cutOff.signal, stopSignal()]);
  signal.addEventListener('abort', () => setTimeout(() => process.exit(EXIT.noVerdict), LAST_WORDS_MS));
  const watchdog = setTimeout(() => cutOff.abort(), MISSED_PULSES * PULSE_MS);
  // Whoever read what it says may be gone.
  process.stderr.on('error', () => {});
  const line = await new Promise<string>((resolve) =>
    createInterface({ input: process.stdin })
      .on('line', (text) => resolve(watchdog.refresh() && text))
      .on('close', () => cutOff.abort()),
  );

  const { serverUrls, joinToken, config: data, environment } = ordersSchema.parse(JSON.parse(line));
  const { settings, config } = parseConfig(
    objectSource(data, '--agent-config'),
    agentSettingsSchema,
    agentConfigSchema,
  );
  const addresses = serverUrls.map((url) => parseAddress(new URL(url).host, 443));
  const [found, failures] = await Promise.all([
    findInEnvironment(environment),
    Promise.all(addresses.map((address) => tryPort(address, CONNECT_MS))),
  ]);
  const [serverUrl, server] = [serverUrls[failures.indexOf(null)], addresses[failures.indexOf(null)]];
  if (!serverUrl || !server)
    throw new EnvironmentError(
      `it cannot reach ${serverUrls.join(' or ')} (${failures[0]}): name an address with --listen`,
    );
  if (found.nccl && !valueAt(data, 'nccl', 'library')) config.nccl.library = found.nccl;
  if (found.python && !valueAt(data, 'training')) config.training.python = found.python;

  await runAgentDaemon({
    ...thisNode({}, { settings: { ...settings, name }, config }),
    dataDir,
    serverUrl,
    listen: { host: isLoopback(server.host) ? server.host : server.host.includes(':') ? '::' : '0.0.0.0', port: 0 },
    readJoinToken: () => joinToken,
    log: createLog('warn', 'journal'),
    signal,
  });
  return EXIT.ok;
}
