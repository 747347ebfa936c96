import type { MeasureInfo, NodeFigures } from '../engine/model/digest.ts';
import type { Store } from '../store/store.ts';

export interface LatestFigures {
  measures: { info: MeasureInfo; values: Record<string, number> }[];
  retransmits: NodeFigures['retransmits'];
}

/** A node's figures from the runs that its verdict rests on, in which a later run replaces an earlier one part by part. */
export function latestFiguresOf(
  store: Store,
  node: string,
  runIds: readonly string[],
  measuresOf = (id: string) => store.acceptance.digests.section(id, 'measures'),
): LatestFigures {
  const measures = new Map<string, LatestFigures['measures'][number]>();
  const retransmits = new Map<string, NodeFigures['retransmits'][number]>();
  for (const id of runIds) {
    const figures = store.acceptance.digests.figuresOf(id, node);
    if (!figures) continue;
    const infos = measuresOf(id).filter((info) => info.profile === figures.profile && figures.values[info.id]);
    for (const info of infos)
      measures.set(info.id, { info, values: { ...measures.get(info.id)?.values, ...figures.values[info.id] } });
    for (const rate of figures.retransmits) retransmits.set(`${rate.protocol} ${rate.link}`, rate);
  }
  return { measures: [...measures.values()], retransmits: [...retransmits.values()] };
}
