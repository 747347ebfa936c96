// The entry point of a thread that carries out one job, with a read-only connection of its own.

import { parentPort, workerData } from 'node:worker_threads';
import { Refusal } from '../refusal.ts';
import { openReadOnly } from '../store/read-only.ts';
import { runJob } from './jobs.ts';
import type { WorkerTask } from './reporter.ts';

const { databaseFile, job, outputFile }: WorkerTask = workerData;
const store = openReadOnly(databaseFile);
try {
  await runJob(store, job, outputFile);
  parentPort?.postMessage(null);
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  parentPort?.postMessage({ status: error.status, message: error.message });
} finally {
  store.close();
}
