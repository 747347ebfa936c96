import { createHash } from 'node:crypto';
import type { Change } from '../../shared/changes.ts';
import { type Clock, sleep } from '../../shared/clock.ts';
import { codeOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { Receiver, ServerConfig } from '../config.ts';
import type { Store } from '../store/store.ts';
import { alertOf, FORMATS, type Post } from './formats.ts';

const POLL_MS = 1000;
/** A switch's nodes report over one round of polls, so a message waits until the log has been quiet for a while. */
const QUIET_MS = 5000;
const LONGEST_BATCH_MS = 30_000;
const MAX_CHANGES = 1000;
const DEADLINE_MS = 10_000;
const LONGEST_RETRY_MS = 60_000;
/** Alertmanager keeps its alerts only in memory. */
const REPEAT_MS = 300_000;
const TOO_LARGE = 413;

export type Notifier = ReturnType<typeof startNotifier>;

/** Null if it was taken. No cause names the address, which is often a secret. */
async function send(post: Post | null, signal: AbortSignal): Promise<{ cause: string; status?: number } | null> {
  if (!post) return null;
  const url = new URL(post.url);
  const login = url.username && Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString('base64');
  Object.assign(url, { username: '', password: '' });
  const deadline = AbortSignal.timeout(DEADLINE_MS);
  try {
    const response = await fetch(url, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        ...(login && { authorization: `Basic ${login}` }),
        ...post.headers,
      },
      body: post.body,
      redirect: 'manual',
      signal: AbortSignal.any([signal, deadline]),
    });
    const { ok, status } = response;
    const refusal = ok && post.refusalIn ? post.refusalIn(await response.text()) : await response.body?.cancel();
    return ok && !refusal ? null : { cause: refusal ?? `HTTP ${status}`, status };
  } catch (error) {
    const code = codeOf(error instanceof Error ? error.cause : error);
    return { cause: deadline.aborted ? `no answer in ${DEADLINE_MS / 1000} s` : (code ?? 'no connection') };
  }
}

/** Each receiver follows the log of changes by itself, and moves on only past what it has taken. */
export function startNotifier({
  store,
  config,
  clock,
  log,
}: {
  store: Store;
  config: ServerConfig;
  clock: Clock;
  log: Log;
}) {
  const stop = new AbortController();
  const { signal } = stop;
  const post = (receiver: Receiver, changes: readonly Change[]) =>
    send(FORMATS[receiver.format](changes, receiver, clock.nowMs()), signal);

  async function untilQuiet(): Promise<void> {
    for (let [waitedMs, lastId] = [0, -1]; waitedMs < LONGEST_BATCH_MS; waitedMs += QUIET_MS) {
      if (signal.aborted || lastId === store.changes.lastId()) return;
      lastId = store.changes.lastId();
      await sleep(clock, QUIET_MS, signal);
    }
  }

  async function follow(receiver: Receiver, number: number): Promise<void> {
    const hash = createHash('sha256').update(`${receiver.format} ${receiver.url}`).digest('hex');
    let cursor = store.changes.cursorOf(hash, store.changes.lastId());
    let [limit, failures, repeatAtMs] = [MAX_CHANGES, 0, 0];

    async function step() {
      if (store.changes.lastId() > cursor) {
        if (failures === 0 && store.changes.lastId() - cursor < limit) await untilQuiet();
        if (signal.aborted) return null;
        const changes = store.changes.after(cursor, limit);
        const failure = await post(receiver, changes);
        if (failure?.status === TOO_LARGE) limit = Math.ceil(changes.length / 2);
        if (failure || signal.aborted) return failure;
        cursor = changes.at(-1)?.id ?? cursor;
        store.changes.moveCursor(hash, cursor);
      } else if (receiver.format === 'alertmanager' && clock.monotonicMs() >= repeatAtMs) {
        repeatAtMs = clock.monotonicMs() + REPEAT_MS;
        return post(
          receiver,
          store.changes.latest().filter((change) => alertOf(change)?.isFiring),
        );
      }
      return null;
    }

    while (!signal.aborted) {
      const failure = await step().catch((error: unknown) => ({ cause: codeOf(error) ?? 'an internal error' }));
      if (signal.aborted) return;
      const about = { receiver: number, format: receiver.format };
      if (failure && failures === 0)
        log.warn(about, `a notification was not taken, and is tried again: ${failure.cause}`);
      if (!failure && failures > 0) log.info(about, 'notifications are taken again');
      failures = failure ? failures + 1 : 0;
      await sleep(clock, Math.min(POLL_MS * 2 ** failures, LONGEST_RETRY_MS), signal);
    }
  }

  for (const [index, receiver] of config.notify.entries())
    follow(receiver, index + 1).catch((error: unknown) =>
      log.error({ receiver: index + 1, err: error }, 'notifications have stopped'),
    );

  return {
    close: () => stop.abort(),

    /** A made-up node fails. */
    test: () =>
      Promise.all(
        config.notify.map(async (receiver) => {
          const finding = {
            code: 'test',
            severity: 'fail' as const,
            message: 'this is only a test',
            remedy: 'None.',
            evidence: [],
          };
          const at = new Date(clock.nowMs()).toISOString();
          const failed: Change = {
            id: 0,
            at,
            node: 'gpugate-test',
            from: 'pass',
            to: 'fail',
            gate: 'deny',
            findings: [finding],
          };
          const failure = await post(receiver, [failed]);
          return { format: receiver.format, failure: failure?.cause ?? null };
        }),
      ),
  };
}
