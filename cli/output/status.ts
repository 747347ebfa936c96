import { groupBy } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { oneLine, shellQuoted } from '../../shared/text.ts';
import { durationText } from '../../shared/units.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';

/** What a table of verdicts does not show: changes, silence, quarantine, maintenance, waivers, and denials that are held back. */
export function statusLines(nodes: readonly NodeVerdict[]): string[] {
  const notes = nodes.flatMap(({ name, changes = [], maintenance, quarantine, waivers = [], allowedBy }) =>
    [
      allowedBy === 'cap' && 'ALERT: failed, but let through, since more nodes have failed than gate.cap allows',
      allowedBy === 'observe' && 'Let through only because gate.mode is observe',
      quarantine && `Quarantined by ${quarantine.by} at ${quarantine.at} (${quarantine.reason})`,
      maintenance && `In maintenance until ${maintenance.until}${maintenance.note ? ` (${maintenance.note})` : ''}`,
      ...waivers.map(
        ({ id, codes, author, expiresAt }) => `Waiver ${id} of ${codes.join(', ')} by ${author}, until ${expiresAt}`,
      ),
      ...changes.map((change) => `Since it was measured, ${change}`),
    ].flatMap((note) => (note ? [{ name, note }] : [])),
  );
  const silent = nodes.flatMap(({ name, silent }) =>
    silent ? [{ name, note: `Silent, so what is known is ${durationText(silent.ageSeconds)} old` }] : [],
  );
  const lines = [...groupBy([...notes, ...silent], ({ note }) => note)].map(
    ([note, group]) => `${oneLine(note)}: ${compressHostlist(group.map(({ name }) => name))}`,
  );
  return lines.length > 0 ? ['', ...lines] : [];
}

export function retestLines(nodes: readonly NodeVerdict[]): string[] {
  const hostlist = compressHostlist(nodes.filter(({ accepted }) => !accepted).map(({ name }) => name));
  return hostlist ? ['', `To test them again: gpugate retest ${shellQuoted(hostlist)}`] : [];
}
