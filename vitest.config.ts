import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

const PACKAGED = resolve('test/support/packaged.ts');

export default defineConfig(({ mode }) => ({
  resolve: { alias: [{ find: /^.*\/package-files\.ts$/, replacement: PACKAGED }] },
  test: {
    include: ['test/**/*.test.ts'],
    // The long suite is the tests that have [long] in their names.
    testNamePattern: mode === 'long' ? /\[long\]/ : /^(?!.*\[long\])/s,
    globalSetup: PACKAGED,
    // A worker imports and compiles our code once, for all its files. So no test may mock a module.
    isolate: false,
    restoreMocks: true,
    unstubEnvs: true,
    maxWorkers: '100%',
    // Most of what a run allocates dies young.
    execArgv: ['--max-semi-space-size=64'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
}));
