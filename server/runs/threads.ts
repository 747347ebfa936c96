import { totalmem } from 'node:os';
import { MessageChannel, type MessagePort, Worker } from 'node:worker_threads';
import { messageOf } from '../../shared/errors.ts';
import type { Lease } from '../../shared/gen/gpugate/v1/agent.ts';
import { packageFile } from '../../shared/package-files.ts';
import { MiB } from '../../shared/units.ts';
import type { Progress } from '../../shared/verdict.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';
import type { RunSpec } from '../engine/model/run.ts';
import { slackMsFor } from '../fleet/channel.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Driver, Ending, RunNews } from './drive.ts';

/** A thread takes some 50 MiB, so runs up to this size share one. A larger one would keep them waiting. */
const MAX_SHARING_NODES = 256;

export interface RunThreadData {
  databaseFile: string;
  caPem: string;
  client: KeyAndCertificate;
  slackMs: number;
}

export type ToThread =
  { kind: 'run'; id: string; spec: RunSpec; port: MessagePort; mustAsk: boolean } | { kind: 'agent'; node: string };
export type ToRun = 'cancel' | 'close' | 'heard' | { node: string; obstacle: string | null };
export type FromRun =
  | RunNews
  | { kind: 'admit'; node: string; lease: Lease }
  | { kind: 'progress'; progress: Progress }
  | { kind: 'ended'; ending: Ending | null }
  | { kind: 'failed'; message: string; code?: string; stack?: string };

/** The thread ended under the run, which can go on from what it stored. */
export class ThreadLost extends Error {}

/** A driver whose runs live on worker threads. A thread ends with its last run, which returns its memory. */
export function createThreadedDriver(access: Omit<RunThreadData, 'slackMs'>, fleet: Fleet): Driver {
  const threads = new Map<string, { worker: Worker; runs: number; lost: Promise<string> }>();
  fleet.events.on('agent', (node) => {
    for (const { worker } of threads.values()) worker.postMessage({ kind: 'agent', node } satisfies ToThread);
  });

  function start(key: string, slackMs: number) {
    const workerData: RunThreadData = { ...access, slackMs };
    const resourceLimits = { maxOldGenerationSizeMb: Math.floor((0.75 * totalmem()) / MiB) };
    const worker = new Worker(packageFile('dist/run-worker.js'), { workerData, resourceLimits, execArgv: [] });
    const lost = new Promise<string>((resolve) => {
      let cause = 'it was ended';
      worker.on('error', (error) => {
        cause = messageOf(error);
      });
      worker.on('exit', () => {
        if (threads.get(key) === thread) threads.delete(key);
        resolve(cause);
      });
    });
    const thread = { worker, runs: 0, lost };
    threads.set(key, thread);
    return thread;
  }

  return async ({ id, spec, signal, isClosing, onProgress, tell, admit }) => {
    const key = spec.nodes.length > MAX_SHARING_NODES ? id : '';
    const thread = threads.get(key) ?? start(key, key ? slackMsFor(spec.nodes.length) : 0);
    const { port1: own, port2: port } = new MessageChannel();
    const send = (message: ToRun) => own.postMessage(message);
    const stop = () => send(isClosing() ? 'close' : 'cancel');
    thread.runs++;
    try {
      if (signal.aborted) stop();
      signal.addEventListener('abort', stop);
      thread.worker.postMessage({ kind: 'run', id, spec, port, mustAsk: admit !== undefined } satisfies ToThread, [
        port,
      ]);
      return await new Promise<Ending | null>((resolve, reject) => {
        thread.lost.then((cause) => reject(new ThreadLost(`the run's thread was lost: ${cause}`)));
        own.on('message', (message: FromRun) => {
          if (message.kind === 'progress') onProgress(() => message.progress);
          else if (message.kind === 'admit')
            admit?.(message.node, message.lease).then((obstacle) => send({ node: message.node, obstacle }), reject);
          else if (message.kind === 'ended') resolve(message.ending);
          else if (message.kind === 'failed') reject(Object.assign(new Error(), message));
          else tell(message).then(() => send('heard'), reject);
        });
      });
    } finally {
      signal.removeEventListener('abort', stop);
      own.close();
      if (--thread.runs === 0) {
        if (threads.get(key) === thread) threads.delete(key);
        await thread.worker.terminate();
      }
    }
  };
}
