// Bundles our own code. Packages stay outside: several find native code or protos beside their own files.
import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: {
    gpugate: 'cli/main.ts',
    'gpu-worker': 'agent/gpu/main.ts',
    'gate-worker': 'server/gate-worker.ts',
    'run-worker': 'server/run-worker.ts',
    'report-worker': 'server/report-worker.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  packages: 'external',
  logLevel: 'warning',
});
chmodSync('dist/gpugate.js', 0o755);
