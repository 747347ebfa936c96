import { connect, createServer } from 'node:net';
import type { Address } from '../../shared/address.ts';
import { codeOf, messageOf } from '../../shared/errors.ts';

/** Accepts and drops connections on a free port, until the time is up. */
export function openPort(lifetimeMs: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.on('error', () => {}).destroy()).unref();
    server.on('error', reject).listen(0, () => {
      setTimeout(() => server.close(), lifetimeMs).unref();
      const address = server.address();
      resolve(typeof address === 'object' && address ? address.port : 0);
    });
  });
}

const CAUSES: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  EHOSTUNREACH: 'no route to host',
  ENETUNREACH: 'no route to its network',
};

/** Null if a connection was made, and otherwise why not. */
export function tryPort({ host, port }: Address, deadlineMs: number): Promise<string | null> {
  if (!host || !port) return Promise.resolve('no address was given');
  return new Promise((resolve) => {
    const end = (failure: string | null) => {
      socket.destroy();
      resolve(failure);
    };
    const socket = connect({ host, port, timeout: deadlineMs }, () => end(null))
      .on('timeout', () => end(`no answer in ${deadlineMs / 1000} s`))
      .on('error', (error) => end(CAUSES[codeOf(error) ?? ''] ?? messageOf(error)));
  });
}
