import type { KernelEvent, KernelLog } from '../facts/kernel-log.ts';
import { sum } from '../stats.ts';
import { oneLine } from '../text.ts';
import { createEventReader, WORTH_READING } from './kernel-events.ts';
import { hasKernelMessages, hasKernelPrefix, readKernelRecord } from './kernel-records.ts';
import { ascending, linesOf } from './scan.ts';

const XID_FALLEN_OFF_BUS = 79;
/** /dev/kmsg follows a record with its device's properties, a line each. */
const KMSG_PROPERTY = /(?:^| )(?:SUBSYSTEM|DEVICE)=\S*$/;

export const isKernelLog = (text: string): boolean => hasKernelPrefix(text) || hasKernelMessages(text);

/** Without stamps, only some of the kernel's lines can be told for its own. */
const MIN_KNOWN_SHARE = 0.1;

/** A line or two that the kernel might have written make no log of another file. */
export function isMostlyKernelLog(text: string): boolean {
  const lines = [...linesOf(text)].filter((line) => line.trim() !== '');
  const known = lines.filter((line) => isKernelLog(line) || /^.{0,20}\d\d:\d\d:\d\d/.test(line));
  return known.length >= MIN_KNOWN_SHARE * lines.length;
}

export function parseKernelLog(text: string): KernelLog | null {
  const events = new Map<string, KernelEvent>();
  const read = createEventReader();
  let lines = 0;
  let uptimeUs: number | null = null;
  for (const line of linesOf(text)) {
    if (line.trim() === '' || KMSG_PROPERTY.test(line)) continue;
    lines++;
    const record = WORTH_READING.test(line) ? readKernelRecord(line) : null;
    if (!record) continue;
    // dmesg stamps only the first line of a message, and indents the rest.
    uptimeUs = record.uptimeUs ?? (/^\s/.test(line) ? uptimeUs : null);
    const found = read(record.text);
    if (!found) continue;
    const key = `${found.kind} ${found.code} ${found.pciAddress} ${found.level} ${found.topic}`;
    const event = events.get(key) ?? {
      ...found,
      count: 0,
      firstUptimeUs: uptimeUs,
      lastUptimeUs: null,
      line: oneLine(record.text),
    };
    event.count += record.repeats;
    event.lastUptimeUs = uptimeUs ?? event.lastUptimeUs;
    events.set(key, event);
  }
  return events.size > 0 || isKernelLog(text) ? { events: [...events.values()], lines } : null;
}

export function summariseKernelLog({ events, lines }: KernelLog) {
  const ofKind = (kind: KernelEvent['kind']) => events.filter((event) => event.kind === kind);
  const codes = (kind: KernelEvent['kind']) => ascending(ofKind(kind).flatMap((event) => event.code ?? []));
  const count = (kind: KernelEvent['kind']) => sum(ofKind(kind).map((event) => event.count));
  return {
    lines,
    xids: codes('xid'),
    sxids: codes('sxid'),
    fallenOffBus: count('fallen-off-bus') > 0 || codes('xid').includes(XID_FALLEN_OFF_BUS),
    pcieErrors: count('aer'),
    machineChecks: count('mce'),
    mlx5Errors: count('mlx5'),
  };
}
