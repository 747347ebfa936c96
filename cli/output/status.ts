import { groupBy } from '../../shared/collections.ts';
import type { WrongParts } from '../../shared/delivery.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { notesOn } from '../../shared/node-notes.ts';
import { oneLine, shellQuoted } from '../../shared/text.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';

/** What a table of verdicts does not show: changes, silence, quarantine, maintenance, waivers, and denials that are held back. */
export function statusLines(nodes: readonly NodeVerdict[]): string[] {
  const notes = nodes.flatMap((node) => notesOn(node).map(({ text: note }) => ({ name: node.name, note })));
  const lines = [...groupBy(notes, ({ note }) => note)].map(
    ([note, group]) => `${oneLine(note)}: ${compressHostlist(group.map(({ name }) => name))}`,
  );
  return lines.length > 0 ? ['', ...lines] : [];
}

export function wrongPartLines(wrongParts: WrongParts): string[] {
  const lines = wrongParts.map(({ node, message }) => `  ${node}: ${oneLine(message, 1000)}`);
  return lines.length > 0
    ? ['', "Parts differ from the vendor's list. That holds up a delivery, but no job:", ...lines]
    : [];
}

export function retestLines(nodes: readonly NodeVerdict[]): string[] {
  const hostlist = compressHostlist(nodes.filter(({ accepted }) => !accepted).map(({ name }) => name));
  return hostlist ? ['', `To test them again: gpugate retest ${shellQuoted(hostlist)}`] : [];
}
