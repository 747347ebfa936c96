import { createServer as createHttpServer, type Server } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { hostname, networkInterfaces } from 'node:os';
import { getRequestListener } from '@hono/node-server';
import { type Address, isWildcard, listenError } from '../../shared/address.ts';
import { unique } from '../../shared/collections.ts';
import { InputError, messageOf } from '../../shared/errors.ts';
import { noteArrival } from '../../shared/steps.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';
import type { Api, Services } from './api.ts';
import { withFastGate } from './gate.ts';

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

export async function listen(app: Api, services: Services, address: Address, tls: KeyAndCertificate | null) {
  const handler = withFastGate(getRequestListener(app.fetch, { overrideGlobalObjects: false }), services);
  let server: Server;
  try {
    server = tls
      ? createHttpsServer({ key: tls.keyPem, cert: tls.certificatePem }, handler)
      : createHttpServer(handler);
  } catch (error) {
    throw new InputError(`the TLS certificate and key cannot be used: ${messageOf(error)}`);
  }
  server.on('connection', noteArrival);
  await new Promise<void>((resolve, reject) => {
    server.once('error', (error) => reject(listenError(address, error)));
    server.listen({ ...address, backlog: 4096 }, resolve);
  });
  const bound = server.address();
  return {
    port: typeof bound === 'object' && bound ? bound.port : address.port,
    close: () =>
      new Promise<void>((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
