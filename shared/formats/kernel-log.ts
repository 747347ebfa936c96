import { groupsOf } from '../collections.ts';
import type { KernelEvent, KernelLog } from '../facts/kernel-log.ts';
import { sum } from '../stats.ts';
import { oneLine } from '../text.ts';
import { createEventReader, type Sighting, WORTH_READING } from './kernel-events.ts';
import { hasKernelMessages, hasKernelPrefix, readKernelRecord } from './kernel-records.ts';
import { ascending, linesOf } from './scan.ts';

const XID_FALLEN_OFF_BUS = 79;
/** /dev/kmsg follows a record with its device's properties, a line each. */
const KMSG_PROPERTY = /(?:^| )(?:SUBSYSTEM|DEVICE)=\S*$/;

export const isKernelLog = (text: string): boolean => hasKernelPrefix(text) || hasKernelMessages(text);

const KERNEL_LINE =
  /^(?:\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\]|\[ {0,8}(?:\+\d+\.\d{6}|\w{3} ?\d{1,2} \d\d:\d\d)\]|[\d-]{10}T[\d:]{8},\d{6}[-+]|-- (?:Boot|Reboot|Logs|Journal) | {15,}\S)/;

/** Without a stamp, only some of the kernel's lines can be told for its own. */
export const isKernelLine = (line: string): boolean =>
  isKernelLog(line) || KERNEL_LINE.test(line) || KMSG_PROPERTY.test(line);

const keyOf = ({ kind, code, pciAddress, level, topic }: Sighting) => `${kind} ${code} ${pciAddress} ${level} ${topic}`;

/** Of a log that was read in pieces. */
export function joinKernelLogs(logs: readonly KernelLog[]): KernelLog {
  const alike = groupsOf(
    logs.flatMap(({ events }) => events),
    keyOf,
  );
  return {
    lines: sum(logs.map(({ lines }) => lines)),
    events: alike.map((own) => ({
      ...own[0],
      count: sum(own.map(({ count }) => count)),
      lastUptimeUs: own.at(-1)?.lastUptimeUs ?? null,
    })),
  };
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
    const key = keyOf(found);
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
