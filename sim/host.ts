import type { Host } from '../agent/host/host.ts';
import { type Clock, systemClock } from '../shared/clock.ts';
import type { SimFabric } from './fabric.ts';
import { createSimFiles } from './files.ts';
import type { Machine } from './machine.ts';
import { nvidiaSmiXml } from './nvidia-smi.ts';
import { sysfsOf } from './sysfs.ts';
import { startSimWorker } from './worker.ts';

/** What each command line prints. Any other is a tool that is not installed. */
const TOOLS: Record<string, (machine: Machine) => string> = {
  'nvidia-smi -q -x': nvidiaSmiXml,
};

/** Replaces the agent's door to the machine, and nothing else. */
export function createSimHost(machine: Machine, fabric: SimFabric, clock: Clock = systemClock): Host {
  let locked = false;
  return {
    simulated: true,
    clock,
    files: createSimFiles(sysfsOf(machine)),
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
