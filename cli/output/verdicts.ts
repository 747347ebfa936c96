import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import type { WrongParts } from '../../shared/delivery.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { markOn } from '../../shared/node-notes.ts';
import { oneLine, plural } from '../../shared/text.ts';
import type { NodeVerdict, Run } from '../../shared/verdict.ts';
import { statusLines, wrongPartLines } from './status.ts';
import { paint, table } from './text.ts';

const MAX_HOSTLIST_LENGTH = 32;
/** A remedy may end in a few lines of YAML. */
const MAX_REMEDY_LINES = 4;

export function findingLines({ severity, code, message, remedy }: Finding, subject = ''): string[] {
  const head = [paint(severity, severity.toUpperCase()), oneLine(subject), oneLine(code)].filter(Boolean).join(' ');
  return [
    head,
    `  ${oneLine(message, 1000)}`,
    ...remedy.split('\n', MAX_REMEDY_LINES).map((line, index) => `  ${index ? '   ' : '-> '}${oneLine(line, 2000)}`),
  ];
}

/** Nodes with the same verdict share a row, and those with the same finding an entry, so that the odd one stands out. */
export function nodesLines(nodes: readonly NodeVerdict[], wrongParts: WrongParts = []): string[] {
  const wrongIn = groupBy(wrongParts, ({ node }) => node);
  const names = (group: readonly { name: string }[]) => compressHostlist(group.map(({ name }) => name));
  const rowOf = (node: NodeVerdict) => {
    const { name, status, gate, profile, findings, quarantine, reason = '' } = node;
    const codes = unique(findings.map(({ code }) => code)).join(', ');
    const explained = findings.some(({ severity }) => severity !== 'warn');
    const cause = !explained && reason.replace(/^[\w.-]+: ([\w-]+\.[\w-]+):.*/, '$1');
    const isWrong = markOn(node, wrongIn.has(name)) === 'wrong-parts';
    const why = [quarantine && 'quarantined', isWrong && 'wrong parts', cause, codes];
    return [status, gate, profile ?? '-', why.filter(Boolean).join('; ')];
  };
  const rows = groupsOf(nodes, (node) => rowOf(node).join()).flatMap((group) =>
    inShortHostlists(group, names).map((part) => [names(part), ...rowOf(group[0])]),
  );
  const all = nodes.flatMap(({ name, findings }) => findings.map((finding) => ({ name, finding })));
  const shared = groupsOf(all, ({ finding }) => `${finding.code} ${finding.message}`);
  return [
    ...table([['NODES', 'STATUS', 'GATE', 'PROFILE', 'WHY'], ...rows]),
    ...inferredLines(nodes),
    ...shared.flatMap((group) => ['', ...findingLines(group[0].finding, names(group))]),
    ...wrongPartLines(nodes.flatMap(({ name }) => wrongIn.get(name) ?? [])),
    ...statusLines(nodes),
  ];
}

export const inferredLines = (nodes: readonly NodeVerdict[]): string[] =>
  groupsOf(
    nodes.filter(({ inferred }) => inferred),
    ({ inferred }) => inferred,
  ).map(
    (group) =>
      `Inferred for ${compressHostlist(group.map(({ name }) => name))}, since no profile says: ${oneLine(group[0].inferred ?? '')}.`,
  );

function inShortHostlists<T>(group: T[], names: (group: T[]) => string): T[][] {
  if (group.length === 1 || names(group).length <= MAX_HOSTLIST_LENGTH) return [group];
  const half = group.length >> 1;
  return [group.slice(0, half), group.slice(half)].flatMap((part) => inShortHostlists(part, names));
}

export function runLines(run: Run): string[] {
  const passed = run.nodes.filter(({ accepted }) => accepted).length;
  const verdict = run.accepted ? paint('pass', 'ACCEPTED') : paint('fail', 'NOT ACCEPTED');
  return [
    ...nodesLines(run.nodes),
    ...run.fabric.flatMap((finding) => ['', ...findingLines(finding, 'fabric')]),
    '',
    `${verdict}${run.simulated ? ' (simulated)' : ''}: ${passed} of ${plural(run.nodes.length, 'node')} passed, in ${plural(run.pairRounds, 'pair round')}. Run ${run.id}.`,
    ...run.reasons.map((reason) => `  ${oneLine(reason)}`),
  ];
}
