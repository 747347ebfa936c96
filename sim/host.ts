import type { Host } from '../agent/host/host.ts';
import { type Clock, systemClock } from '../shared/clock.ts';
import { isPresent } from '../shared/collections.ts';
import type { SimFabric } from './fabric.ts';
import { createSimFiles } from './files.ts';
import { createLinkTools } from './link-tools.ts';
import type { Machine } from './machine.ts';
import { fileTreeOf } from './sysfs.ts';
import { TOOLS } from './tools.ts';
import { isTraining, runTraining } from './training.ts';
import { startSimWorker } from './worker.ts';

/** Replaces the agent's door to the machine, and nothing else. */
export function createSimHost(machine: Machine, fabric: SimFabric, clock: Clock = systemClock): Host {
  const linkTools = createLinkTools(machine, fabric);
  let locked = false;
  return {
    simulated: true,
    clock,
    files: createSimFiles(fileTreeOf(machine)),
    async startListener(commandFor) {
      if (!isTraining(commandFor(0))) return linkTools.startListener(commandFor);
      const port = fabric.listeners.freePort();
      return { value: { port, result: runTraining(machine, fabric, commandFor(port)) } };
    },
    async run(command) {
      if (isTraining(command)) return runTraining(machine, fabric, command);
      const { program, args } = command;
      const stdout = TOOLS[[program, ...args].join(' ')]?.(machine);
      return isPresent(stdout)
        ? { value: { exitCode: 0, stdout, stderr: '' } }
        : (linkTools.run(command) ??
            fabric.storage(machine, command) ?? { error: { cause: 'missing', message: `${program} was not found` } });
    },
    ask: async () => ({ error: { cause: 'missing', message: 'the connection was refused' } }),
    startWorker: (env) => startSimWorker(machine, fabric, env),
    // A simulated machine stays as it booted.
    followKernelLog: () => () => {},
    async lock() {
      if (locked) return null;
      locked = true;
      return async () => {
        locked = false;
      };
    },
    interfaceWithAddress: () => null,
    kernelTime: () => ({ bootId: 'simulated', uptimeSeconds: clock.monotonicMs() / 1000 }),
  };
}
