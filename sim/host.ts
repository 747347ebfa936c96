import type { Host } from '../agent/host/host.ts';
import { type Clock, systemClock } from '../shared/clock.ts';
import type { SimFabric } from './fabric.ts';
import { createSimFiles } from './files.ts';
import type { Machine } from './machine.ts';
import { fileTreeOf } from './sysfs.ts';
import { TOOLS } from './tools.ts';
import { startSimWorker } from './worker.ts';

/** Replaces the agent's door to the machine, and nothing else. */
export function createSimHost(machine: Machine, fabric: SimFabric, clock: Clock = systemClock): Host {
  let locked = false;
  return {
    simulated: true,
    clock,
    files: createSimFiles(fileTreeOf(machine)),
    async run({ program, args }) {
      const tool = TOOLS[[program, ...args].join(' ')];
      return tool
        ? { value: { exitCode: 0, stdout: tool(machine), stderr: '' } }
        : { error: { cause: 'missing', message: `${program} was not found` } };
    },
    startWorker: (env) => startSimWorker(machine, fabric, env),
    async lock() {
      if (locked) return null;
      locked = true;
      return async () => {
        locked = false;
      };
    },
    interfaceWithAddress: () => null,
  };
}
