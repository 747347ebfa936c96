import type { Services } from '../../http/api.ts';

/** A node's rack, and the leaf of its first rail. */
export function placeOfNode({ store }: Services, node: string): { rack: string | null; leaf: string | null } {
  const layout = store.topology.current();
  const place = Object.hasOwn(layout, node) ? layout[node] : undefined;
  return { rack: place?.rack ?? null, leaf: place?.rails[0]?.leaf ?? null };
}
