import { type ChildProcess, spawn } from 'node:child_process';
import { Socket } from 'node:net';

/** Each line replaces the last: the seconds of grace, the tools that get them, and the groups that get none. */
const SCRIPT = `
  while IFS=: read -r a b c; do grace=$a gentle=$b others=$c; done
  for pid in $others; do kill -s KILL -- "-$pid"; done
  for pid in $gentle; do kill -s TERM "$pid"; done
  [ -z "$gentle" ] || sleep "$grace"
  for pid in $gentle; do kill -s KILL -- "-$pid"; done`;

const graceMsByPid = new Map<number, number>();
let pipe: Socket | null = null;

function startReaper(): Socket | null {
  const child = spawn('/bin/sh', ['-c', SCRIPT, 'gpugate-reaper'], {
    detached: true,
    cwd: '/',
    env: { PATH: '/usr/bin:/bin' },
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const forget = () => {
    if (pipe === child.stdin) pipe = null;
  };
  child.on('error', forget).on('exit', forget).unref();
  return child.stdin instanceof Socket ? child.stdin.on('error', forget).unref() : null;
}

function tellReaper(): void {
  const pids = (isGentle: boolean) =>
    [...graceMsByPid].flatMap(([pid, graceMs]) => (graceMs > 0 === isGentle ? pid : [])).join(' ');
  pipe?.write(`${Math.ceil(Math.max(0, ...graceMsByPid.values()) / 1000)}:${pids(true)}:${pids(false)}\n`);
}

/**
 * Has a tool's process group ended when this process is, even by SIGKILL. Node cannot ask that of the kernel, so one
 * shell waits for a pipe from this process to close. `start` must spawn it detached.
 */
export function endingWithUs<T extends ChildProcess>(start: () => T, graceMs = 0): T {
  pipe ??= startReaper();
  const child = start();
  const { pid } = child;
  if (pid === undefined) return child;
  graceMsByPid.set(pid, graceMs);
  tellReaper();
  child.once('exit', () => {
    graceMsByPid.delete(pid);
    tellReaper();
  });
  return child;
}
