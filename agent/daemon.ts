import { type Address, isWildcard } from '../shared/address.ts';
import { sleep } from '../shared/clock.ts';
import { openDataDir } from '../shared/data-dir.ts';
import { EnvironmentError, InputError } from '../shared/errors.ts';
import type { Log } from '../shared/log.ts';
import { RefusedError, ServerError, UntrustedError } from '../shared/rest-client.ts';
import { createAgent } from './agent.ts';
import type { NodeOptions } from './config.ts';
import { openDaemonServices } from './daemon-services.ts';
import { createEnrolment, type Identity, isDueForRenewal } from './enrolment.ts';
import { removeLeftovers } from './peers/storage-folder.ts';
import { assertCanListen, createListener } from './rpc/listener.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;
const RENEWAL_CHECK_MS = 6 * 3_600_000;
/** Time for a server that has restarted to call first. Each wait is up to twice this, so that a fleet does not ask at once. */
const UNCALLED_MS = 60_000;

export interface DaemonOptions extends NodeOptions {
  dataDir: string;
  listen: Address;
  /** Port 0 means the port that it listens on. */
  advertise?: Address;
  /** Where its peers reach it, if the server does not. */
  address?: string;
  serverUrl: string;
  readJoinToken?(): string;
  log: Log;
  signal: AbortSignal;
  onListed?(): void;
}

/** Joins, serves and renews until the signal aborts. Until it is first listed, rejects for what retrying cannot mend. */
export async function runAgentDaemon(options: DaemonOptions): Promise<void> {
  const { listen, advertise, log, signal } = options;
  const { clock } = options.host;
  const dataDir = openDataDir(options.dataDir);
  const enrolment = createEnrolment({ ...options, dataDir });
  await assertCanListen(listen);
  const services = await openDaemonServices({ node: options, dataDir, log, hasJoined: enrolment.stored() !== null });
  const agent = createAgent(options, services);
  void removeLeftovers(options);
  const listener = createListener(agent, listen, log, options);

  let identity = enrolment.stored();
  let serving: { identity: Identity; port: number } | null = null;
  let certifiedAtMs = -Infinity;
  let wasUnreachable = false;
  let lastCause = '';

  const isDue = () => identity !== null && isDueForRenewal(identity, clock.nowMs());

  /** One try at being listed, under the stored certificate, a renewed one or, if the server does not know the key, a first one. */
  async function establish(known: Identity | null): Promise<void> {
    try {
      // Either clock may be wrong, so only a new certificate shows whether the old one is what the server refuses.
      const mayRenew = (wasUnreachable || isDue()) && clock.monotonicMs() - certifiedAtMs >= UNCALLED_MS;
      identity = known ? (mayRenew ? await enrolment.renew(known) : known) : await enrolment.join();
      if (identity !== known) certifiedAtMs = clock.monotonicMs();
      if (serving?.identity !== identity) serving = { identity, port: await listener.serve(identity) };
      const { port } = serving;
      // An agent bound to one address can be reached there alone, wherever its request to join came from.
      const host = advertise?.host ?? (isWildcard(listen.host) ? undefined : listen.host);
      const reachedAt = await enrolment.announce(identity, { host, port: advertise?.port || port });
      [wasUnreachable, lastCause] = [false, ''];
      agent.setAddress(options.address ?? reachedAt);
      log.info({ node: options.name, host: reachedAt, port }, 'listed by the server');
      options.onListed?.();
    } catch (error) {
      if (known && error instanceof RefusedError && error.status === 401) return establish(null);
      // The cluster says which server is its own, so one that was installed anew is followed.
      if (known && error instanceof UntrustedError && options.config.kubernetes.caConfigMap) return establish(null);
      wasUnreachable = error instanceof ServerError && error.status === 502;
      throw error;
    }
  }

  async function tryToEstablish(mayPass: (error: unknown) => error is Error): Promise<boolean> {
    try {
      await establish(identity);
      return true;
    } catch (error) {
      if (!mayPass(error)) throw error;
      if (error.message !== lastCause) log.warn(`${error.message}; retrying`);
      lastCause = error.message;
      return false;
    }
  }

  try {
    let delayMs = FIRST_RETRY_MS;
    while (!signal.aborted && !(await tryToEstablish((error) => error instanceof EnvironmentError))) {
      await sleep(clock, delayMs, signal);
      delayMs = Math.min(delayMs * 2, LONGEST_RETRY_MS);
    }
    // The server may lose the agent's address, or come to refuse its certificate, and has no way to say so.
    for (;;) {
      await sleep(clock, UNCALLED_MS * (1 + Math.random()), signal);
      if (signal.aborted) break;
      const isRenewalTime = clock.monotonicMs() - certifiedAtMs >= RENEWAL_CHECK_MS && isDue();
      // A refusal does not end it now: it guards its node meanwhile, and joins once an administrator has let it.
      if (isRenewalTime || listener.uncalledMs() >= UNCALLED_MS)
        await tryToEstablish((error) => error instanceof EnvironmentError || error instanceof InputError);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    services.close();
    listener.close();
    await agent.close();
  }
}
