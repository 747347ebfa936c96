import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

const LINE = /^gpugate-tunnel (\w+) (\S+)$/;
const [OPEN, CLOSE] = ['open!', 'close!'];

/**
 * One end of TCP over lines of text, for machines that have nothing else between them. Whatever connects to this end's
 * port reaches the other end's target. Both are on loopback.
 */
export async function openTunnel(side: 'server' | 'agent', targetPort: number, write: (text: string) => void) {
  const sockets = new Map<string, Socket>();
  const say = (id: string, word: string) => write(`gpugate-tunnel ${id} ${word}\n`);

  function carry(id: string, socket: Socket): void {
    sockets.set(id, socket);
    socket.setNoDelay().on('error', () => {});
    socket.on('data', (chunk) => say(id, chunk.toString('base64')));
    socket.on('close', () => sockets.delete(id) && say(id, CLOSE));
  }

  let count = 0;
  const listener = createServer((socket) => {
    const id = `${side}${++count}`;
    say(id, OPEN);
    carry(id, socket);
  });
  await once(listener.listen(0, '127.0.0.1').unref(), 'listening');

  return {
    port: (listener.address() as AddressInfo).port,
    /** Any line that is not the tunnel's is ignored. */
    take(line: string): void {
      const [, id, word] = LINE.exec(line) ?? [];
      if (!id || !word) return;
      if (word === OPEN) carry(id, connect(targetPort, '127.0.0.1'));
      else if (word === CLOSE) sockets.get(id)?.end();
      else sockets.get(id)?.write(word, 'base64');
    },
    close(): void {
      listener.close();
      for (const socket of sockets.values()) socket.destroy();
    },
  };
}

export type Tunnel = Awaited<ReturnType<typeof openTunnel>>;
