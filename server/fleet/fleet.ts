import type { Agent } from '../../shared/agent-api.ts';
import type { Clock } from '../../shared/clock.ts';
import { naturalOrder } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import { EMPTY_RECORD, type NodeRecord } from '../judge/record.ts';
import { expiryMsOf, type VerdictContext, verdictOf } from '../judge/status.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import type { Dialler, RemoteAgent } from './remote-agent.ts';

export interface FleetOptions {
  store: Store;
  dial: Dialler;
  clock: Clock;
  gateRequires: VerdictContext['gateRequires'];
}

export type Fleet = ReturnType<typeof createFleet>;

/** The nodes that have been reached, with their connections and verdicts. It answers from memory, never from SQLite. */
export function createFleet({ store, dial, clock, gateRequires }: FleetOptions) {
  const agents = new Map<string, RemoteAgent>();
  for (const { name, host, port } of store.agents.all()) if (host && port) agents.set(name, dial(name, { host, port }));
  const records = store.records.all();
  const cache = new Map<string, { verdict: NodeVerdict; staleAtMs: number }>();

  const recordOf = (name: string): NodeRecord => records.get(name) ?? EMPTY_RECORD;
  const judge = (name: string, record: NodeRecord) =>
    verdictOf(name, record, { nowMs: clock.nowMs(), simulated: store.simulated, scope: 'fleet', gateRequires });

  return {
    recordOf,
    has: (name: string): boolean => agents.has(name),
    assertJoined(names: readonly string[]): void {
      const unknown = names.filter((name) => !agents.has(name));
      if (unknown.length > 0) throw new Refusal(422, `no agent has joined as ${compressHostlist(unknown)}`);
    },
    names: (): string[] => [...agents.keys()].sort(naturalOrder),
    agentOf: (name: string): Agent => required(agents.get(name), `the agent ${name}`),

    /** The present verdict, or the one that `record` would give. An unknown node is untested. */
    verdictOf(name: string, record?: NodeRecord): NodeVerdict {
      if (record || !records.has(name)) return judge(name, record ?? EMPTY_RECORD);
      const cached = cache.get(name);
      if (cached && clock.nowMs() < cached.staleAtMs) return cached.verdict;
      const verdict = judge(name, recordOf(name));
      cache.set(name, { verdict, staleAtMs: verdict.accepted ? expiryMsOf(recordOf(name)) : Infinity });
      return verdict;
    },

    setRecord(name: string, record: NodeRecord): void {
      records.set(name, record);
      cache.delete(name);
    },

    setAgent(name: string, agent: RemoteAgent | null): void {
      agents.get(name)?.close();
      if (agent) agents.set(name, agent);
      else agents.delete(name);
    },

    close(): void {
      for (const agent of agents.values()) agent.close();
    },
  };
}
