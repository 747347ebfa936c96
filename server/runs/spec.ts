import { groupsOf, isPresent, naturalOrder, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import { oneLine } from '../../shared/text.ts';
import { PLANS, type Plan } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { gpuSlotsIn } from '../engine/judge/fingerprint.ts';
import type { Profile } from '../engine/model/profile.ts';
import { type RunSpec, SCOPES, type Scope, type Topology } from '../engine/model/run.ts';
import { EMPTY_RECORD, type NodeRecord } from '../engine/verdict/record.ts';
import { candidates } from '../profiles/resolve.ts';

export interface RunRequest
  extends RunOptions,
    Pick<RunSpec, 'borrowed' | 'whenFree' | 'launch' | 'scheduled' | 'debts' | 'cables' | 'slowLinks' | 'elsewhere'> {
  nodes: readonly string[];
  plan: Plan;
  scope: Scope;
  profile: Profile | null;
  topology?: Topology;
  recordOf?(node: string): NodeRecord;
}

/** Freezes all that a run depends on, the built-in profiles too, so that an upgrade cannot change a run under way. */
export function freezeSpec({
  nodes: names,
  plan,
  scope,
  profile,
  topology = {},
  recordOf = () => EMPTY_RECORD,
  ...options
}: RunRequest): RunSpec {
  assertPossible(options, plan, scope);
  const nodes = unique(names).sort(naturalOrder);
  const spec = {
    ...options,
    nodes,
    plan,
    scope,
    profile,
    formerGpuCounts: Object.fromEntries(nodes.map((node) => [node, recordOf(node).gpuCount])),
    ...(nodes.length < 3 && {
      formerGpuSlots: Object.fromEntries(nodes.map((node) => [node, gpuSlotsIn(recordOf(node).fingerprint)])),
    }),
    formerEquipment: Object.fromEntries(
      nodes.flatMap((node) => [recordOf(node).equipment].filter(isPresent).map((had) => [node, had])),
    ),
    topology: Object.fromEntries(nodes.map((node) => [node, leavesOf(topology, node)])),
  };
  if (profile) return { ...spec, formerProfiles: [], candidates: [] };

  const former = nodes.flatMap((node) => {
    const own = recordOf(node).profile;
    return own.name ? [{ node, own }] : [];
  });
  return {
    ...spec,
    formerProfiles: groupsOf(former, ({ own }) => JSON.stringify(own)).map((group) => ({
      profile: group[0].own,
      nodes: group.map(({ node }) => node),
    })),
    candidates: candidates(),
  };
}

const leavesOf = (topology: Topology, node: string) => (Object.hasOwn(topology, node) && topology[node]) || [];

function assertPossible({ only = [], durationSeconds, allowedErrors }: RunOptions, plan: Plan, scope: Scope): void {
  if (durationSeconds !== undefined && plan !== 'burn-in')
    throw new InputError('only the burn-in plan takes a duration');
  if (allowedErrors !== undefined && plan !== 'burn-in')
    throw new InputError('only the burn-in plan takes allowedErrors');
  for (const id of only) {
    const check = CATALOGUE.checks.find((each) => each.id === id && !each.savedOnly);
    const benchmarks = CATALOGUE.benchmarks.map((each) => each.id);
    if (!check)
      throw new InputError(`there is no check "${oneLine(id, 64)}"; the benchmarks are ${benchmarks.join(', ')}`);
    if (PLANS.indexOf(check.plan ?? 'quick') > PLANS.indexOf(plan))
      throw new InputError(`${id} needs the ${check.plan} plan`);
    if (SCOPES.indexOf(check.scope ?? 'probes') > SCOPES.indexOf(scope))
      throw new InputError(
        `${id} needs ${check.scope === 'fleet' ? 'other nodes: use `gpugate run`' : 'a benchmark, which --probes-only leaves out'}`,
      );
  }
}
