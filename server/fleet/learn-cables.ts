import { groupBy } from '../../shared/collections.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { type Cable, plainGuid } from '../../shared/topology.ts';
import { neighbourOf } from '../engine/kit/cables.ts';
import { Refusal } from '../refusal.ts';
import type { Fleet } from './fleet.ts';

/** Asks every agent for its LLDP neighbours. A node that does not answer keeps the cables that it had. */
export async function learnCables(fleet: Fleet, known: readonly Cable[]): Promise<Cable[]> {
  const answers = await Promise.all(
    fleet.names().map(async (host) => {
      const answer = await fleet
        .agentOf(host)
        .probe({ kinds: ['rdma', 'roce', 'lldp'] })
        .catch(() => null);
      const facts = openFacts(answer?.facts ?? []);
      const cables = (facts.rdma?.value?.ports ?? []).flatMap((port): Cable[] => {
        const [device, number] = port.name.split(':');
        const end = neighbourOf(facts, port);
        return end && port.guid ? [{ guid: plainGuid(port.guid), port: Number(number), host, device, ...end }] : [];
      });
      return { host, cables, error: facts.lldp?.error?.message };
    }),
  );
  if (answers.every(({ cables }) => cables.length === 0)) {
    const cause = answers.find(({ error }) => error)?.error;
    throw new Refusal(
      422,
      `no agent knows an LLDP neighbour on a RoCE port${cause ? ` (${cause})` : ''}; run lldpd on the nodes, and turn LLDP on in the switches`,
    );
  }
  const before = groupBy(known, ({ host }) => host);
  return answers.flatMap(({ host, cables }) => (cables.length > 0 ? cables : (before.get(host) ?? [])));
}
