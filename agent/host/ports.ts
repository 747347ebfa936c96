import { connect, createServer } from 'node:net';
import type { Address } from '../../shared/address.ts';
import { codeOf, messageOf } from '../../shared/errors.ts';
import type { Observed } from '../../shared/facts/index.ts';
import { MiB } from '../../shared/units.ts';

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

const MAX_ANSWER_BYTES = 64 * MiB;

export async function askPort({ host, port }: Address, request: string, deadlineMs: number): Promise<Observed<string>> {
  const signal = AbortSignal.timeout(deadlineMs);
  const socket = connect({ host, port, signal });
  socket.write(request);
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of socket) {
      if (socket.bytesRead > MAX_ANSWER_BYTES) throw new Error('the answer is too long');
      chunks.push(chunk);
    }
    return { value: Buffer.concat(chunks).toString() };
  } catch (error) {
    if (signal.aborted) return { error: { cause: 'timeout', message: `no answer in ${deadlineMs / 1000} s` } };
    const cause = CAUSES[codeOf(error) ?? ''];
    return { error: { cause: cause ? 'missing' : 'failed', message: cause ?? messageOf(error) } };
  }
}
