import { readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { type Clock, sleep } from '../../shared/clock.ts';
import { oneLine } from '../../shared/text.ts';
import type { Host } from './host.ts';

const POLL_MS = 20;
const LISTENING = '0A';

/** Starts a server, and waits for its socket: perftest prints its banner before it listens, and a test connection would use it up. */
export function createListenerStarter(run: Host['run'], clock: Clock): Host['startListener'] {
  return async (commandFor) => {
    const port = await freePort();
    const command = commandFor(port);
    const ended = new AbortController();
    const result = run(command).finally(() => ended.abort());
    // The command's own deadline bounds this loop.
    while (!ended.signal.aborted) {
      if (await isListening(port)) return { value: { port, result } };
      await sleep(clock, POLL_MS, ended.signal);
    }
    const { value, error } = await result;
    return {
      ended: await result,
      error: error ?? {
        cause: 'failed',
        message: `${command.program} ended before it listened: ${oneLine(value.stderr + value.stdout, 300)}`,
      },
    };
  };
}

function freePort(): Promise<number> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(0));
    server.listen(0, () => {
      const address = server.address();
      server.close(() => resolve(typeof address === 'object' && address ? address.port : 0));
    });
  });
}

/** By this process's own network, whatever the host root. */
async function isListening(port: number): Promise<boolean> {
  const tables = await Promise.all(
    ['tcp', 'tcp6'].map((name) => readFile(`/proc/net/${name}`, 'utf8').catch(() => '')),
  );
  return new RegExp(`:${port.toString(16).toUpperCase().padStart(4, '0')} \\S+ ${LISTENING} `).test(tables.join(''));
}
