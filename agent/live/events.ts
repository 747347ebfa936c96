import type { BootEvent, BootLog } from '../../shared/facts/boot-log.ts';
import { parseKernelLog } from '../../shared/formats/kernel-log.ts';
import { eventKeyOf } from '../../shared/live.ts';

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
