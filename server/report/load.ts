import { groupsOf } from '../../shared/collections.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import type { Run } from '../../shared/verdict.ts';
import { VERSION } from '../../shared/version.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { digestOf } from '../engine/digest/digest.ts';
import { cohortsOf } from '../engine/judge/cohort.ts';
import type { Digest } from '../engine/model/digest.ts';
import type { RunSpec } from '../engine/model/run.ts';
import { Refusal } from '../refusal.ts';
import type { RunSummary } from '../store/run-index.ts';
import type { ReadOnlyStore } from '../store/store.ts';

export const noSuchRun = (id: string) => new Refusal(404, `there is no run ${oneLine(id, 80)}`);

/** Runs stored by an earlier version have no waivers. */
export const withWaivers = (run: Run): Run => ({
  ...run,
  nodes: run.nodes.map((node) => ({ ...node, waivers: node.waivers ?? [] })),
});

export function runIn(store: Pick<ReadOnlyStore, 'runs'>, id: string): Run {
  const run = store.runs.get(id);
  if (!run) throw noSuchRun(id);
  return withWaivers(run);
}

export function specIn(store: ReadOnlyStore, id: string): RunSpec {
  const spec = store.acceptance.runs.specOf(id);
  if (!spec) throw new Refusal(404, `run ${id} is no longer stored`);
  return spec;
}

/** The stored one, or else one made from the attempts so far. */
export const digestIn = (store: ReadOnlyStore, id: string): Digest =>
  store.acceptance.digests.get(id) ?? digestOf(cohortsOf(CATALOGUE, specIn(store, id), store.evidence.attemptsOf(id)));

/** The runs that hold a run's attempts: itself, or the batches of a rolling one. */
export const sourcesOf = ({ id, rolling }: RunSummary): string[] => rolling?.batches ?? [id];

/** As one digest. The runs must have no node in common. */
export function joinedDigest(digests: readonly Digest[]): Digest {
  const runs = digests.map(({ run }) => run);
  const profiles = groupsOf(
    runs.flatMap((run) => run.profiles),
    ({ profile }) => JSON.stringify(profile),
  );
  const maps = groupsOf(
    runs.flatMap((run) => run.pairMaps),
    ({ profile, measure, lane }) => `${profile} ${measure} ${lane}`,
  );
  const measures = groupsOf(
    runs.flatMap((run) => run.measures),
    ({ profile, id }) => `${profile} ${id}`,
  );
  const sweeps = groupsOf(
    runs.flatMap((run) => run.sweeps),
    ({ title, collective }) => `${title} ${collective}`,
  );
  return {
    run: {
      version: runs[0]?.version ?? VERSION,
      profiles: profiles.map((group) => ({
        profile: group[0].profile,
        hostlist: compressHostlist(group.flatMap(({ hostlist }) => expandHostlist(hostlist))),
      })),
      measures: measures.map(([first]) => first),
      pairMaps: maps.map((group) => ({ ...group[0], pairs: group.flatMap(({ pairs }) => pairs) })),
      sweeps: sweeps.map(([first]) => first),
      allNodes: runs.flatMap((run) => run.allNodes),
      groupFigures: runs.flatMap((run) => run.groupFigures ?? []),
      software: runs.flatMap((run) => run.software ?? []),
      skipped: runs.flatMap((run) => run.skipped),
      unasked: runs.flatMap((run) => run.unasked),
      commands: runs.flatMap((run) => run.commands),
    },
    nodes: digests.flatMap(({ nodes }) => nodes),
  };
}
