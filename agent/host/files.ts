import { closeSync, constants, open as openCallback, read as readCallback, realpathSync } from 'node:fs';
import { open, readdir, realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import type { Clock } from '../../shared/clock.ts';
import { codeOf, messageOf } from '../../shared/errors.ts';
import type { Observed } from '../../shared/facts/index.ts';
import { KiB, MiB } from '../../shared/units.ts';
import type { Host, HostFiles } from './host.ts';
import { createOutstanding } from './outstanding.ts';

const DEADLINE_MS = 10_000;
const MAX_FILE_BYTES = 256 * MiB;
const MAX_OPEN_FILES = 64;

export function createHostFiles(hostRoot: string, clock: Clock, run: Host['run']): HostFiles {
  const root = realpathSync(hostRoot);
  // The inner join drops any "..", so that no path leaves the root.
  const inRoot = (path: string) => join(root, join('/', path));
  const limit = pLimit(MAX_OPEN_FILES);

  function guarded<T>(operation: (path: string) => Promise<T>) {
    const outstanding = createOutstanding<T>(clock);
    const attempt = (path: string): Promise<Observed<T>> =>
      operation(inRoot(path)).then(
        (value) => ({ value }),
        (error: unknown) => fileError(path, error),
      );
    return (path: string) => limit(() => outstanding(path, DEADLINE_MS, () => ({ result: attempt(path) })));
  }

  const read = guarded((path) => (path.startsWith(join(root, 'sys/class/')) ? readAttribute(path) : readCapped(path)));
  const restricted = new Map<string, Observed<Buffer>>();

  return {
    async read(path) {
      const result = restricted.get(path) ?? (await read(path));
      // Each read of a restricted counter logs a kernel error, so once is enough.
      if (result.error?.cause === 'unreadable' && path.includes('counters/')) restricted.set(path, result);
      return result;
    },
    // In another process, since a dead file server would hold one of this one's few threads for ever.
    async freeBytes(path) {
      const { value, error } = await run({ program: 'df', args: ['-Pk', inRoot(path)], deadlineMs: DEADLINE_MS });
      const freeKiB = / (\d+) +(?:\d+%|-) /.exec(value?.stdout ?? '')?.[1];
      if (freeKiB !== undefined) return { value: Number(freeKiB) * KiB };
      return { error: error ?? { cause: 'unreadable', message: `df cannot read ${path}` } };
    },
    list: guarded(async (path) => (await readdir(path)).sort()),
    resolve: guarded(async (path) => join('/', relative(root, await realpath(path)))),
  };
}

function fileError(path: string, error: unknown): Observed<never> {
  const code = codeOf(error);
  return code === 'ENOENT' || code === 'ENOTDIR'
    ? { error: { cause: 'missing', message: `${path} does not exist` } }
    : { error: { cause: 'unreadable', message: `${path} cannot be read (${code ?? messageOf(error)})` } };
}

const openFd = promisify(openCallback);
const readFd = promisify(readCallback);

/** sysfs gives a whole attribute in one read. Each further trip to a thread costs more than the reading does. */
async function readAttribute(path: string): Promise<Buffer> {
  const fd = await openFd(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const { buffer, bytesRead } = await readFd(fd, Buffer.allocUnsafe(KiB), 0, KiB, null).finally(() => closeSync(fd));
  return bytesRead < KiB ? buffer.subarray(0, bytesRead) : readCapped(path);
}

/** Reads what is there now: without blocking, a pipe or /dev/kmsg ends in EAGAIN rather than waiting for more. */
async function readCapped(path: string): Promise<Buffer> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const buffer = Buffer.allocUnsafe(16 * KiB);
    const chunks: Buffer[] = [];
    for (let totalBytes = 0; totalBytes <= MAX_FILE_BYTES; ) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length).catch((error: unknown) => {
        if (codeOf(error) === 'EAGAIN') return { bytesRead: 0 };
        // The kernel overwrote the next record of /dev/kmsg; reading goes on from the oldest that is left.
        if (codeOf(error) === 'EPIPE') return file.read(buffer, 0, buffer.length);
        throw error;
      });
      if (bytesRead === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(buffer.subarray(0, bytesRead)));
      totalBytes += bytesRead;
    }
    throw new Error('it is too large');
  } finally {
    await file.close();
  }
}
