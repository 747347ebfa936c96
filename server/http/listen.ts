import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { createSecureContext } from 'node:tls';
import { MessageChannel, Worker } from 'node:worker_threads';
import { getRequestListener } from '@hono/node-server';
import { type Address, isWildcard, listenError } from '../../shared/address.ts';
import { unique } from '../../shared/collections.ts';
import { InputError, messageOf } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';
import type { Api, Services } from './api.ts';
import { publishGate } from './gate.ts';
import { CLIENT_HEADER, type GateThreadData } from './gate-thread.ts';

/** The names by which clients may reach a server on this address. */
export function tlsNamesFor({ host }: Address, extra: readonly string[]): string[] {
  const own = isWildcard(host)
    ? Object.values(networkInterfaces()).flatMap((entries) => entries?.map(({ address }) => address) ?? [])
    : [host];
  return unique([
    ...own,
    hostname(),
    hostname().split('.')[0] ?? '',
    ...(isWildcard(host) ? ['localhost'] : []),
    ...extra,
  ]);
}

/** The app, for the requests that the gate's thread passes on. That thread holds their deadlines. */
async function serveInside(app: Api, encrypted: boolean) {
  const [socketPath, secret] = [`\0gpugate-${randomUUID()}`, randomUUID()];
  const handle = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer(
    { keepAliveTimeout: 0, requestTimeout: 0, requireHostHeader: false },
    (request, response) => {
      const [given, remoteAddress] = String(request.headers[CLIENT_HEADER]).split(' ');
      if (given !== secret) return request.destroy();
      // To the app, the connection is the client's own.
      for (const [name, value] of Object.entries({ remoteAddress, encrypted }))
        Object.defineProperty(request.socket, name, { value, configurable: true });
      return handle(request, response);
    },
  );
  await once(server.listen({ path: socketPath, backlog: 4096 }), 'listening');
  return { server, socketPath, secret };
}

export async function listen(app: Api, services: Services, address: Address, tls: KeyAndCertificate | null) {
  try {
    if (tls) createSecureContext({ key: tls.keyPem, cert: tls.certificatePem });
  } catch (error) {
    throw new InputError(`the TLS certificate and key cannot be used: ${messageOf(error)}`);
  }
  const { server, ...inside } = await serveInside(app, tls !== null);
  const { port1: own, port2: port } = new MessageChannel();
  const stopPublishing = publishGate(services, (news) => own.postMessage(news));
  const workerData: GateThreadData = { ...inside, address, tls, port };
  // Nothing handles this thread's errors, so they end the server, which is of no use without it.
  const thread = new Worker(packageFile('dist/gate-worker.js'), { workerData, transferList: [port], execArgv: [] });

  async function close(): Promise<void> {
    stopPublishing();
    await thread.terminate();
    own.close();
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
  }

  const [first] = await once(thread, 'message');
  const { bound, error }: { bound?: AddressInfo; error?: { code?: string; message: string } } = first;
  if (bound) return { port: bound.port, close };
  await close();
  throw listenError(address, Object.assign(new Error(), error));
}
