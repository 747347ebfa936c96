import type { Delivery } from '../../shared/delivery.ts';
import { statusRowsOf, termName } from '../../shared/delivery.ts';
import { sum } from '../../shared/stats.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { paint, table } from './text.ts';

const HEADLINES: Record<Delivery['state'], [colour: string, text: string]> = {
  pending: ['warn', 'NO VERDICT YET'],
  refused: ['fail', 'NOT ACCEPTED'],
  ready: ['pass', 'ACCEPTED, ready to sign'],
  signed: ['pass', 'ACCEPTED and signed'],
};

export function deliveryLines({
  name,
  state,
  simulated,
  terms,
  conditions,
  nodes,
  substitutions,
  waivers,
  signature,
  todo,
}: Delivery): string[] {
  const rows = statusRowsOf(nodes).map(({ hostlist, standing, reason = '' }) => [
    oneLine(hostlist, 48),
    standing,
    reason,
  ]);
  const serials = sum(terms.nodes.map((node) => node.serials.length));
  const removed = Object.keys(terms.profile.removed ?? {});
  const notes = [
    ...(removed.length > 0 ? [`Inherited limits that the profile removes: ${removed.join(', ')}`] : []),
    ...(terms.uncheckedSerials.length > 0
      ? [`In the vendor's list, but not compared: ${terms.uncheckedSerials.join(', ')}`]
      : []),
    ...terms.amendments.map(
      ({ at, by, changes }) =>
        `Amended on ${at.slice(0, 10)} by ${by}: ${changes.map(({ what }) => termName(what)).join(', ')}`,
    ),
    ...substitutions.map(({ node, listed, found }) => `Approved in ${node}: ${found} in place of ${listed}`),
    ...waivers.map(
      ({ hostlist, codes, author, expiresAt }) =>
        `Waived on ${hostlist} by ${author}, until ${expiresAt.slice(0, 10)}: ${codes.join(', ')}`,
    ),
  ];
  return [
    `Delivery ${name}: ${plural(nodes.length, 'node')} and ${plural(serials, 'serial')} expected, under ${terms.profile.name} with the ${terms.plan} plan.`,
    '',
    ...table([['NODES', 'STANDING', 'WHY'], ...rows]),
    '',
    ...table(conditions.map((condition) => [condition.state, condition.text])),
    ...(notes.length > 0 ? ['', ...notes.map((note) => oneLine(note))] : []),
    '',
    `${paint(...HEADLINES[state])}${signature ? oneLine(`, by ${signature.by} at ${signature.at}`) : ''}${simulated ? ' (simulated)' : ''}.`,
    ...todo.map((step, at) => `  ${at + 1}. ${oneLine(step, 1000)}`),
  ];
}
