import { hasExcused } from './operations.ts';
import { plural } from './text.ts';
import { durationText } from './units.ts';
import type { NodeVerdict } from './verdict.ts';

// What a status alone would leave out. `status`, the pages and a node's report all say it from here.

export interface NodeNote {
  kind: 'held-back' | 'observed' | 'quarantined' | 'maintenance' | 'waived' | 'idle-waiver' | 'changed' | 'silent';
  text: string;
}

export function notesOn(node: NodeVerdict, timeText = (iso: string) => iso): NodeNote[] {
  const { allowedBy, quarantine, maintenance, waivers = [], changes = [], silent } = node;
  const notes: (NodeNote | false | undefined)[] = [
    allowedBy === 'cap' && {
      kind: 'held-back',
      text: 'ALERT: failed, but let through, since more nodes have failed than gate.cap allows',
    },
    allowedBy === 'observe' && { kind: 'observed', text: 'Let through only because gate.mode is observe' },
    quarantine && {
      kind: 'quarantined',
      text: `Quarantined by ${quarantine.by} at ${timeText(quarantine.at)} (${quarantine.reason})`,
    },
    maintenance && {
      kind: 'maintenance',
      text: `In maintenance until ${timeText(maintenance.until)}${maintenance.note ? ` (${maintenance.note})` : ''}`,
    },
    ...waivers.map(
      (waiver): NodeNote => ({
        kind: hasExcused(waiver) ? 'waived' : 'idle-waiver',
        text: `Waiver ${waiver.id} of ${waiver.codes.join(', ')} by ${waiver.author}, until ${timeText(waiver.expiresAt)}${hasExcused(waiver) ? '' : ', which excuses nothing now'}`,
      }),
    ),
    ...changes.map((change): NodeNote => ({ kind: 'changed', text: `Since it was measured, ${change}` })),
    silent && { kind: 'silent', text: `Silent, so what is known is ${durationText(silent.ageSeconds)} old` },
  ];
  return notes.filter((note) => typeof note === 'object');
}

export const MARKS = ['quarantined', 'maintenance', 'wrong-parts', 'waived', 'warn'] as const;
type Mark = (typeof MARKS)[number];

/** The one thing, beside its status, that a glance at the node should show. */
export function markOn(node: NodeVerdict, hasWrongParts = false): Mark | undefined {
  const { quarantine, maintenance, accepted, waivers = [], findings } = node;
  if (quarantine) return 'quarantined';
  if (maintenance) return 'maintenance';
  if (hasWrongParts && node.status !== 'fail') return 'wrong-parts';
  if (!accepted) return undefined;
  return waivers.some(hasExcused) ? 'waived' : findings.length > 0 ? 'warn' : undefined;
}

export function headlineOf(node: NodeVerdict): string {
  const { status, waivers = [], findings } = node;
  if (status !== 'pass')
    return { fail: 'Failed', inconclusive: 'Inconclusive', untested: 'Untested', expired: 'Expired' }[status];
  if (waivers.some(hasExcused)) return 'Passed under a waiver';
  return findings.length > 0 ? `Passed, with ${plural(findings.length, 'warning')}` : 'Passed';
}
