import type { DataDir } from '../../shared/data-dir.ts';
import type { BootEvent, BootLog } from '../../shared/facts/boot-log.ts';
import { bootLogSchema } from '../../shared/facts/boot-log.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { findJson } from '../../shared/formats/json.ts';
import { parseKernelLog } from '../../shared/formats/kernel-log.ts';
import { eventKeyOf } from '../../shared/live.ts';
import type { NodeOptions } from '../config.ts';
import { runProbes } from '../probes/index.ts';

const MARK_FILE = 'kernel-log-at-enrolment.json';
/** Far more kinds of event than a broken node logs. */
const MAX_EVENTS = 1000;

/** This boot's events, each once. It outlasts the kernel's ring buffer, from which a flood can push a fatal line. */
export function createEventLog(saved: BootLog | null) {
  let boot = { bootId: saved?.bootId ?? null, wrapped: false };
  const events = new Map<string, BootEvent>();

  function add(event: BootEvent): boolean {
    const key = eventKeyOf(boot.bootId, event);
    const known = events.get(key);
    const isNews = known ? known.beforeEnrolment && !event.beforeEnrolment : events.size < MAX_EVENTS;
    if (isNews) events.set(key, event);
    return isNews;
  }
  for (const event of saved?.events ?? []) add(event);

  return {
    current: (): BootLog => ({ ...boot, events: [...events.values()] }),
    clear: (): void => events.clear(),

    /** Takes in a reading of the whole ring buffer. */
    merge({ bootId, wrapped, events: read }: BootLog): void {
      if (bootId !== boot.bootId) events.clear();
      boot = { bootId, wrapped };
      for (const event of read) add(event);
    },

    /** Whether the lines held anything but repeats. */
    addLines: (lines: string): boolean =>
      (parseKernelLog(lines)?.events ?? []).filter((event) => add({ ...event, beforeEnrolment: false })).length > 0,
  };
}

/** What the kernel log held when the node joined, or was last repaired. It is kept, so that a restart never turns a new event into an old one. */
export async function logAtEnrolmentOf(
  node: NodeOptions,
  dataDir: DataDir,
  keepsMark: boolean,
): Promise<BootLog | null> {
  if (keepsMark) return bootLogSchema.safeParse(findJson(dataDir.read(MARK_FILE) ?? '')[0]?.value).data ?? null;
  const log =
    openFacts(await runProbes({ ...node, address: null, logAtEnrolment: null }, ['bootLog'])).bootLog?.value ?? null;
  dataDir.write(MARK_FILE, JSON.stringify(log), 'public');
  return log;
}
