import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { type Clock, within } from '../../shared/clock.ts';
import { MiB } from '../../shared/units.ts';
import { splitWorkerLine, type WorkerMessage } from '../gpu/protocol.ts';
import type { GpuWorker, WorkerEnd } from './host.ts';
import { abandon, childEnvironment, killGroup } from './process-group.ts';

const MAX_LOG_LENGTH = 8 * MiB;
const EXIT_WAIT_MS = 10_000;

export function startWorkerProcess(script: string, env: Record<string, string>, clock: Clock): GpuWorker {
  const child = spawn(process.execPath, [script, String(process.pid)], { detached: true, env: childEnvironment(env) });
  let log = '';
  let death: string | null = null;
  let killed = false;
  let listener: { onMessage(message: WorkerMessage): void; onDeath(reason: string): void } | null = null;

  const record = (text: string) => {
    if (log.length >= MAX_LOG_LENGTH) return;
    log += `${text}\n`;
    if (log.length >= MAX_LOG_LENGTH) log += '[gpugate cut the log here]\n';
  };
  createInterface({ input: child.stdout }).on('line', (line) => {
    const { text, message } = splitWorkerLine(line);
    if (text) record(text);
    if (message) listener?.onMessage(message);
  });
  createInterface({ input: child.stderr }).on('line', record);
  // A write to a dead worker; its death is reported below.
  child.stdin.on('error', () => {});

  const closed = new Promise<void>((resolve) => {
    const die = (reason: string) => {
      death ??= reason;
      listener?.onDeath(death);
      resolve();
    };
    child.on('error', (error) => die(`the GPU worker could not start: ${error.message}`));
    child.on('exit', () => killGroup(child));
    child.on('close', (code, signal) =>
      die(`the GPU worker ${signal ? `was ended by ${signal}` : `exited with ${code}`}`),
    );
  });

  // Never a polite request: a stopped worker hears none, and ncclCommAbort can hang.
  async function kill(): Promise<void> {
    if (death === null) killGroup(child);
    killed = true;
    await within(clock, EXIT_WAIT_MS, closed, () => abandon(child));
  }

  return {
    isAlive: () => death === null && !killed,
    kill,
    request: (request, { deadlineMs, signal, onRow, onBeat }) =>
      new Promise<WorkerEnd>((resolve) => {
        const end = async (ending: WorkerEnd['ending'], text: string) => {
          listener = null;
          cancelDeadline();
          signal?.removeEventListener('abort', onAbort);
          if (ending !== 'finished') await kill();
          resolve({ ending, text, log });
          log = '';
        };
        const startDeadline = () =>
          clock.after(deadlineMs, () => end('timeout', `no progress for ${deadlineMs / 1000} s`));
        const onAbort = () => end('cancelled', 'cancelled');
        let cancelDeadline = startDeadline();

        if (signal?.aborted) return void onAbort();
        if (death !== null) return void end('died', death);
        signal?.addEventListener('abort', onAbort);
        listener = {
          onDeath: (reason) => end('died', reason),
          onMessage(message) {
            if (message.type === 'end') return void end(message.ending, message.text);
            cancelDeadline();
            cancelDeadline = startDeadline();
            if (message.type === 'row') onRow?.(message.row);
            else onBeat?.();
          },
        };
        child.stdin.write(`${JSON.stringify(request)}\n`);
      }),
  };
}
