import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import { type Delivery, type DeliveryStatus, fittedText, type ListedSerial } from '../../shared/delivery.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { hasExcused } from '../../shared/operations.ts';
import type { NodeVerdict, Status } from '../../shared/verdict.ts';
import type { Inventory, RunDigest } from '../engine/model/digest.ts';
import type { RepairItem, Report } from './model.ts';

/** A part is named in full, as in "GPU 3 (0000:...)", or by its port. */
export const partNamed = (part = '', inventory?: Inventory) =>
  inventory?.parts.find(({ name, slot }) => part === name || part === slot || part.startsWith(`${name} `));

function serialOf({ code, serial, part = '' }: Finding, inventory: Inventory | undefined): string | undefined {
  const named = partNamed(part, inventory);
  // A GPU that is gone has no serial to read, so the machine's is given.
  const whole =
    part === '' || code === 'gpu.count' ? inventory?.parts.find(({ kind }) => kind === 'system') : undefined;
  return serial ?? (named ?? whole)?.serial ?? undefined;
}

/** Every finding, the nodes' first, each with the serial of its part. */
export function findingsIn({ nodes, fabric, inventory }: Pick<Report, 'nodes' | 'fabric' | 'inventory'>): RepairItem[] {
  const inventories = new Map(inventory.map((each) => [each.node, each]));
  return [
    ...nodes.flatMap(({ name, findings }) =>
      findings.map((finding) => ({ node: name, ...finding, serial: serialOf(finding, inventories.get(name)) })),
    ),
    ...fabric.map((finding) => ({ node: null, ...finding })),
  ];
}

const SHORTAGES = ['delivery.missing', 'delivery.serial'];

const mayMatch = (a: ListedSerial['kind'] = 'any', b: ListedSerial['kind'] = 'any') =>
  a === b || a === 'any' || b === 'any';

/** What counts against a delivery though no check failed. It must be whole: its nodes are in the order of its terms. */
export function shortagesIn(delivery: Pick<Delivery, 'nodes' | 'terms'> | undefined): RepairItem[] {
  if (!delivery) return [];
  return delivery.nodes.flatMap(({ name: node, standing, serialsNotFound, partsNotListed = [] }, at): RepairItem[] => {
    const failure = { severity: 'fail' as const, evidence: [], node };
    if (standing === 'missing')
      return [
        {
          ...failure,
          code: 'delivery.missing',
          message: 'the node never appeared',
          remedy: 'Have it delivered, and start its agent.',
        },
      ];
    const listed = delivery.terms.nodes[at]?.serials;
    const lost = serialsNotFound.map((serial) => ({
      serial,
      kind: listed?.find(({ value }) => value === serial)?.kind ?? 'any',
    }));
    return lost.map(({ serial, kind }) => {
      const fitted = partsNotListed.filter((part) => mayMatch(part.kind, kind));
      const [part] = fitted;
      // A part is named only if it can stand for this serial alone, and no other part can.
      const isSure = part && fitted.length === 1 && lost.filter((each) => mayMatch(each.kind, part.kind)).length === 1;
      // On a failed node, a serial of no stated kind may as well be that of a part that is gone.
      const mayBeGone = kind === 'any' && standing === 'failed';
      return {
        ...failure,
        code: 'delivery.serial',
        serial,
        ...(isSure && !mayBeGone && { part: part.name, observed: part.serial }),
        ...(!part && { absentKind: kind }),
        message: `no part of the node has the listed serial ${serial}${fittedText(fitted)}`,
        remedy: 'Have the listed part fitted, or approve its substitute with `gpugate repaired --replaced`.',
      };
    });
  });
}

/** A report's findings and shortages, by node. The fabric's are under null. */
export const itemsByNode = (report: Report) =>
  groupBy(
    [...findingsIn(report), ...report.toRepair.filter(({ code }) => SHORTAGES.includes(code))],
    ({ node }) => node,
  );

/** Nodes that went without the same checks for the same reason share a row. */
export function notTestedIn(nodes: readonly NodeVerdict[], digest: RunDigest | undefined): Report['notTested'] {
  const gaps = nodes.flatMap(({ name, unmeasured, waivers }) => {
    const waived = waivers.flatMap((waiver) =>
      waiver.unmeasured.map((gap) => ({ ...gap, reason: `${gap.reason} (waived)` })),
    );
    return [...groupBy([...unmeasured, ...waived], ({ reason }) => reason)].map(([reason, own]) => ({
      name,
      reason,
      checks: [...groupBy(own, ({ check }) => check)].map(([check, parts]) => {
        const named = parts.flatMap(({ part }) => part ?? []);
        return named.length > 0 ? `${check} (${named.join(', ')})` : check;
      }),
    }));
  });
  const required = groupsOf(gaps, ({ reason, checks }) => `${reason} ${checks}`).map((group) => ({
    checks: group[0].checks,
    reason: group[0].reason,
    hostlist: compressHostlist(group.map(({ name }) => name)),
    required: true,
  }));

  const names = new Set(nodes.map(({ name }) => name));
  const among = (hostlist: string) => compressHostlist(expandHostlist(hostlist).filter((node) => names.has(node)));
  const optional = [
    ...(digest?.skipped ?? []).map(({ check, ...rest }) => ({ checks: [check], ...rest })),
    ...(digest?.unasked ?? []),
  ];
  const rows = groupsOf(optional, ({ reason, hostlist }) => `${reason} ${hostlist}`).map((group) => ({
    checks: group.flatMap(({ checks }) => checks),
    reason: group[0].reason,
    hostlist: among(group[0].hostlist),
    required: false,
  }));
  return [...required, ...rows.filter(({ hostlist }) => hostlist)];
}

/** By default, only those that a verdict rests on. */
export function waiversIn(nodes: readonly NodeVerdict[], isWanted = hasExcused): Report['waivers'] {
  const uses = nodes.flatMap(({ name, waivers }) => waivers.filter(isWanted).map((waiver) => ({ name, waiver })));
  return groupsOf(uses, ({ waiver }) => waiver.id).map((group) => {
    const { findings: _findings, unmeasured: _unmeasured, ...terms } = group[0].waiver;
    const excuses = group.flatMap(({ name, waiver: { findings, unmeasured } }) => [
      ...findings.map(({ message }) => `${name}: ${message}`),
      ...unique(unmeasured.map(({ check }) => `${name}: ${check} not measured`)),
    ]);
    return { ...terms, excuses };
  });
}

export interface NodeRow {
  name: string;
  /** In a delivery, its status under the terms. */
  status: Status | DeliveryStatus;
  accepted: boolean;
  reason?: string;
}

/** Every node that the report answers for, those that never appeared too. */
export function rowsOfNodes({ nodes, delivery }: Pick<Report, 'nodes' | 'delivery'>): NodeRow[] {
  return delivery
    ? delivery.nodes.map(({ name, standing, reason }) => ({
        name,
        status: standing,
        accepted: standing === 'accepted',
        reason,
      }))
    : nodes.map(({ name, status, accepted, reason }) => ({ name, status, accepted, reason }));
}
