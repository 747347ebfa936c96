import { spawn } from 'node:child_process';
import type { Clock } from '../../shared/clock.ts';
import { codeOf } from '../../shared/errors.ts';
import { formatSize, MiB } from '../../shared/units.ts';
import type { Command, CommandOutput, CommandResult, Host } from './host.ts';
import { createOutstanding, type Started } from './outstanding.ts';
import { abandon, childEnvironment, killGroup } from './process-group.ts';
import { endingWithUs } from './reaper.ts';

const MAX_OUTPUT_BYTES = 16 * MiB;

export function createCommandRunner(clock: Clock): Host['run'] {
  const outstanding = createOutstanding<CommandOutput>(clock);

  function startCancellable(command: Command): Started<CommandOutput> {
    const { result, stop } = start(command, clock);
    command.signal?.addEventListener('abort', stop);
    return { result: result.finally(() => command.signal?.removeEventListener('abort', stop)), stop };
  }

  return async (command) => {
    if (command.signal?.aborted) return { error: { cause: 'unreadable', message: `${command.program} was cancelled` } };
    return outstanding(command.label ?? [command.program, ...command.args].join(' '), command.deadlineMs, () =>
      startCancellable(command),
    );
  };
}

function start({ program, args, graceMs }: Command, clock: Clock): Required<Started<CommandOutput>> {
  const env = childEnvironment({ LC_ALL: 'C' });
  const child = endingWithUs(
    () => spawn(program, args, { detached: true, stdio: ['ignore', 'pipe', 'pipe'], env }),
    graceMs,
  );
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
