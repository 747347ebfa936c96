import { z } from 'zod';
import { groupBy, unique } from '../../../shared/collections.ts';
import { oneLine } from '../../../shared/text.ts';
import { PLANS, type Plan, planSchema } from '../../../shared/verdict.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { defineGpuLimits, type Profile } from '../../profiles/profile.ts';
import { benchCodes } from '../bench/codes.ts';
import { wasCancelled } from '../bench/history.ts';
import { type Cohort, defineCheck, isClear, type MaybeFinding, outcome, unfinished } from '../check.ts';
import { attemptId } from '../evidence.ts';
import { dcgmCodes, dcgmFindingOf } from './saved-dcgm.ts';

const MAX_TRIES = 3;
const PLAN_LEVELS: Record<Plan, number> = { quick: 1, standard: 2, 'burn-in': 3 };

const limits = defineGpuLimits('dcgm', {
  enabled: z
    .boolean()
    .optional()
    .describe('Whether `dcgmi diag` must pass: level 1 in the quick plan, 2 in standard, 3 in burn-in'),
  levels: z.partialRecord(planSchema, z.int().min(1).max(4)).optional().describe('Other levels, by plan'),
  maySkip: z.array(z.string()).optional().describe('Tests that DCGM may skip, by name. Any other skip prevents a pass'),
});

const levelIn = (profile: Profile, plan: Plan) => limits.of(profile).levels?.[plan] ?? PLAN_LEVELS[plan];

export const dcgmLevelOf = ({ profile, spec }: Cohort): number => levelIn(profile, spec.plan);

const triesOf = (cohort: Cohort) =>
  groupBy(
    cohort.attempts.filter(({ task }) => task.kind === 'dcgm'),
    ({ results }) => results[0]?.node,
  );

function historyOn(cohort: Cohort, node: string) {
  const tries = cohort.memo(triesOf).get(node) ?? [];
  const reports = tries.flatMap((attempt) => {
    const report = wasCancelled(attempt) ? undefined : attempt.results[0]?.facts.dcgm?.value;
    return report && report.tests.length > 0 && !report.truncated && !report.runtimeError
      ? [{ id: attemptId(attempt), ...report }]
      : [];
  });
  const failures = (name: string) =>
    reports.filter(({ tests }) => tests.some((test) => test.name === name && test.status === 'fail'));
  const names = unique(reports.flatMap(({ tests }) => tests.map(({ name }) => name)));
  // A failure stands at its second showing, and falls to two runs without it.
  const settled =
    reports.length > 0 && names.every((name) => failures(name).length !== 1 || reports.length === MAX_TRIES);
  return { tries, reports, failures, names, settled };
}

export function needsDcgmRun(cohort: Cohort, node: string): boolean {
  const { tries, reports, settled } = historyOn(cohort, node);
  return !settled && tries.length - reports.length < MAX_TRIES;
}

export const dcgm = defineCheck({
  id: 'dcgm',
  summary: "Every test of `dcgmi diag`, at the plan's level, runs and passes.",
  scope: 'node',
  needs: [],
  dependsOn: ['gpu.idle'],
  spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.fabric'],
  limits: [limits],
  codes: [dcgmCodes, benchCodes],
  requiredBy: (profile) => needsGpus(profile) && (limits.of(profile).enabled ?? profile.dcgm !== undefined),
  setUpBy: () => ['dcgm.levels'],

  toClear: ({ value }, profile) => ({ plan: PLANS.find((plan) => levelIn(profile, plan) >= value) ?? 'burn-in' }),
  judge({ node, profile, cohort }) {
    const { tries, reports, failures, names, settled } = historyOn(cohort, node);
    if (!settled) {
      const last = tries.at(-1)?.results[0];
      if (!last || needsDcgmRun(cohort, node)) return [unfinished()];
      const why =
        last.interruption?.message ??
        last.facts.dcgm?.error?.message ??
        last.facts.dcgm?.value?.runtimeError ??
        'its report is empty or cut off';
      return [outcome([dcgmCodes.error('dcgm.skipped', { message: `DCGM did not run: ${oneLine(why)}` })])];
    }

    const findings = names.flatMap((name): MaybeFinding[] => {
      const failed = failures(name);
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
      const finding = dcgmFindingOf(test);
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
