// The entry point of a thread that carries out one job, with a read-only connection of its own.

import { parentPort, workerData } from 'node:worker_threads';
import { Refusal } from './refusal.ts';
import { runJob } from './report/jobs.ts';
import type { WorkerTask } from './report/reporter.ts';
import { openReadOnly } from './store/store.ts';
import { chartsOf, heatmapsOf } from './web/charts/sections.tsx';
import { htmlOf } from './web/report-page.tsx';

const { databaseFile, job, outputFile }: WorkerTask = workerData;
const store = openReadOnly(databaseFile);
try {
  store.freeze();
  await runJob(store, { htmlOf, chartsOf, heatmapsOf }, job, outputFile);
  parentPort?.postMessage(null);
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  parentPort?.postMessage({ status: error.status, message: error.message });
} finally {
  store.close();
}
