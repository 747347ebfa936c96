import { closeSync, constants, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import type { Clock } from '../../shared/clock.ts';
import { every } from '../../shared/clock.ts';
import { codeOf } from '../../shared/errors.ts';
import { KiB, MiB } from '../../shared/units.ts';
import type { Host } from './host.ts';

const POLL_MS = 250;
/** A flood of messages must not keep the agent from its other work. */
const MAX_READS_A_POLL = 5000;
const MAX_KEPT_LENGTH = 16 * MiB;
const OVERLAP_BYTES = 256;

/** /dev/kmsg as it grows. Under a host root it may also be a file, which can be rewritten, or a pipe. */
export function createKernelLog(path: string, clock: Clock) {
  let piped: (() => string) | null = null;

  const follow: Host['followKernelLog'] = ({ onLines, onRestart }) => {
    let source = openSource(path);
    let partial = '';
    let kept = '';

    function readOn(): string {
      const text = source?.read(MAX_READS_A_POLL) ?? '';
      if (source?.isPipe) kept = (kept + text).slice(-MAX_KEPT_LENGTH);
      // A line waits one poll for its end.
      const whole = partial + text;
      const end = text === '' ? whole.length : whole.lastIndexOf('\n') + 1;
      partial = whole.slice(end);
      return whole.slice(0, end);
    }

    function poll(): string {
      const lines = readOn();
      if (lines) onLines(lines);
      return kept;
    }

    function skipBacklog(): void {
      const backlog = source?.read(Infinity) ?? '';
      partial = '';
      kept = source?.isPipe ? backlog : '';
      piped = source?.isPipe ? poll : null;
    }

    skipBacklog();
    const stop = every(clock, POLL_MS, () => {
      if (source?.isCurrent()) return void poll();
      source?.close();
      source = openSource(path);
      skipBacklog();
      if (source) onRestart();
    });
    return () => {
      stop();
      source?.close();
      source = null;
      piped = null;
    };
  };

  /** A pipe gives each line once, so while it is followed, other readers get what was kept of it. */
  return { follow, keptText: (): string | null => piped?.() ?? null };
}

function openSource(path: string) {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch {
    // The bootLog probe reports why.
    return null;
  }
  const opened = fstatSync(fd);
  const buffer = Buffer.allocUnsafe(16 * KiB);
  const decoder = new StringDecoder();
  let position = 0;
  let overlap = Buffer.alloc(0);

  function readOnce(at: number | null, length = buffer.length): Buffer | null {
    try {
      const count = readSync(fd, buffer, 0, length, at);
      return count > 0 ? buffer.subarray(0, count) : null;
    } catch (error) {
      // The kernel overwrote the next record; reading goes on from the oldest that is left.
      return codeOf(error) === 'EPIPE' ? Buffer.alloc(0) : null;
    }
  }

  return {
    isPipe: opened.isFIFO(),
    close: () => closeSync(fd),

    read(maxReads: number): string {
      let text = '';
      for (let reads = 0; reads < maxReads; reads++) {
        const chunk = readOnce(null);
        if (!chunk) break;
        position += chunk.length;
        overlap = Buffer.from(chunk.subarray(-OVERLAP_BYTES));
        text += decoder.write(chunk);
      }
      return text;
    },

    /** Whether the path still leads here, and what was read is still there. */
    isCurrent(): boolean {
      if (opened.isCharacterDevice()) return true;
      if (statSync(path, { throwIfNoEntry: false })?.ino !== opened.ino) return false;
      if (!opened.isFile() || position === 0) return true;
      return readOnce(position - overlap.length, overlap.length)?.equals(overlap) ?? false;
    },
  };
}
