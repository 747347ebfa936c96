import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { networkInterfaces, uptime } from 'node:os';
import { join } from 'node:path';
import { type Clock, systemClock } from '../../shared/clock.ts';
import { InputError } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { createCommandRunner } from './commands.ts';
import { createHostFiles } from './files.ts';
import type { Host } from './host.ts';
import { createKernelLog } from './kernel-log.ts';
import { createListenerStarter } from './listeners.ts';
import { lockMachine } from './machine-lock.ts';
import { askPort } from './ports.ts';
import { startWorkerProcess } from './worker-process.ts';

const KERNEL_LOG = '/dev/kmsg';
const BOOT_ID = '/proc/sys/kernel/random/boot_id';

export interface RealHostOptions {
  root: string;
  /** Gives agents that share a machine for a test a lock each. */
  lockSuffix?: string;
  clock?: Clock;
  workerScript?: string;
}

export function createRealHost(options: RealHostOptions): Host {
  const { root, lockSuffix = '', clock = systemClock, workerScript = packageFile('dist/gpu-worker.js') } = options;
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`the host root ${root} is not a folder`);
  }
  const lockScope = `${realpathSync(root)}\0${lockSuffix}`;
  const run = createCommandRunner(clock);
  const files = createHostFiles(root, clock, run);
  const kernelLog = createKernelLog(join(root, KERNEL_LOG), clock);
  const bootId = existsSync(BOOT_ID) ? readFileSync(BOOT_ID, 'utf8').trim() : 'unknown';
  return {
    simulated: false,
    clock,
    files: {
      ...files,
      async read(path) {
        const kept = path === KERNEL_LOG ? kernelLog.keptText() : null;
        return kept === null ? files.read(path) : { value: Buffer.from(kept) };
      },
    },
    followKernelLog: kernelLog.follow,
    run,
    startListener: createListenerStarter(run, clock),
    ask: askPort,
    startWorker: (env) => startWorkerProcess(workerScript, env, clock),
    kernelTime: () => ({ bootId, uptimeSeconds: uptime() }),
    lock: () => lockMachine(lockScope),
    interfaceWithAddress: (address) =>
      Object.entries(networkInterfaces()).find(([, entries]) =>
        entries?.some((entry) => entry.address === address),
      )?.[0] ?? null,
  };
}
