import { groupBy, groupsOf, range, unique } from '../collections.ts';
import type { Rank, Section } from './nccl-tests-sections.ts';
import { ascending } from './scan.ts';

// Built without MPI, every process that a launcher starts believes it is rank 0, and runs a whole test alone.

export interface Copy {
  section: Section;
  ranAlone: boolean | null;
}

/** One entry for each process that printed a test. */
export function separateCopies(sections: readonly Section[]): Copy[] {
  const copies: Copy[] = [];
  for (const section of sections) {
    const count = Math.max(section.footers.length, section.ranks.filter(({ rank }) => rank === 0).length);
    // The other copies' headers began sections that never reached a footer.
    const mixed = [section];
    while (mixed.length < count && isUnfinishedTwin(copies.at(-1), section)) {
      mixed.push(copies.pop()?.section ?? section);
    }
    if (count <= 1) copies.push({ section, ranAlone: false });
    else for (const dealt of deal(mixed.reverse(), section, count)) copies.push({ section: dealt, ranAlone: true });
  }
  for (const series of alikeInSeries(copies)) {
    const ranAlone = startedTogether(series.map((copy) => copy.section));
    for (const copy of series) copy.ranAlone ||= ranAlone;
  }
  return copies;
}

const isUnfinishedTwin = (copy: Copy | undefined, section: Section) =>
  copy?.ranAlone === false && copy.section.footers.length === 0 && copy.section.settings === section.settings;

const processOf = (rank: Rank) => `${rank.host} ${rank.pid}`;

/** Nothing says which copy printed a row, so the copies take each size's rows in turn. */
function deal(mixed: readonly Section[], last: Section, count: number): Section[] {
  const inTurn = <T>(items: T[], keyOf: (item: T) => string) => {
    const hands = range(count).map((): T[] => []);
    const dealt = new Map<string, number>();
    for (const item of items) {
      const turn = dealt.get(keyOf(item)) ?? 0;
      hands[turn % count]?.push(item);
      dealt.set(keyOf(item), turn + 1);
    }
    return hands;
  };
  const ranks = mixed.flatMap((section) => section.ranks);
  const processes = groupsOf(ranks, processOf);
  const rankHands = processes.length === count ? processes : inTurn(ranks, ({ rank }) => String(rank));
  const rowHands = inTurn(
    mixed.flatMap((section) => section.rows),
    (row) => `${row.sizeBytes} ${row.type} ${row.redop} ${row.root}`,
  );
  const named = mixed.find((section) => section.program !== null) ?? last;
  const versioned = mixed.find((section) => section.version !== null) ?? last;
  const errors = mixed.find((section) => section.errors.length > 0)?.errors ?? [];
  return range(count).map((index) => ({
    ...last,
    program: named.program,
    version: versioned.version,
    ncclVersionCode: versioned.ncclVersionCode,
    ranks: rankHands[index] ?? [],
    rows: rowHands[index] ?? [],
    footers: last.footers.slice(index, index + 1),
    averages: last.averages.slice(index, index + 1),
    errors,
  }));
}

/** Unbroken series of one-process runs of the same test, with no command between them. */
function alikeInSeries(copies: readonly Copy[]): Copy[][] {
  const isOneProcess = (section: Section) => unique(section.ranks.map(processOf)).length === 1;
  const series: Copy[][] = [];
  let previous: Section | null = null;
  for (const copy of copies) {
    const { section } = copy;
    const alike =
      previous?.settings === section.settings &&
      previous.program === section.program &&
      previous.command === section.command &&
      kindOfRows(previous) === kindOfRows(section);
    previous = isOneProcess(section) ? section : null;
    if (alike && previous) series.at(-1)?.push(copy);
    else series.push([copy]);
  }
  return series.filter((alike) => alike.length > 1);
}

/** Tells collectives and data types apart where the header names neither. */
function kindOfRows({ rows: [row] }: Section): string {
  return `${row?.type} ${row?.redop} ${row?.root} ${row?.count} ${row?.inPlace.wrong === null}`;
}

/** A launcher forks its processes one after another, while a whole test's threads use up more ids than this. */
const MAX_PID_GAP = 5;

/** Through a pipe each copy's output may arrive whole, and then looks much like a loop's. */
function startedTogether(sections: readonly Section[]): boolean | null {
  const command = sections[0]?.command?.text ?? '';
  if (/\b(?:for|while|pdsh|clush|xargs)\s/.test(command)) return false;
  if (/\b(?:mpirun|mpiexec|srun)\b/.test(command)) return !/\s(?:-np?|--np|--ntasks)[ =]?1\s/.test(command);
  const hosts = groupBy(
    sections.flatMap((section) => section.ranks.slice(0, 1)),
    (rank) => rank.host,
  );
  for (const ranks of hosts.values()) {
    const pids = ascending(ranks.flatMap((rank) => rank.pid ?? []));
    if (pids.some((pid, at) => pid - (pids[at - 1] ?? pid) > MAX_PID_GAP)) return false;
    if (pids.length > 1) return true;
    if (unique(ranks.map((rank) => rank.busId)).length > 1) return false;
  }
  // One rank alone measures nothing, but testing each node's own GPUs in turn is common.
  return sections.every((section) => section.ranks.length === 1) ? true : null;
}
