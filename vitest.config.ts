import { defineConfig } from 'vitest/config';

const LONG = 'test/**/*.long.test.ts';

export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === 'long' ? { include: [LONG] } : { include: ['test/**/*.test.ts'], exclude: [LONG] }),
    maxWorkers: '100%',
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
}));
