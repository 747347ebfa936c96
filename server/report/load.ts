import { groupBy } from '../../shared/collections.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import type { Run } from '../../shared/verdict.ts';
import { VERSION } from '../../shared/version.ts';
import { cohortsOf } from '../judge/cohort.ts';
import type { RunSpec } from '../judge/evidence.ts';
import { Refusal } from '../refusal.ts';
import type { ReadOnlyStore } from '../store/read-only.ts';
import type { RunSummary } from '../store/run-index.ts';
import { digestOf } from './digest.ts';
import type { Digest } from './digest-schema.ts';

export function runIn(store: Pick<ReadOnlyStore, 'runs'>, id: string): Run {
  const run = store.runs.get(id);
  if (!run) throw new Refusal(404, `there is no run ${oneLine(id, 80)}`);
  // Runs stored by an earlier version have no waivers.
  return { ...run, nodes: run.nodes.map((node) => ({ ...node, waivers: node.waivers ?? [] })) };
}

export function specIn(store: ReadOnlyStore, id: string): RunSpec {
  const spec = store.acceptance.runs.specOf(id);
  if (!spec) throw new Refusal(404, `run ${id} is no longer stored`);
  return spec;
}

/** The stored one, or else one made from the attempts so far. */
export const digestIn = (store: ReadOnlyStore, id: string): Digest =>
  store.acceptance.digests.get(id) ?? digestOf(cohortsOf(specIn(store, id), store.evidence.attemptsOf(id)));

/** The runs that hold a run's attempts: itself, or the batches of a rolling one. */
export const sourcesOf = ({ id, rolling }: RunSummary): string[] => rolling?.batches ?? [id];

/** As one digest. The runs must have no node in common. */
export function joinedDigest(digests: readonly Digest[]): Digest {
  const runs = digests.map(({ run }) => run);
  const profiles = groupBy(
    runs.flatMap((run) => run.profiles),
    ({ profile }) => JSON.stringify(profile),
  );
  const maps = groupBy(
    runs.flatMap((run) => run.pairMaps),
    ({ profile, measure, lane }) => `${profile} ${measure} ${lane}`,
  );
  const firstOfEach = <T>(items: T[], keyOf: (item: T) => string) =>
    [...groupBy(items, keyOf).values()].flatMap((group) => group.slice(0, 1));
  return {
    run: {
      version: runs[0]?.version ?? VERSION,
      profiles: [...profiles.values()].flatMap((group) =>
        group.slice(0, 1).map(({ profile }) => ({
          profile,
          hostlist: compressHostlist(group.flatMap(({ hostlist }) => expandHostlist(hostlist))),
        })),
      ),
      measures: firstOfEach(
        runs.flatMap((run) => run.measures),
        ({ profile, id }) => `${profile} ${id}`,
      ),
      pairMaps: [...maps.values()].flatMap((group) =>
        group.slice(0, 1).map((map) => ({ ...map, pairs: group.flatMap(({ pairs }) => pairs) })),
      ),
      sweeps: firstOfEach(
        runs.flatMap((run) => run.sweeps),
        ({ title, collective }) => `${title} ${collective}`,
      ),
      allNodes: runs.flatMap((run) => run.allNodes),
      skipped: runs.flatMap((run) => run.skipped),
      unasked: runs.flatMap((run) => run.unasked),
      commands: runs.flatMap((run) => run.commands),
    },
    nodes: digests.flatMap(({ nodes }) => nodes),
  };
}
