import { type Agent, AgentError } from '../../shared/agent-api.ts';
import { untilAborted } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { type BenchTask, isProbe, type MemberResult, type Task } from '../engine/model/run.ts';
import type { RunLeases } from './leases.ts';

export interface TaskContext {
  agentOf(node: string): Agent;
  leases: RunLeases;
  round: number;
  peerId: string;
  signal: AbortSignal;
  onProgress(shareDone: number): void;
}

/** A member's result, with its envelopes as they arrived. */
export interface Answer extends MemberResult {
  envelopes: Fact[];
}

const answer = (node: string, envelopes: Fact[]): Answer => ({ node, envelopes, facts: openFacts(envelopes) });

const cancelled = (node: string): Answer => ({
  ...answer(node, []),
  interruption: { reason: 'cancelled', message: 'cancelled' },
});

function interrupted(node: string, error: unknown): Answer {
  const reason = error instanceof AgentError ? error.reason : 'internal';
  return { ...answer(node, []), interruption: { reason, message: messageOf(error) } };
}

/** Carries out one task. It never rejects: whatever happened is in the answers, one a member. */
export async function execute(task: Task, context: TaskContext): Promise<Answer[]> {
  if (!isProbe(task)) return runGroup(task, context);
  const probing = context
    .agentOf(task.node)
    .probe({ kinds: task.kinds ?? [] })
    .then(
      ({ facts }) => answer(task.node, facts),
      (error: unknown) => interrupted(task.node, error),
    );
  // A probe is harmless, so a cancelled run need not wait for it.
  return [await untilAborted(probing, context.signal, () => cancelled(task.node))];
}

/** Prepares every member, relays the first one's rendezvous, and runs them all. One failure stops the rest. */
async function runGroup(task: BenchTask, context: TaskContext): Promise<Answer[]> {
  const { agentOf, leases, peerId, round, signal } = context;
  const { deadlineMs } = task;
  const nodes = task.members.map(({ node }) => node);
  const kind = CATALOGUE.kindOf(task);
  const benchmarks = kind.peersOf(task);
  const peer = { lease: leases.lease, peerId };
  let clientsLeft = nodes.length - 1;
  let stopping: Promise<unknown> | undefined;
  const stop = () => {
    stopping ??= Promise.allSettled(nodes.map((node) => agentOf(node).cancelPeer(peer)));
  };
  const fail = (node: string, error: unknown) => {
    leases.doubt(node, error);
    return interrupted(node, error);
  };

  async function prepare(node: string, index: number): Promise<Buffer | Answer> {
    try {
      await leases.take(node);
      if (signal.aborted) return cancelled(node);
      const { rendezvous, failure } = await agentOf(node).preparePeer({
        ...peer,
        spec: { round, benchmark: benchmarks[index] },
      });
      return failure ? answer(node, [failure]) : rendezvous;
    } catch (error) {
      return fail(node, error);
    }
  }

  async function run(node: string, index: number, rendezvous: Buffer): Promise<Answer> {
    const result = await agentOf(node)
      .runPeer(
        { ...peer, rendezvous, deadlineMs },
        ({ stepsDone, stepsTotal }) => index === 0 && context.onProgress(stepsDone / stepsTotal),
      )
      .then(
        (fact) => answer(node, [fact]),
        (error: unknown) => fail(node, error),
      );
    // A listener has no end of its own, and ends when its last client does.
    const wasLastClient = kind.listens && index > 0 && --clientsLeft === 0;
    if (result.interruption || kind.strandsOthers?.(task, result) || wasLastClient) stop();
    return result;
  }

  signal.addEventListener('abort', stop);
  try {
    const prepared = await Promise.all(nodes.map(prepare));
    const [rendezvous] = prepared;
    const answers =
      Buffer.isBuffer(rendezvous) && prepared.every(Buffer.isBuffer) && !signal.aborted
        ? await Promise.all(nodes.map((node, index) => run(node, index, rendezvous)))
        : prepared.map((each, index) => (Buffer.isBuffer(each) ? cancelled(nodes[index] ?? '') : each));
    if (answers.some(({ interruption }) => interruption)) stop();
    await stopping;
    // What a cancel did to the workers says nothing of their nodes.
    return signal.aborted
      ? answers.map((each) => ({ ...each, interruption: cancelled(each.node).interruption }))
      : answers;
  } finally {
    signal.removeEventListener('abort', stop);
  }
}
