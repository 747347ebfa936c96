import { groupBy } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { plural } from '../../shared/text.ts';
import { VERSION } from '../../shared/version.ts';
import type { BenchReading } from '../judge/bench/readings.ts';
import type { Cohort } from '../judge/check.ts';
import { checksIn } from '../judge/checks/index.ts';
import { allNodesAnalysisOf } from '../judge/nccl/all-nodes-analysis.ts';
import type { Digest, GroupResult, NodeDigest, NodeFigures, RunDigest } from './digest-schema.ts';
import { inventoryOf } from './inventory.ts';
import { measuresOf, sweepsOf } from './measures.ts';
import { benchmarksIn, limitsOn } from './readings.ts';
import { rdmaRetransmitsOf, tcpRetransmitsOf } from './retransmits.ts';

/** Cheap once the cohorts have been judged, since their analyses are then at hand. */
export function digestOf(cohorts: readonly Cohort[]): Digest {
  const run: RunDigest = {
    version: VERSION,
    profiles: [],
    measures: [],
    pairMaps: [],
    sweeps: [],
    allNodes: [],
    skipped: [],
    commands: [],
  };
  const nodes: NodeDigest[] = [];

  for (const cohort of cohorts) {
    const borrowed = new Set(cohort.spec.borrowed);
    const tested = cohort.nodes.filter((node) => !borrowed.has(node));
    if (tested.length === 0) continue;
    const tcp = tcpRetransmitsOf(cohort);
    const figures = new Map<string, NodeFigures>(
      tested.map((node) => [
        node,
        { values: {}, retransmits: [...(tcp.get(node) ?? []), ...rdmaRetransmitsOf(cohort, node)] },
      ]),
    );
    const ofProfile = (title: string) => (cohorts.length > 1 ? `${title} (${cohort.profile.name})` : title);

    for (const benchmark of benchmarksIn(cohort)) {
      const { measures, samples, pairMaps } = measuresOf(cohort, benchmark);
      run.measures.push(...measures);
      run.pairMaps.push(...pairMaps);
      run.sweeps.push(...sweepsOf(ofProfile(benchmark.title), benchmark.readings));
      for (const { node, id, part, value } of samples) {
        const values = figures.get(node)?.values;
        if (values) values[id] = { ...values[id], [part]: value };
      }
    }

    const together = cohort.attempts.some(({ stage }) => stage === 'all-nodes')
      ? cohort.memo(allNodesAnalysisOf).readings
      : [];
    run.allNodes.push(...together.map(groupResultOf));
    run.sweeps.push(
      ...sweepsOf(ofProfile(`${plural(together.at(-1)?.nodes.length ?? 0, 'node')} together`), together.slice(-1)),
    );
    run.profiles.push({ profile: cohort.profile, hostlist: compressHostlist(tested) });
    run.skipped.push(...skippedIn(cohort, tested));
    for (const [node, own] of figures) nodes.push({ inventory: inventoryOf(cohort, node), figures: own });
  }
  return { run, nodes };
}

function groupResultOf(reading: BenchReading): GroupResult {
  const { id, nodes, measured, symptom } = reading;
  const allReduce = measured.values.find(({ figure }) => figure === 'all_reduce');
  return {
    attempt: id,
    hostlist: compressHostlist(nodes),
    nodeCount: nodes.length,
    label: allReduce?.label ?? null,
    busbwGBps: allReduce?.value ?? null,
    limits: limitsOn('all_reduce', reading),
    ...(symptom && { symptom }),
  };
}

/** Checks of which no part applied to a node. */
function skippedIn(cohort: Cohort, nodes: readonly string[]): RunDigest['skipped'] {
  return checksIn(cohort.profile, cohort.spec.scope, cohort.spec.plan).flatMap(({ id: check }) => {
    const reasonOf = (node: string) => {
      const outcomes = cohort.outcomesOf(node, check);
      return outcomes.every(({ result }) => result === 'skip') ? outcomes[0]?.reason : undefined;
    };
    return [...groupBy(nodes, reasonOf)].flatMap(([reason, group]) =>
      reason ? [{ check, reason, hostlist: compressHostlist(group) }] : [],
    );
  });
}
