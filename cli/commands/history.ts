import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { historySchema } from '../../shared/reports.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printJson, printLines, table } from '../output/text.ts';

export async function history(hostlist: string | undefined, flags: { json?: boolean }): Promise<ExitCode> {
  const wanted = hostlist === undefined ? null : new Set(expandHostlist(hostlist));
  const all = await clientFromEnvironment().call('GET', '/v1/history', historySchema);
  const nodes = all.nodes.filter(({ name }) => wanted?.has(name) ?? true);
  const parts = all.parts.filter((part) => part.nodes.some((name) => wanted?.has(name) ?? true));
  const suspects = all.suspects.filter(({ name }) => wanted?.has(name) ?? true);
  const cells = ({ failures, lastAt, codes }: (typeof nodes | typeof parts)[number]) => [
    String(failures),
    lastAt.slice(0, 10),
    codes.join(', '),
  ];

  if (flags.json) printJson({ nodes, parts, suspects });
  else if (nodes.length === 0) printLines(['No failure is on record.']);
  else {
    const partRows = parts.map((part) => [part.serial, compressHostlist(part.nodes), ...cells(part)]);
    printLines([
      ...table([['NODE', 'FAILURES', 'LAST', 'WHY'], ...nodes.map((node) => [node.name, ...cells(node)])]),
      ...(parts.length > 0 ? ['', ...table([['PART', 'IN', 'FAILURES', 'LAST', 'WHY'], ...partRows])] : []),
    ]);
  }
  if (!flags.json && suspects.length > 0) {
    const rows = suspects.map(({ name, times, lastAt, lastWhy }) => [
      name,
      String(times),
      lastAt.slice(0, 10),
      lastWhy,
    ]);
    printLines(['', ...table([['SUSPECTED', 'TIMES', 'LAST', 'WHY'], ...rows])]);
  }
  return EXIT.ok;
}
