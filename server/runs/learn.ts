import { unique } from '../../shared/collections.ts';
import { messageOf } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { draftProfile } from '../profiles/draft.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import { freezeSpec } from './spec.ts';

/** Probes the nodes afresh, and takes floors from their last runs, if they have had any. It changes no verdict. */
export async function learnProfile(name: string, nodes: string[], fleet: Fleet, store: Store) {
  fleet.assertJoined(nodes);

  const probed = nodes.map(async (node) => {
    const answer = await fleet
      .agentOf(node)
      .probe({ kinds: [] })
      .catch((error: unknown) => {
        throw new Refusal(502, `${node}: ${messageOf(error)}`);
      });
    const facts = openFacts(answer.facts);
    const error = facts.gpus?.error;
    if (error && error.cause !== 'missing') throw new Refusal(422, `${node} is not known good: ${error.message}`);
    return [node, facts] as const;
  });
  const runs = unique(
    nodes.flatMap((node) =>
      fleet.recordOf(node).outcomes.flatMap(({ run, result }) => (result === 'fail' ? [] : (run ?? []))),
    ),
  );
  return draftProfile({
    name,
    spec: freezeSpec({ nodes, plan: 'standard', scope: 'probes', profile: null }),
    facts: new Map(await Promise.all(probed)),
    attempts: runs.flatMap(store.evidence.attemptsOf),
  });
}
