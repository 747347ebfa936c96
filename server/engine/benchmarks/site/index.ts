import { z } from 'zod';
import { groupsOf, unique } from '../../../../shared/collections.ts';
import { configNameSchema } from '../../../../shared/facts/storage.ts';
import { accountOf, attemptsAt, defineTaskKind, historyOf, lacking } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { configuredParts } from '../../kit/configured.ts';
import { ALL_COUNTERS } from '../../kit/counters.ts';
import { partTest } from '../../kit/part-test.ts';
import { peerCeiling, peerFloor, profileCeiling, profileFloor, valuesOf } from '../../kit/readings.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { defineCodes, skip } from '../../model/outcome.ts';
import { defineNamedLimits, type Profile } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';
import type { BenchTask } from '../../model/run.ts';

const boundsSchema = z
  .strictObject({
    min: z.number().positive().optional().describe("The floor of a figure that a site's own benchmark prints"),
    max: z.number().min(0).optional().describe('The most that it may be'),
  })
  .refine(
    ({ min, max }) => (min ?? max) !== undefined && (min ?? 0) <= (max ?? Infinity),
    'give a min, or a max, or a min below a max',
  );

const limits = defineNamedLimits('siteBenchmarks', z.record(configNameSchema, boundsSchema));

const codes = defineCodes({
  'site.figure': {
    meaning: "A figure of one of the site's own benchmarks misses its limit, or is far from those of the other nodes",
    remedy: "Read the benchmark's output in the attempts, and compare it with that of a node that passed.",
  },
  'site.failed': {
    meaning: "One of the site's own benchmarks did not run to its end, or printed no figures",
    remedy: 'Run its command by hand on the node. It must exit with 0, and end its output with a JSON object.',
  },
});

interface SiteTask extends BenchTask {
  kind: 'site';
  members: [{ node: string }];
  test: string;
}

const siteKind = defineTaskKind<SiteTask>({
  kind: 'site',
  metrics: [],
  peersOf: ({ test }) => [{ $case: 'site', site: { name: test } }],
  toolError: (details) => codes.error('site.failed', details),
  countersOf: () => ALL_COUNTERS,
  measure(attempt) {
    const name = attempt.task.test;
    const values = Object.entries(attempt.results[0]?.facts.site?.value?.figures ?? {}).map(([figure, given]) => ({
      ...given,
      figure: `${name}.${figure}`,
      label: `${figure} of ${name}`,
      isAlwaysShown: true,
    }));
    return [{ ...accountOf(attempt, lacking('site'), () => ({ trouble: null, values })), key: name }];
  },
});

const statedIn = (profile: Profile, name: string): Limit[] =>
  Object.entries(limits.of(profile).get(name) ?? {}).flatMap(([figure, { min, max }]) => [
    ...profileFloor(profile, `siteBenchmarks.${name}.${figure}.min`, `${name}.${figure}`, min),
    ...profileCeiling(profile, `siteBenchmarks.${name}.${figure}.max`, `${name}.${figure}`, max),
  ]);

/** By benchmark. A figure is compared where it says which way is better, or has a limit on one side alone. */
function limitsOf(cohort: Cohort): Map<string | undefined, Limit[]> {
  const { usable } = historyOf(siteKind, attemptsAt(siteKind, cohort));
  const firsts = groupsOf(usable, ({ nodes, key }) => `${nodes[0]} ${key}`).map(([first]) => first);
  return new Map(
    groupsOf(firsts, ({ key }) => key).map((alike) => {
      const stated = statedIn(cohort.profile, alike[0].attempt.task.test);
      const ofPeers = alike[0].values.flatMap(({ figure, better }) => {
        const [only, other] = stated.filter((limit) => limit.figure === figure);
        const way = better ?? (only && !other && (only.ceiling ? 'less' : 'more'));
        if (!way || valuesOf(alike, figure).includes(0)) return [];
        return way === 'more' ? peerFloor(figure, alike) : peerCeiling(figure, alike);
      });
      return [alike[0].key, [...stated, ...ofPeers]];
    }),
  );
}

const namesOn = (cohort: Cohort, node: string) => cohort.factsOf(node).tools?.value?.siteBenchmarks;

const test = partTest<SiteTask>({
  id: 'site.benchmarks',
  title: "The site's own",
  task: siteKind,
  stage: 'site',
  partsOf: (cohort, node) => configuredParts(limits.of(cohort.profile).keys(), namesOn(cohort, node), 'siteBenchmarks'),
  limitsOn: (cohort, { key }) => cohort.memo(limitsOf).get(key) ?? [],
  taskFor: (_cohort, node, [first]) =>
    first?.key ? { kind: 'site', members: [{ node }], test: first.key, deadlineMs: 30_000 } : null,
});

export const siteBenchmarks = defineBenchmark({
  ...test.benchmark,
  summary:
    "The benchmarks named in the agent's config print figures that meet their limits, and match the other nodes'.",
  plan: 'standard',
  needs: [],
  dependsOn: ['gpu.idle'],
  spoiltBy: ['kernel', 'host.memory', 'gpu.pattern', 'gpu.copies', 'gpu.matrix'],
  limits: [limits],
  codes: [codes, benchCodes],
  requiredBy: (profile) => limits.of(profile).size > 0,
  alsoRuns: () => true,
  setUpBy: () => [],
  tools: () => [],
  seconds: (cohort) => 60 * unique(cohort.nodes.flatMap((node) => namesOn(cohort, node) ?? [])).length,
  judge({ cohort, node }) {
    const judged = test.outcomesOn(cohort, node, ({ severity, details }) => codes.at(severity, 'site.figure', details));
    return judged.length > 0 ? judged : [skip("the agent's config names none")];
  },
});
