import type { ChildProcess } from 'node:child_process';

/** Kills a child that was spawned detached, with everything that it started. */
export function killGroup(child: ChildProcess): void {
  if (child.pid === undefined) return;
  try {
    process.kill(-child.pid, 'SIGKILL');
  } catch {
    // The group is already gone.
  }
}

/** Stops a child that cannot be killed from keeping this process alive. */
export function abandon(child: ChildProcess): void {
  for (const stream of child.stdio) stream?.destroy();
  child.unref();
}

/** The agent's environment without gpugate's own variables, which may hold a token. */
export function childEnvironment(extra: Record<string, string>): NodeJS.ProcessEnv {
  // All GPUs stay visible, since each is chosen by its PCI address.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(GPUGATE_|CUDA_VISIBLE_DEVICES$)/.test(name));
  return { ...Object.fromEntries(inherited), ...extra };
}
