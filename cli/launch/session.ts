import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { every, systemClock } from '../../shared/clock.ts';
import { codeOf, messageOf } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { oneLine } from '../../shared/text.ts';
import { VERSION } from '../../shared/version.ts';
import type { Parcel } from './package.ts';
import { openTunnel, type Tunnel } from './tunnel.ts';

// One node's agent, at the far end of ssh or srun. All that it needs goes down its standard input, and it lives only
// for as long as a pulse keeps coming there.

export const PULSE_MS = 2000;

export const ordersSchema = z.object({
  /** Each of the server's addresses, of which the node takes the first that it reaches. */
  serverUrls: z.array(z.string()),
  joinToken: z.string(),
  config: z.unknown(),
  /** The user's Python environment, which ssh does not pass on. */
  environment: z.string().optional(),
  /** The server's end of a tunnel through the agent's input and output, which then carries all between them. */
  tunnelPort: z.int().optional(),
});
export type Orders = z.infer<typeof ordersSchema>;

const HELLO = /^gpugate-hello (\S+) (has|lacks)$/;

/** On one line and with no `!`, so that a login shell of the csh family passes it on. */
const SCRIPT = [
  'name=$1 node=$2 main=$3',
  'dir=$(mktemp -d -t gpugate.XXXXXX) || exit 3',
  'trap "rm -rf \\"\\$dir\\"" EXIT',
  'trap "exit 3" HUP INT TERM PIPE',
  'if [ "$("$node" "$main" --version 2>/dev/null </dev/null)" = "$4" ]; then has=has; else has=lacks; fi',
  'echo; echo "gpugate-hello $(uname -m) $has"',
  'read -r bytes || exit 3',
  'if [ "$bytes" -gt 0 ]; then head -c "$bytes" | tar xzf - --strip-components=1 -C "$dir" || exit 3',
  'node=$dir/runtime/node main=$dir/dist/gpugate.js; fi',
  '"$node" "$main" launched-agent "$name" "$dir/data"',
].join('; ');

export const commandFor = (node: string): string[] => [
  ...['sh', '-c', SCRIPT, 'gpugate'],
  ...[node, process.execPath, packageFile('dist/gpugate.js'), VERSION],
];

export type Session = ReturnType<typeof startSession>;

export function startSession(
  [program = '', ...args]: string[],
  orders: Orders,
  parcelFor: (machine: string) => Promise<Parcel>,
  tunnelTo?: number,
) {
  // In a group of its own, so that Ctrl-C reaches only us, and the agent is there to have its run cancelled.
  const child = spawn(program, args, { detached: true });
  const state = { hasEnded: false, hasAnswered: false, said: '' };
  let stopPulse = () => {};
  let tunnel: Tunnel | undefined;
  child.stdin.on('error', () => {});
  child.on('error', (error) => {
    state.said = codeOf(error) === 'ENOENT' ? `${program} was not found` : messageOf(error);
  });
  createInterface({ input: child.stderr }).on('line', (line) => {
    // What srun adds about a task's exit says less than the task did.
    if (line.trim() && !(state.said && line.startsWith('srun: ')))
      state.said = oneLine(line.replace(/^(?:gpugate: |<\d>)/, ''), 200);
  });
  const ended = new Promise<void>((resolve) => child.on('close', resolve)).then(() => {
    state.hasEnded = true;
    stopPulse();
    tunnel?.close();
  });

  async function equip(machine: string, hasOurs: boolean): Promise<void> {
    const parcel = hasOurs ? null : await parcelFor(machine);
    child.stdin.write(`${parcel?.bytes ?? 0}\n`);
    if (parcel) await pipeline(parcel.open(), child.stdin, { end: false });
    if (tunnelTo) tunnel = await openTunnel('server', tunnelTo, (text) => child.stdin.write(text));
    child.stdin.write(`${JSON.stringify({ ...orders, tunnelPort: tunnel?.port })}\n`);
    if (!state.hasEnded) stopPulse = every(systemClock, PULSE_MS, () => child.stdin.write('\n'));
  }

  const greeted = new Promise<void>((resolve) => {
    createInterface({ input: child.stdout }).on('line', (line) => {
      tunnel?.take(line);
      const [, machine, has] = HELLO.exec(line) ?? [];
      if (!machine || state.hasAnswered) return;
      Object.assign(state, { hasAnswered: true, said: '' });
      resolve();
      equip(machine, has === 'has').catch((error: unknown) => {
        state.said ||= messageOf(error);
        child.stdin.end();
      });
    });
  });

  return {
    state,
    ended,
    /** Once the launcher has connected, or given up. */
    settled: Promise.race([greeted, ended]),
    release(): void {
      stopPulse();
      child.stdin.end();
      if (!state.hasAnswered) child.kill();
    },
    kill: () => void child.kill(),
  };
}
