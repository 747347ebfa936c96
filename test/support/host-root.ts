import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { fileTreeOf } from '../../sim/sysfs.ts';
import { TOOLS } from '../../sim/tools.ts';

export function writeTool(bin: string, name: string, script: string) {
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

/** A simulated node written to disk, with real links and a nvidia-smi script, for the real host door to read. */
export function writeHostRoot(root: string, faults = [], model = undefined) {
  const machine = machineOf(scenarioSchema.parse({ nodes: 1, machine: model, faults }), 1);
  const { files, links } = fileTreeOf(machine);
  for (const [link, target] of Object.entries(links)) {
    mkdirSync(join(root, target), { recursive: true });
    mkdirSync(dirname(join(root, link)), { recursive: true });
    symlinkSync(relative(dirname(link), target), join(root, link));
  }
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `${text}\n`);
  }
  mkdirSync(join(root, 'output'));
  for (const [command, print] of Object.entries(TOOLS)) {
    const [program] = command.split(' ');
    if (print(machine) === null) continue;
    writeFileSync(join(root, 'output', command), print(machine));
    writeTool(join(root, 'bin'), program, `exec /bin/cat "${root}/output/${program}\${1:+ $*}"`);
  }
  return { flags: ['--host-root', root], env: { PATH: join(root, 'bin') } };
}
