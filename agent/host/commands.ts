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
  return (command) =>
    outstanding([command.program, ...command.args].join(' '), command.deadlineMs, () => start(command));
}

function start({ program, args }: Command): Started<CommandOutput> {
  const child = spawn(program, args, {
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: childEnvironment({ LC_ALL: 'C' }),
  });
  const stop = () => {
    killGroup(child);
    abandon(child);
  };
  // A detached child would otherwise outlive an interrupted `check`.
  process.once('exit', stop);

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
  return { result: result.finally(() => process.off('exit', stop)), stop };
}
