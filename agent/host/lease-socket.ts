import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { messageOf } from '../../shared/errors.ts';

const MAX_PATH_BYTES = 107;

/**
 * Exists only while the node is leased, so that a prolog pays nothing otherwise. A request has the node freed, and is
 * answered once it is. One that names another lease than this is late, and changes nothing. Returns how to close it.
 */
export async function openLeaseSocket(path: string, lease: string, free: () => Promise<void>): Promise<() => void> {
  if (Buffer.byteLength(path) > MAX_PATH_BYTES) throw new Error(`${path} is too long a path for a socket`);
  const server = createServer((request, response) => {
    const answer = (status: number, text: string) =>
      response.writeHead(status, { connection: 'close' }).end(`${text}\n`);
    if ((request.headers['gpugate-lease'] ?? lease) !== lease) return void answer(410, 'that lease has ended');
    if (request.method !== 'POST' || request.url !== '/free') return void answer(404, 'only POST /free is served');
    free().then(
      () => answer(200, 'free'),
      (error: unknown) => answer(500, messageOf(error)),
    );
  }).unref();
  removeLeaseSocket(path);
  await new Promise<void>((resolve, reject) => server.on('error', reject).listen(path, resolve));
  return () => void server.close();
}

/** One that a killed agent left behind. */
export const removeLeaseSocket = (path: string): void => rmSync(path, { force: true });
