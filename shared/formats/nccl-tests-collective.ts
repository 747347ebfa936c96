import { unique } from '../collections.ts';
import { busFactor, COLLECTIVES, type Collective } from '../collectives.ts';
import type { NcclTestsRow } from '../facts/nccl-tests.ts';
import type { Section } from './nccl-tests-sections.ts';

/** How each collective's rows look. Null where it varies by version. */
const SHAPES: Record<
  Collective,
  { reduces: boolean | null; rooted: boolean; chunked: boolean; checksInPlace: boolean }
> = {
  all_reduce: { reduces: true, rooted: false, chunked: false, checksInPlace: true },
  all_gather: { reduces: false, rooted: false, chunked: true, checksInPlace: true },
  reduce_scatter: { reduces: true, rooted: false, chunked: true, checksInPlace: true },
  broadcast: { reduces: false, rooted: true, chunked: false, checksInPlace: true },
  reduce: { reduces: true, rooted: true, chunked: false, checksInPlace: true },
  alltoall: { reduces: false, rooted: false, chunked: true, checksInPlace: false },
  sendrecv: { reduces: null, rooted: false, chunked: false, checksInPlace: false },
};

const programsIn = (text: string) => unique(text.match(/\b[a-z_]{1,40}_perf/g) ?? []);
const collectiveOf = (program: string) => COLLECTIVES.find((collective) => program === `${collective}_perf`) ?? null;

/** By the header, else by the command if the rows agree with it, else by the rows if only one collective fits. */
export function findCollective(section: Section, groupRanks: number): Collective | null {
  const [announced] = programsIn(section.program ?? '');
  if (announced) return collectiveOf(announced);
  const fitting = COLLECTIVES.filter((collective) => fits(collective, section, groupRanks));
  const [typed, another] = programsIn(section.command?.text ?? '');
  if (typed && !another) {
    const collective = collectiveOf(typed);
    if (collective === null || fitting.includes(collective)) return collective;
  }
  return fitting.length === 1 ? (fitting[0] ?? null) : null;
}

function elementBytes(type: string): number {
  if (/^(?:fp?8|char)/.test(type)) return 1;
  const bits = /\d+$/.exec(type)?.[0];
  return bits ? Number(bits) / 8 : type === 'double' ? 8 : type === 'half' ? 2 : 4;
}

function fits(collective: Collective, { rows, columns }: Section, ranks: number): boolean {
  const row = rows.reduce<NcclTestsRow | undefined>(
    (best, next) => (best && best.outOfPlace.algbwGBps > next.outOfPlace.algbwGBps ? best : next),
    undefined,
  );
  if (!row) return true;
  const shape = SHAPES[collective];
  if (shape.rooted !== (row.root !== null)) return false;
  if (shape.reduces !== null && shape.reduces !== (row.redop !== null)) return false;
  if (row.outOfPlace.wrong !== null && shape.checksInPlace !== (row.inPlace.wrong !== null)) return false;
  // In the old layout each program had its own header, and alltoall's names a redop that its rows leave blank.
  if (columns && !columns.countsWrong && shape.chunked && !shape.reduces) {
    if (columns.redop !== (collective === 'alltoall')) return false;
  }
  if (ranks !== 1 && row.count > 0 && shape.chunked !== row.sizeBytes > row.count * elementBytes(row.type))
    return false;
  if (ranks === 0) return true;
  const { algbwGBps, busbwGBps } = row.outOfPlace;
  // Both figures are rounded, to two decimals at best.
  return Math.abs(algbwGBps * busFactor(collective, ranks) - busbwGBps) <= 0.02 + algbwGBps * 0.002;
}
