import { z } from 'zod';
import { groupsOf, unique } from '../../../../shared/collections.ts';
import { required } from '../../../../shared/errors.ts';
import { oneLine } from '../../../../shared/text.ts';
import { PLANS, type Plan, planSchema } from '../../../../shared/verdict.ts';
import { benchCodes } from '../../kit/codes.ts';
import { partTest } from '../../kit/part-test.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { isClear, type MaybeFinding, outcome, unfinished } from '../../model/outcome.ts';
import { WHOLE_NODE } from '../../model/part.ts';
import { defineGpuLimits, type Profile } from '../../model/profile.ts';
import { dcgmCodes, dcgmFindingOf, dcgmKind, failedIn, testsIn } from './task.ts';

const MAX_REPORTS = 3;
const HEARTBEAT_MS = 30_000;
const SECONDS_BY_LEVEL = [10, 180, 1500, 6000];
const PLAN_LEVELS: Record<Plan, number> = { quick: 1, standard: 2, 'burn-in': 3 };

/** Level 3 lists these even where they need a program or a package that is not part of DCGM, or another GPU. */
const OPTIONAL_TESTS = ['nccl_tests', 'nvbandwidth', 'eud', 'cpu_eud', 'EUD Test'];

const limits = defineGpuLimits('dcgm', {
  enabled: z
    .boolean()
    .optional()
    .describe('Whether `dcgmi diag` must pass: level 1 in the quick plan, 2 in standard, 3 in burn-in'),
  levels: z.partialRecord(planSchema, z.int().min(1).max(4)).optional().describe('Other levels, by plan'),
  maySkip: z
    .array(z.string())
    .optional()
    .describe(
      'Tests that DCGM may skip, by name. Any other skip prevents a pass, but for those of nccl_tests, nvbandwidth and the EUD, which warn',
    ),
});

const levelIn = (profile: Profile, plan: Plan) => limits.of(profile).levels?.[plan] ?? PLAN_LEVELS[plan];

const dcgmLevelOf = ({ profile, spec }: Cohort): number => levelIn(profile, spec.plan);

const diagnostics = partTest({
  id: 'dcgm',
  title: 'DCGM',
  task: dcgmKind,
  stage: 'dcgm',
  partsOf: () => [{ part: WHOLE_NODE, subject: 'the node' }],
  limitsOn: () => [],
  // A run can take hours, so a test's failure stands at its second showing, and falls to two runs without it.
  conclude(readings) {
    const showings = groupsOf(
      readings.flatMap(({ measured }) => unique(failedIn(measured.attempt))),
      String,
    ).map(({ length }) => length);
    const isOpen = readings.length === 0 || (showings.includes(1) && readings.length < MAX_REPORTS);
    const isGuilty = showings.some((count) => count > 1);
    return { state: isOpen ? 'doubt' : isGuilty ? 'guilty' : 'good', symptom: isGuilty ? 'error' : null, readings };
  },
  taskFor: (cohort, node) => ({
    kind: 'dcgm',
    members: [{ node }],
    level: dcgmLevelOf(cohort),
    deadlineMs: HEARTBEAT_MS,
  }),
});

export const dcgm = defineBenchmark({
  ...diagnostics.benchmark,
  summary: "Every test of `dcgmi diag`, at the plan's level, runs and passes.",
  needs: [],
  dependsOn: ['gpu.idle'],
  spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.fabric'],
  limits: [limits],
  codes: [dcgmCodes, benchCodes],
  requiredBy: (profile) => needsGpus(profile) && (limits.of(profile).enabled ?? profile.dcgm !== undefined),
  setUpBy: () => ['dcgm.levels'],
  tools: () => ['dcgmi'],
  seconds: (cohort) => SECONDS_BY_LEVEL[dcgmLevelOf(cohort) - 1] ?? 0,
  toClear: ({ value }, profile) => ({ plan: PLANS.find((plan) => levelIn(profile, plan) >= value) ?? 'burn-in' }),

  judge({ node, profile, cohort }) {
    const { parts, dropped } = cohort.memo(diagnostics.analysisOf);
    const { state, readings } = required(parts.get(node)?.[0], 'the node');
    if (state === 'doubt') {
      const why = dropped.get(node)?.message;
      return [
        why
          ? outcome([dcgmCodes.error('dcgm.skipped', { message: `DCGM did not run: ${oneLine(why)}` })])
          : unfinished(),
      ];
    }

    const reports = readings.map(({ id, measured }) => ({ id, tests: testsIn(measured.attempt) }));
    const names = unique(reports.flatMap(({ tests }) => tests.map(({ name }) => name)));
    const findings = names.flatMap((name): MaybeFinding[] => {
      const failed = reports.filter(({ tests }) => tests.some((test) => test.name === name && test.status === 'fail'));
      const report = failed.length > 1 ? failed.at(-1) : reports.findLast((each) => !failed.includes(each));
      const test = report?.tests.find((each) => each.name === name) ?? {
        name,
        category: null,
        status: 'not-run',
        results: [],
      };
      if (test.status === 'skip' && limits.of(profile).maySkip?.includes(name)) return [];
      const evidence = reports.map(
        ({ id, tests }) => `attempt ${id}: ${tests.find((each) => each.name === name)?.status ?? 'not run'}`,
      );
      const found = dcgmFindingOf(test);
      const finding =
        found && test.status === 'skip' && OPTIONAL_TESTS.includes(name)
          ? { ...found, severity: 'warn' as const }
          : found;
      return [
        finding && { ...finding, evidence },
        failed.length === 1 &&
          benchCodes.warn('test.unsteady', {
            part: name,
            message: `DCGM's ${name} failed once in ${reports.length} runs`,
            evidence,
          }),
      ];
    });
    const covered = unique(
      reports.flatMap(({ tests }) => tests.flatMap(({ results }) => results.flatMap(({ gpus }) => gpus))),
    ).length;
    const count = cohort.factsOf(node).gpus?.value?.gpus.length ?? 0;
    const partial =
      covered > 0 &&
      covered < count &&
      dcgmCodes.error('dcgm.skipped', { message: `DCGM tested ${covered} of the ${count} GPUs` });

    // Tests are renamed between versions, so a clean report at the same level clears whatever this one holds.
    const judged = outcome([...findings, partial]);
    const value = dcgmLevelOf(cohort);
    return [
      {
        ...judged,
        ...(!isClear(judged) && { bar: { figure: 'level', basis: 'profile' as const, value } }),
        figures: { level: { value, heldTo: [] } },
      },
    ];
  },
});
