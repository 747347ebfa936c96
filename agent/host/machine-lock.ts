import { createHash } from 'node:crypto';
import { createServer } from 'node:net';
import type { Host } from './host.ts';

/** An abstract Unix socket: only one process can bind it, and the kernel frees it however that process ends. */
export function lockMachine(scope: string): ReturnType<Host['lock']> {
  const name = `\0gpugate-${createHash('sha256').update(scope).digest('hex').slice(0, 32)}`;
  const server = createServer((socket) => socket.destroy()).unref();
  return new Promise((resolve) => {
    server.on('error', () => resolve(null));
    server.listen(name, () => resolve(() => new Promise((released) => server.close(() => released()))));
  });
}
