import type { Condition, DeliveryNode, DeliveryStatus } from '../../shared/delivery.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Terms } from '../store/deliveries.ts';

interface Situation {
  name: string;
  revision: string;
  terms: Terms;
  conditions: readonly Condition[];
  nodes: readonly DeliveryNode[];
  /** Those that have passed, and report no serial to compare with a listed one. */
  unreadable: readonly DeliveryNode[];
  /** Those that have joined, and have no burn-in that counts. */
  unburnt: readonly string[];
  hasRun: boolean;
}

/** The steps that are left, in the order that needs the fewest runs. */
export function todoOf({ name, revision, terms, conditions, nodes, hasRun, ...situation }: Situation): string[] {
  const stateOf = (id: Condition['id']) => conditions.find((condition) => condition.id === id)?.state;
  if (conditions.every(({ state }) => state === 'met'))
    return [`Sign it: gpugate delivery sign ${name} --revision ${revision} --by NAME`];
  const lacksNodes = stateOf('nodes') !== 'met';
  const having = (status: DeliveryStatus) => (lacksNodes ? nodes.filter((node) => node.standing === status) : []);
  const hostlistOf = (status: DeliveryStatus) => compressHostlist(having(status).map((node) => node.name));
  const [wrong] = having('wrong-parts');
  const unreadable = lacksNodes ? situation.unreadable : [];
  const needsWholeRun = having('pending').length > unreadable.length;
  // A finished burn-in need not be repeated.
  const unburnt = lacksNodes ? situation.unburnt : [];
  const someAreBurntIn = terms.plan === 'burn-in' && unburnt.length + having('missing').length < nodes.length;
  const plan = someAreBurntIn ? ' --plan standard' : '';

  return [
    stateOf('idle') === 'open' && 'Wait for the run to end, or cancel it.',
    stateOf('limits') === 'open' &&
      `Agree the provisional limits before the final run, in a new --profile or at their present values: gpugate delivery amend ${name} --agree-provisional`,
    hostlistOf('missing') && `Start the agent on ${hostlistOf('missing')}.`,
    hostlistOf('failed') &&
      `Have ${hostlistOf('failed')} repaired, and record each repair: gpugate repaired NODE --note TEXT`,
    wrong &&
      `Have the listed parts fitted in ${hostlistOf('wrong-parts')}, or approve each substitution: gpugate repaired ${wrong.name} --replaced ${wrong.serialsNotFound[0]}=SERIAL --note TEXT`,
    unreadable.length > 0 &&
      `Let the agent on ${compressHostlist(unreadable.map((node) => node.name))} read its serials, or take them off the list: gpugate delivery amend ${name} --csv FILE`,
    stateOf('all-nodes') === 'failed' &&
      'Mend the fabric, or whatever else slows all nodes together; the report has the figures.',
    someAreBurntIn &&
      unburnt.length > 0 &&
      `Burn in the rest: gpugate delivery run ${name} '${compressHostlist(unburnt)}'`,
    (needsWholeRun ||
      stateOf('all-nodes') !== 'met' ||
      stateOf('pairs') === 'open' ||
      having('failed').length + having('missing').length > 0) &&
      `Run all nodes${hasRun ? ' together, after the last repair' : ''}: gpugate delivery run ${name}${plan}`,
  ].filter((step): step is string => Boolean(step));
}
