import type { Clock } from '../../shared/clock.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import type { ServerConfig } from '../config.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { denialLimitOf, heldBackOf } from '../engine/verdict/denials.ts';
import { EMPTY_RECORD, type NodeRecord } from '../engine/verdict/record.ts';
import { expiryMsOf, verdictOf } from '../engine/verdict/status.ts';
import type { Decisions } from './decisions.ts';

const MAX_REASON_LENGTH = 160;

export interface VerdictOptions {
  records: ReadonlyMap<string, NodeRecord>;
  /** The nodes that have joined. */
  members: ReadonlyMap<string, unknown>;
  decisions: Decisions;
  gate: ServerConfig['gate'];
  simulated: boolean;
  clock: Clock;
}

/** Why the gate denies the node, or null if it does not. */
export const denialOf = ({ gate, status, reason = status, quarantine }: NodeVerdict): string | null =>
  gate === 'allow' ? null : oneLine(quarantine ? `quarantined: ${quarantine.reason}` : reason, MAX_REASON_LENGTH);

/** The answer of the gate route, without its line end. */
export const gateLineOf = (verdict: NodeVerdict): string =>
  verdict.gate === 'allow' ? 'allow' : `deny ${denialOf(verdict)}`;

/** Each node's verdict, kept until something changes it, and then the site's policy for the gate. */
export function createVerdicts({ records, members, decisions, gate, simulated, clock }: VerdictOptions) {
  const cache = new Map<string, ReturnType<typeof judge>>();
  const failing = new Set([...members.keys()].filter(hasFailed));
  let cap: { limit: number; failed: number; heldBack: Set<string>; staleAtMs: number } | null = null;
  /** Those whose verdict time has changed, or the cap, and that nobody has been told of. */
  const moved = new Set<string>();
  let heldBack = new Set<string>();

  function hasFailed(name: string): boolean {
    return members.has(name) && records.get(name)?.failedAtMs !== undefined;
  }

  function judge(name: string, record: NodeRecord) {
    const waivers = decisions.waiversOn(name);
    const maintenance = decisions.maintenanceOf(name);
    const context = {
      catalogue: CATALOGUE,
      nowMs: clock.nowMs(),
      simulated,
      scope: 'fleet' as const,
      gateRequires: gate.require,
      waivers,
    };
    const verdict = { ...verdictOf(name, record, context), ...(maintenance && { maintenance }) };
    const ends = [...waivers.map(({ expiresAt }) => expiresAt), ...(maintenance ? [maintenance.until] : [])];
    const staleAtMs = Math.min(verdict.accepted ? expiryMsOf(CATALOGUE, record) : Infinity, ...ends.map(Date.parse));
    return { verdict, judgedAtMs: context.nowMs, staleAtMs };
  }

  function forget(name: string): void {
    cache.delete(name);
    if (failing.delete(name) || hasFailed(name)) cap = null;
    if (hasFailed(name)) failing.add(name);
  }

  /** A clock that goes back has been put right, or has gone wrong. Either way, what was judged by it no longer holds. */
  function forgetIfStale(name: string, nowMs: number): void {
    const cached = cache.get(name);
    if (!cached || (cached.judgedAtMs <= nowMs && nowMs < cached.staleAtMs)) return;
    forget(name);
    moved.add(name);
  }

  function cachedVerdictOf(name: string) {
    forgetIfStale(name, clock.nowMs());
    const judged = cache.get(name) ?? judge(name, records.get(name) ?? EMPTY_RECORD);
    // Anyone with a token may ask about any name, and must not fill the memory by it.
    if (members.has(name) || records.has(name)) cache.set(name, judged);
    return judged;
  }

  function capNow() {
    // A site that denies even untested nodes would not have failed ones let through.
    const limit = gate.require === 'accepted' ? members.size : denialLimitOf(gate.cap, members.size);
    if (cap?.limit === limit && clock.nowMs() < cap.staleAtMs) return cap;
    const failed = [...failing].map(cachedVerdictOf);
    const failures = failed.flatMap(({ verdict: { name, status, findings } }) => {
      // Under a wrong count, the node that has really lost a part differs from the rest in what was found.
      const codes = findings
        .filter(({ severity }) => severity === 'fail')
        .map(({ code, observed }) => (code.endsWith('.count') ? `${code} ${observed}` : code));
      return status === 'fail' ? [{ node: name, codes, sinceMs: records.get(name)?.failedAtMs ?? 0 }] : [];
    });
    const staleAtMs = failed.reduce((first, each) => Math.min(first, each.staleAtMs), Infinity);
    cap = { limit, failed: failures.length, heldBack: heldBackOf(failures, limit), staleAtMs };
    for (const name of [...heldBack, ...cap.heldBack])
      if (heldBack.has(name) !== cap.heldBack.has(name)) moved.add(name);
    ({ heldBack } = cap);
    return cap;
  }

  return {
    /** The present verdict, or the one that `record` would give. An unknown node is untested. */
    of(name: string, record?: NodeRecord): NodeVerdict {
      const { verdict } = record ? judge(name, record) : cachedVerdictOf(name);
      // Observe mode and the cap guard against our own mistakes, and this is a person's word.
      const quarantine = decisions.quarantineOf(name);
      if (quarantine) return { ...verdict, gate: 'deny', quarantine };
      if (verdict.gate === 'allow') return verdict;
      const allowedBy = gate.mode === 'observe' ? 'observe' : capNow().heldBack.has(name) && 'cap';
      return allowedBy ? { ...verdict, gate: 'allow', allowedBy } : verdict;
    },

    cap() {
      const { limit, failed } = capNow();
      return { limit, failed, heldBack: heldBack.size };
    },

    forget,

    forgetStale(): void {
      const nowMs = clock.nowMs();
      for (const name of cache.keys()) forgetIfStale(name, nowMs);
    },

    /** The nodes whose answer has changed with no change of their own, since this was last called. */
    takeMoved(): string[] {
      capNow();
      const names = [...moved];
      moved.clear();
      return names;
    },
  };
}
