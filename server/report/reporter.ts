import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import type { DataDir } from '../../shared/data-dir.ts';
import { packageFile } from '../../shared/package-files.ts';
import { KiB } from '../../shared/units.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import type { Job } from './jobs.ts';

const MAX_THREADS = 2;

export interface WorkerTask {
  databaseFile: string;
  job: Job;
  outputFile: string;
}

export type Reporter = ReturnType<typeof createReporter>;

/** Gives each job a thread of its own, whose memory is returned when it ends. */
export function createReporter(store: Store, dataDir: DataDir) {
  const folder = dataDir.path('tmp');
  const threads = new Set<Worker>();
  const digesting = new Map<string, Promise<void>>();
  // Bundles take long, and must not keep pages waiting.
  const limiters = { bundle: pLimit(1), other: pLimit(MAX_THREADS) };
  let closed = false;
  // What a crash left behind.
  rmSync(folder, { recursive: true, force: true });

  const stopping = () => new Refusal(503, 'the server is stopping');

  function inThread(task: WorkerTask): Promise<void> {
    return new Promise((resolve, reject) => {
      if (closed) throw stopping();
      const thread = new Worker(packageFile('dist/report-worker.js'), { workerData: task, execArgv: [] });
      threads.add(thread);
      thread.on('message', (refusal: Pick<Refusal, 'status' | 'message'> | null) =>
        refusal ? reject(new Refusal(refusal.status, refusal.message)) : resolve(),
      );
      thread.on('error', reject);
      thread.on('exit', () => {
        threads.delete(thread);
        reject(stopping());
      });
    });
  }

  /** The job's output, already unlinked, so that it goes when it is closed. */
  async function outputOf(job: Job): Promise<FileHandle> {
    const outputFile = join(folder, randomUUID());
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      await limiters[job.kind === 'bundle' ? 'bundle' : 'other'](() =>
        inThread({ databaseFile: dataDir.path('gpugate.db'), job, outputFile }),
      );
      return await open(outputFile);
    } finally {
      rmSync(outputFile, { force: true });
    }
  }

  async function textOf(job: Job): Promise<string> {
    const file = await outputOf(job);
    return file.readFile('utf8').finally(() => file.close());
  }

  /** Those of the runs that have ended, and whose digest was not saved then. */
  const undigested = (ids: readonly string[]): string[] =>
    ids.filter(
      (id) => !store.acceptance.digests.has(id) && (store.acceptance.runs.get(id)?.state ?? 'running') !== 'running',
    );

  function storeOnce(kind: 'digest' | 'as-agreed', id: string): Promise<void> {
    const { put, addIfAgreed } = store.acceptance.digests;
    const key = `${kind} ${id}`;
    const work =
      digesting.get(key) ??
      textOf({ kind, id })
        .then((text) => {
          if (closed) throw stopping();
          (kind === 'digest' ? put : addIfAgreed)(id, JSON.parse(text));
        })
        .finally(() => digesting.delete(key));
    digesting.set(key, work);
    return work;
  }

  return {
    close(): void {
      closed = true;
      for (const thread of threads) void thread.terminate();
    },
    textOf,
    undigested,
    digest: async (ids: readonly string[]): Promise<void> =>
      void (await Promise.all(undigested(ids).map((id) => storeOnce('digest', id)))),
    judgeAsAgreed: (id: string): Promise<void> => storeOnce('as-agreed', id),

    async responseOf(
      job: Job,
      headers: Record<string, string> = { 'content-type': 'application/json' },
    ): Promise<Response> {
      const file = await outputOf(job);
      const { size } = await file.stat();
      const body = Readable.toWeb(file.createReadStream({ highWaterMark: 256 * KiB }));
      return new Response(body as ReadableStream, { headers: { ...headers, 'content-length': String(size) } });
    },
  };
}
