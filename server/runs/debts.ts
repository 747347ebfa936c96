import { groupBy } from '../../shared/collections.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import type { Debt, NodeDebt } from '../engine/model/debt.ts';
import type { Outcome } from '../engine/model/outcome.ts';
import { isOwing } from '../engine/verdict/record.ts';
import type { Fleet } from '../fleet/fleet.ts';

/** What these nodes still owe. A node that has left the fleet is no longer asked for, nor is a failed one in a group. */
export function debtsOf(nodes: readonly string[], fleet: Fleet): NodeDebt[] {
  const owingOf = (node: string) => fleet.recordOf(node).outcomes.filter(isOwing);
  const keyOf = ({ run, cause }: Outcome) => `${run} ${JSON.stringify(cause)}`;
  let heldAlike: Map<string, { node: string }[]> | undefined;

  /** Released versions kept only the cause, so the nodes that share it stand for its place. */
  function formerDebtOf(node: string, outcome: Outcome): Debt {
    heldAlike ??= groupBy(
      fleet.names().flatMap((name) => owingOf(name).map((each) => ({ node: name, key: keyOf(each) }))),
      ({ key }) => key,
    );
    const alike = (heldAlike.get(keyOf(outcome)) ?? []).map((each) => each.node);
    const code = outcome.cause?.kind === 'fabric' && outcome.cause.code;
    if (code === 'fabric.uplink') return { uplink: true };
    if (code === 'fabric.path') return { partners: alike.filter((other) => other !== node) };
    return code === 'fabric.rail' ? {} : { together: compressHostlist(alike) };
  }

  const lists = new Map<string, string>();
  function stillThere(hostlist: string): string {
    const isAskedFor = (node: string) => fleet.has(node) && fleet.verdictOf(node).status !== 'fail';
    const list = lists.get(hostlist) ?? compressHostlist(expandHostlist(hostlist).filter(isAskedFor));
    lists.set(hostlist, list);
    return list;
  }

  return nodes.flatMap((node) =>
    owingOf(node).map((outcome) => {
      const { partners, together, ...debt } = outcome.owes ?? formerDebtOf(node, outcome);
      return {
        node,
        check: outcome.check,
        part: outcome.part,
        ...debt,
        ...(partners && { partners: partners.filter((partner) => fleet.has(partner)) }),
        ...(together && { together: stillThere(together) }),
      };
    }),
  );
}
