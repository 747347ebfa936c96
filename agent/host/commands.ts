import { spawn } from 'node:child_process';
import type { Clock } from '../../shared/clock.ts';
import { codeOf } from '../../shared/errors.ts';
import { formatSize, MiB } from '../../shared/units.ts';
import type { Command, CommandOutput, CommandResult, Host } from './host.ts';
import { createOutstanding, type Started } from './outstanding.ts';
import { abandon, childEnvironment, killGroup } from './process-group.ts';

const MAX_OUTPUT_BYTES = 16 * MiB;

export function createCommandRunner(clock: Clock): Host['run'] {
  const outstanding = createOutstanding<CommandOutput>(clock);
  const running = new Set<() => void>();
  const stopAll = () => {
    for (const stop of running) stop();
  };

  function startTracked(command: Command): Started<CommandOutput> {
    const { result, stop } = start(command, clock);
    // A detached child would otherwise outlive an interrupted `check`.
    if (running.add(stop).size === 1) process.once('exit', stopAll);
    command.signal?.addEventListener('abort', stop);
    const untrack = () => {
      command.signal?.removeEventListener('abort', stop);
      if (running.delete(stop) && running.size === 0) process.off('exit', stopAll);
    };
    return { result: result.finally(untrack), stop };
  }

  return async (command) => {
    if (command.signal?.aborted) return { error: { cause: 'unreadable', message: `${command.program} was cancelled` } };
    return outstanding(command.label ?? [command.program, ...command.args].join(' '), command.deadlineMs, () =>
      startTracked(command),
    );
  };
}

function start({ program, args, graceMs }: Command, clock: Clock): Required<Started<CommandOutput>> {
  const child = spawn(program, args, {
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: childEnvironment({ LC_ALL: 'C' }),
  });
  const kill = () => {
    killGroup(child);
    abandon(child);
  };
  const stop = () => {
    if (!graceMs) return kill();
    child.kill('SIGTERM');
    child.once('close', clock.after(graceMs, kill));
  };

  const result = new Promise<CommandResult>((resolve) => {
    const fail = (cause: 'missing' | 'unreadable', why: string) =>
      resolve({ error: { cause, message: `${program} ${why}` } });
    const chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    let outputBytes = 0;
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]?.on('data', (chunk: Buffer) => {
        chunks[stream].push(chunk);
        outputBytes += chunk.length;
        if (outputBytes <= MAX_OUTPUT_BYTES) return;
        fail('unreadable', `printed more than ${formatSize(MAX_OUTPUT_BYTES)}`);
        stop();
      });
    }
    child.on('error', (error) =>
      codeOf(error) === 'ENOENT'
        ? fail('missing', 'was not found')
        : fail('unreadable', `cannot be run: ${error.message}`),
    );
    // What it left in the background would hold the pipes open.
    child.on('exit', () => killGroup(child));
    child.on('close', (exitCode, signal) => {
      if (exitCode === null) return fail('unreadable', `was ended by ${signal}`);
      const [stdout = '', stderr = ''] = [chunks.stdout, chunks.stderr].map((parts) => Buffer.concat(parts).toString());
      resolve({ value: { exitCode, stdout, stderr } });
    });
  });
  return { result, stop };
}
