// npm run rig -- [NAME...] [ARGUMENT...], and the same for bench. Each NAME is a file in test/rigs/ or test/bench/.
import { spawnSync } from 'node:child_process';

/** `usual` are run when none is named. The others need a GPU, npm's registry, or much time or disk. */
const KINDS = {
  rig: {
    folder: 'test/rigs',
    usual: [
      'faults',
      'soft-roce',
      'systemd',
      'slurm',
      'namespaces',
      'launchers',
      'launch',
      'alertmanager',
      'kubernetes',
      'ibsim',
      'storage',
      'training',
      'upgrade',
      'browser',
    ],
    others: ['gpu', 'npm-install', 'arm64', 'slurm-24'],
  },
  bench: {
    folder: 'test/bench',
    usual: ['scale', 'gate', 'locate', 'report', 'prolog', 'probes', 'agent'],
    others: ['gpu', 'inspect', 'memory', 'training', 'tune'],
  },
};

const [kind, ...words] = process.argv.slice(2);
const { folder, usual, others } = KINDS[kind];
// The names end at the first flag or path, or at `--`.
const end = words.findIndex((word) => !/^\w[\w-]*$/.test(word));
const named = end < 0 ? words : words.slice(0, end);
const args = words.slice(named.length + (words[end] === '--' ? 1 : 0));

function refuse(problem) {
  console.error(`${problem} The names are ${[...usual, ...others].sort().join(', ')}.`);
  process.exit(2);
}

const unknown = named.find((name) => ![...usual, ...others].includes(name));
if (unknown) refuse(`There is no ${kind} called ${unknown}.`);
if (args.length > 0 && named.length !== 1) refuse(`Name the one ${kind} that is to get ${args.join(' ')}.`);

await import('./ready.mjs');
const failed = [];
for (const name of named.length > 0 ? named : usual) {
  const startMs = performance.now();
  const { status } = spawnSync(process.execPath, ['scripts/run-ts.mjs', `${folder}/${name}.ts`, ...args], {
    stdio: 'inherit',
  });
  console.error(`${name} took ${Math.round((performance.now() - startMs) / 1000)} s`);
  if (status !== 0) failed.push(name);
}
if (failed.length > 0) {
  console.error(`Failed: ${failed.join(', ')}`);
  process.exitCode = 1;
}
