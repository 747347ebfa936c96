import { unique } from '../../../../shared/collections.ts';
import type { DcgmiTest } from '../../../../shared/facts/dcgmi-diag.ts';
import { oneLine } from '../../../../shared/text.ts';
import { accountOf, defineTaskKind } from '../../kit/attempts.ts';
import { GPU_COUNTERS } from '../../kit/counters.ts';
import { defineCodes, type MaybeFinding } from '../../model/outcome.ts';
import type { Attempt, BenchTask, MemberResult } from '../../model/run.ts';

export interface DcgmTask extends BenchTask {
  kind: 'dcgm';
  members: [{ node: string }];
  level: number;
}

export const dcgmCodes = defineCodes({
  'dcgm.test': { meaning: 'A DCGM diagnostic failed, or warned', remedy: "Follow DCGM's own advice, in the message." },
  'dcgm.skipped': {
    meaning: 'A DCGM diagnostic was skipped, or none ran. That is not a pass',
    remedy: "Install or enable that test's plugin, and run `dcgmi diag` again.",
  },
});

/** From dcgm_errors.h. The second is how nvbandwidth refuses a GPU that still looks busy; in other tests it is a real fault. */
const [MEMORY_ALLOC, FIELD_THRESHOLD_TS] = [56, 38];

/** DCGM files a test that could not start under Pass or Fail, though it measured nothing. */
export function withTrueStatus(test: DcgmiTest): DcgmiTest {
  const ids = test.results.flatMap(({ warnings }) => warnings.map(({ errorId }) => errorId ?? 0));
  const own = ids.filter((id) => id === MEMORY_ALLOC || (id === FIELD_THRESHOLD_TS && test.name === 'nvbandwidth'));
  if (own.length === 0 || (test.status === 'fail' && own.length < ids.length)) return test;
  const results = test.results.flatMap((result) =>
    result.warnings.length > 0 ? { ...result, status: 'unknown' as const } : [],
  );
  return { ...test, status: 'unknown', results };
}

export const testsIn = ({ results }: Attempt): DcgmiTest[] =>
  (results[0]?.facts.dcgm?.value?.tests ?? []).map(withTrueStatus);

export const failedIn = (attempt: Attempt): string[] =>
  testsIn(attempt).flatMap(({ name, status }) => (status === 'fail' ? name : []));

function flawOf({ facts: { dcgm } }: MemberResult): string | null {
  const { tests = [], truncated, runtimeError } = dcgm?.value ?? {};
  return (
    dcgm?.error?.message ?? runtimeError ?? (tests.length === 0 || truncated ? 'its report is empty or cut off' : null)
  );
}

export const dcgmKind = defineTaskKind<DcgmTask>({
  kind: 'dcgm',
  metrics: [],
  peersOf: ({ level }) => [{ $case: 'dcgm', dcgm: { level } }],
  toolError: (details) => dcgmCodes.error('dcgm.skipped', details),
  countersOf: () => GPU_COUNTERS,
  measure(attempt) {
    const failed = failedIn(attempt);
    const trouble = failed.length > 0 ? { symptom: 'error' as const, detail: `failed: ${failed.join(', ')}` } : null;
    return [accountOf(attempt, flawOf, () => ({ trouble, values: [] }))];
  },
});

export function dcgmFindingOf({ name: part, status, results }: DcgmiTest): MaybeFinding {
  const own = results.filter((result) => result.status === status);
  const gpus = unique(own.flatMap((result) => result.gpus));
  const said = unique(own.flatMap(({ warnings }) => warnings.map(({ message }) => message))).join('; ');
  const details = `${gpus.length > 0 ? ` on GPU ${gpus.join(', ')}` : ''}${said ? `: ${oneLine(said)}` : ''}`;
  if (status === 'fail' || status === 'warn')
    return dcgmCodes.at(status, 'dcgm.test', { part, message: `${part} ${status}ed${details}` });
  return (
    status !== 'pass' &&
    dcgmCodes.error('dcgm.skipped', { part, message: `${part} gave no result (${status})${details}` })
  );
}
