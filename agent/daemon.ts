import { type Address, isWildcard } from '../shared/address.ts';
import { sleep } from '../shared/clock.ts';
import { openDataDir } from '../shared/data-dir.ts';
import { EnvironmentError } from '../shared/errors.ts';
import type { Log } from '../shared/log.ts';
import { RefusedError } from '../shared/rest-client.ts';
import { createAgent } from './agent.ts';
import type { NodeOptions } from './config.ts';
import { openDaemonServices } from './daemon-services.ts';
import { createEnrolment, type Identity, isDueForRenewal } from './enrolment.ts';
import { assertCanListen, createListener } from './rpc/listener.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;
const RENEWAL_CHECK_MS = 6 * 3_600_000;

export interface DaemonOptions extends NodeOptions {
  dataDir: string;
  listen: Address;
  /** Port 0 means the port that it listens on. */
  advertise?: Address;
  serverUrl: string;
  readJoinToken?(): string;
  log: Log;
  signal: AbortSignal;
  onListed?(): void;
}

/** Joins, serves and renews until the signal aborts. Rejects for what retrying cannot mend. */
export async function runAgentDaemon(options: DaemonOptions): Promise<void> {
  const { listen, advertise, log, signal } = options;
  const { clock } = options.host;
  const dataDir = openDataDir(options.dataDir);
  const enrolment = createEnrolment({ ...options, dataDir });
  await assertCanListen(listen);
  const services = await openDaemonServices({ node: options, dataDir, log, hasJoined: enrolment.stored() !== null });
  const agent = createAgent(options, services);
  const listener = createListener(agent, listen, log, options);

  async function persistently<T>(work: () => Promise<T>): Promise<T> {
    let lastCause = '';
    for (let delayMs = FIRST_RETRY_MS; ; delayMs = Math.min(delayMs * 2, LONGEST_RETRY_MS)) {
      signal.throwIfAborted();
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof EnvironmentError)) throw error;
        if (error.message !== lastCause) log.warn(`${error.message}; retrying`);
        lastCause = error.message;
      }
      await sleep(clock, delayMs, signal);
    }
  }

  async function serve(identity: Identity): Promise<void> {
    const port = await listener.serve(identity);
    // An agent bound to one address can be reached there alone, wherever its request to join came from.
    const host = advertise?.host ?? (isWildcard(listen.host) ? undefined : listen.host);
    const reachedAt = await persistently(() => enrolment.announce(identity, { host, port: advertise?.port || port }));
    agent.setAddress(reachedAt);
    log.info({ node: options.name, host: reachedAt, port }, 'listed by the server');
    options.onListed?.();
  }

  /** Serves under a fresh certificate: the stored one, a renewed one, or, if the server does not know the key, a first one. */
  async function establish(stored: Identity | null): Promise<Identity> {
    try {
      let identity = stored ?? (await persistently(enrolment.join));
      if (stored && isDueForRenewal(stored, clock.nowMs()))
        identity = await persistently(() => enrolment.renew(stored));
      await serve(identity);
      return identity;
    } catch (error) {
      if (stored && error instanceof RefusedError && error.status === 401) return establish(null);
      throw error;
    }
  }

  try {
    let identity = await establish(enrolment.stored());
    for (;;) {
      await sleep(clock, RENEWAL_CHECK_MS, signal);
      if (signal.aborted) break;
      if (isDueForRenewal(identity, clock.nowMs())) identity = await establish(identity);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    services.close();
    listener.close();
    await agent.close();
  }
}
