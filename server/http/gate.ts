import { every } from '../../shared/clock.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { gateLineOf } from '../fleet/verdicts.ts';
import type { Services } from './api.ts';
import type { GateAnswer, GateNews } from './gate-thread.ts';

/** A token expires with no event. */
const NEWS_EVERY_MS = 1000;

export function gateAnswerOf(fleet: Fleet, name: string): GateAnswer {
  const verdict = fleet.gateVerdictOf(name);
  return { text: `${gateLineOf(verdict)}\n`, status: fleet.has(name) ? verdict.status : 'unknown' };
}

/** Sends every answer of the gate now, and each one again as it changes. Returns how to stop. */
export function publishGate({ fleet, tokens, clock }: Services, send: (news: GateNews) => void): () => void {
  // A node that has been removed may still be failed.
  const changed = new Set([...fleet.names(), ...fleet.recordedNames()]);

  function publish(): void {
    const answers = [...changed].map((node): [string, GateAnswer] => [node, gateAnswerOf(fleet, node)]);
    changed.clear();
    send({ changed: answers, unknown: gateAnswerOf(fleet, ''), readers: tokens.readerHashes() });
  }

  function onChange(node: string): void {
    if (changed.size === 0) queueMicrotask(publish);
    changed.add(node);
  }

  publish();
  fleet.events.on('verdict', onChange).on('agent', onChange);
  tokens.events.on('change', publish);
  const stop = every(clock, NEWS_EVERY_MS, publish);
  return () => {
    stop();
    fleet.events.off('verdict', onChange).off('agent', onChange);
    tokens.events.off('change', publish);
  };
}
