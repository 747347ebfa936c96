import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

const LONG = 'test/**/*.long.test.ts';
const PACKAGED = resolve('test/support/packaged.ts');

export default defineConfig(({ mode }) => ({
  resolve: { alias: [{ find: /^.*\/package-files\.ts$/, replacement: PACKAGED }] },
  test: {
    ...(mode === 'long' ? { include: [LONG] } : { include: ['test/**/*.test.ts'], exclude: [LONG] }),
    globalSetup: PACKAGED,
    // A worker imports and compiles our code once, for all its files. So no test may mock a module.
    isolate: false,
    restoreMocks: true,
    unstubEnvs: true,
    maxWorkers: '100%',
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
}));
