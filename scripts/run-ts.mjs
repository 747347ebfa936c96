// Runs a TypeScript rig, benchmark or generator on Node 20, leaving its bundle in build/ for machines without esbuild.
import { spawnSync } from 'node:child_process';
import { build } from 'esbuild';

const [entry, ...args] = process.argv.slice(2);
const outfile = `build/${entry.replaceAll('/', '-').replace(/\.ts$/, '.mjs')}`;
await build({ entryPoints: [entry], outfile, bundle: true, format: 'esm', platform: 'node', packages: 'external' });
process.exitCode = spawnSync(process.execPath, [outfile, ...args], { stdio: 'inherit' }).status ?? 1;
