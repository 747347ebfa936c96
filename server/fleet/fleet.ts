import { EventEmitter } from 'node:events';
import { type Clock, every } from '../../shared/clock.ts';
import { naturalOrder } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { createSharer } from '../../shared/sharing.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodeVerdict, Run } from '../../shared/verdict.ts';
import type { ServerConfig } from '../config.ts';
import type { RunSpec } from '../engine/model/run.ts';
import { EMPTY_RECORD, type NodeRecord } from '../engine/verdict/record.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import { createDecisions } from './decisions.ts';
import { createJournal } from './journal.ts';
import { createPresence } from './presence.ts';
import type { Dialler, RemoteAgent } from './remote-agent.ts';
import { createVerdicts } from './verdicts.ts';

export interface FleetOptions {
  store: Store;
  dial: Dialler;
  clock: Clock;
  gate: ServerConfig['gate'];
}

/** Time alone ends a pass, a waiver or a maintenance window. */
const TIME_CHECK_MS = 1000;

export type Fleet = ReturnType<typeof createFleet>;

/** The nodes that have been reached, with their connections and verdicts. It answers from memory, never from SQLite. */
export function createFleet({ store, dial, clock, gate }: FleetOptions) {
  const agents = new Map<string, RemoteAgent>();
  for (const { name, host, port } of store.agents.all()) if (host && port) agents.set(name, dial(name, { host, port }));
  let inOrder: string[] | null = null;
  const records = store.records.all();
  const share = createSharer();
  const events = new EventEmitter<{
    verdict: [node: string];
    agent: [node: string];
    'run-ended': [run: Run, spec: RunSpec];
  }>();
  const presence = createPresence(store, clock);
  const journal = createJournal(store, clock);
  const decisions = createDecisions(store, clock, changed);
  const verdicts = createVerdicts({ records, members: agents, decisions, gate, simulated: store.simulated, clock });

  function changed(names: readonly string[]): void {
    for (const name of names) verdicts.forget(name);
    for (const name of [...names, ...verdicts.takeMoved()]) events.emit('verdict', name);
  }

  const stopTimeChecks = every(clock, TIME_CHECK_MS, () => {
    verdicts.forgetStale();
    changed([]);
  });

  function setRecords(changes: ReadonlyMap<string, NodeRecord>): void {
    for (const [name, record] of changes) records.set(name, share(record.profile.name, record));
    changed([...changes.keys()]);
  }

  return {
    events,
    presence,
    journal,
    decisions,
    /** The verdict without the agent's silence, which the gate does not need. */
    gateVerdictOf: (name: string): NodeVerdict => verdicts.of(name),
    denialCap: verdicts.cap,
    setRecords,
    setRecord: (name: string, record: NodeRecord): void => setRecords(new Map([[name, record]])),
    recordOf: (name: string): NodeRecord => records.get(name) ?? EMPTY_RECORD,
    /** Also of nodes that have been removed. */
    recordedNames: (): string[] => [...records.keys()],
    has: (name: string): boolean => agents.has(name),
    assertKnown(name: string): void {
      if (!agents.has(name)) throw new Refusal(404, `no agent has joined as ${oneLine(name, 80)}`);
    },
    assertJoined(names: readonly string[]): void {
      const unknown = names.filter((name) => !agents.has(name));
      if (unknown.length > 0) throw new Refusal(422, `no agent has joined as ${compressHostlist(unknown)}`);
    },
    names(): string[] {
      inOrder ??= [...agents.keys()].sort(naturalOrder);
      return [...inOrder];
    },
    agentOf: (name: string): RemoteAgent => required(agents.get(name), `the agent ${name}`),

    /** The present verdict, or the one that `record` would give. An unknown node is untested. */
    verdictOf(name: string, record?: NodeRecord): NodeVerdict {
      const verdict = verdicts.of(name, record);
      const silent = presence.silenceOf(name);
      return silent ? { ...verdict, silent } : verdict;
    },

    setAgent(name: string, agent: RemoteAgent | null): void {
      agents.get(name)?.close();
      if (agent) agents.set(name, agent);
      else agents.delete(name);
      inOrder = null;
      presence.forget(name);
      verdicts.forget(name);
      events.emit('agent', name);
      changed([]);
    },

    close(): void {
      stopTimeChecks();
      journal.close();
      for (const agent of agents.values()) agent.close();
    },
  };
}
