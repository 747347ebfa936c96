import { groupsOf, naturalOrder, unique } from '../../shared/collections.ts';
import type { JobLog, Suspect } from '../../shared/facts/job-log.ts';
import type { JobProcess, Ras } from '../../shared/facts/job-state.ts';
import { rasSuspectsOf } from '../../shared/formats/ras.ts';
import type { JobDiagnosis } from '../../shared/job-diagnosis.ts';
import { JOB_ERRORS } from '../../shared/job-errors.ts';
import { sum } from '../../shared/stats.ts';
import type { JournalEntry } from '../store/journal.ts';

// From what is known of a job's nodes to a ranking of them. Pure.

const MAX_SUSPECTS = 5;

/** `cause` would stop any job, `sign` often goes with what does, and `hint` also befalls jobs that end well. */
export const WEIGHTS = { cause: 9, sign: 3, hint: 1, none: 0 };

export interface Clue extends Suspect {
  weight: number;
  blame: JobDiagnosis['suspects'][number]['blame'];
  /** Clues of one kind on most of the nodes have a common cause. */
  kind: string;
  atMs?: number;
}

const JOURNAL_WEIGHTS: Record<JournalEntry['kind'], number> = {
  fatal: WEIGHTS.cause,
  boot: WEIGHTS.cause,
  link: WEIGHTS.sign,
  silent: WEIGHTS.sign,
  kernel: WEIGHTS.hint,
  counter: WEIGHTS.hint,
  application: WEIGHTS.none,
  heard: WEIGHTS.none,
  suspected: WEIGHTS.none,
};

/** An agent that was silent and came back, with no boot between, may only have been restarted. */
export function cluesInJournal(entries: readonly JournalEntry[], isSilent: boolean): Clue[] {
  return entries.map(({ node, kind, text, atMs }) => ({
    host: node,
    rank: null,
    why: text,
    weight: kind === 'silent' && !isSilent ? WEIGHTS.hint : JOURNAL_WEIGHTS[kind],
    blame: kind === 'silent' ? 'unknown' : 'node',
    kind,
    atMs,
  }));
}

export function cluesInLog({ suspects, errors: [first] }: JobLog): Clue[] {
  const origin = first && JOB_ERRORS[first.id].origin;
  const blame = origin === 'application' ? 'job' : origin === 'node' || origin === 'path' ? 'node' : 'unknown';
  return suspects.map((suspect) => ({ ...suspect, weight: WEIGHTS.cause, blame, kind: 'log' }));
}

export function cluesInProcesses(host: string, processes: readonly JobProcess[]): Clue[] {
  return processes.flatMap(({ pid, gpu, rank, state }) => {
    if (state !== 'stopped' && state !== 'blocked') return [];
    // Any process that reads a file is blocked for a moment.
    const [weight, why] =
      state === 'stopped'
        ? [WEIGHTS.cause, `its process ${pid} has been stopped, by a signal or a debugger`]
        : [WEIGHTS.hint, `its process ${pid} is blocked in the kernel, as on a hung file system or driver`];
    return { host, rank, pid, ...(gpu && { gpu }), why, weight, blame: 'unknown', kind: state };
  });
}

/** A rank counts only if both reports name it and, where it answers, nothing has moved between them. */
export function readRas({ first, second }: { first: Ras; second: Ras }) {
  const before = new Map(first.communicators.map(({ id, counts }) => [id, counts]));
  const hasMoved = second.communicators.some(({ id, counts }) => before.get(id) !== counts);
  const isMissing = second.communicators.some(({ missing }) => missing.length > 0);
  const keyOf = ({ rank, host, pid }: Suspect) => `${rank} ${host} ${pid}`;
  const earlier = new Set(rasSuspectsOf(first).map(keyOf));
  const suspects = hasMoved && !isMissing ? [] : rasSuspectsOf(second).filter((each) => earlier.has(keyOf(each)));
  const isStuck = suspects.length > 0 || (first.isTroubled && second.isTroubled && !hasMoved);
  return {
    outcome: isStuck ? ('hung' as const) : hasMoved ? ('running' as const) : null,
    clues: suspects.map((suspect): Clue => ({ ...suspect, weight: WEIGHTS.cause, blame: 'unknown', kind: 'ras' })),
  };
}

/** Hints name a node only in a job that went wrong, and only where nothing weightier names another. */
export function rankSuspects(clues: readonly Clue[], nodeCount: number, wentWrong: boolean) {
  const isShared = (own: Clue[]) => unique(own.map(({ host }) => host)).length > Math.max(1, nodeCount / 2);
  const telling = groupsOf(clues, ({ kind }) => kind)
    .flatMap((own) => (isShared(own) && own[0].kind !== 'log' ? [] : own))
    .filter(({ weight }) => weight > WEIGHTS.none);
  const ranked = groupsOf(telling, ({ host, rank }) => host ?? rank)
    .map((all) => {
      const own = all.sort((a, b) => b.weight - a.weight || (a.atMs ?? Infinity) - (b.atMs ?? Infinity) || 0);
      const [{ weight, kind: _kind, atMs: _atMs, ...gravest }] = own;
      const { rank = null, gpu, port, pid } = own.find((each) => each.rank !== null) ?? gravest;
      const isNodes = own.some((each) => each.blame === 'node' && each.weight >= WEIGHTS.sign);
      return {
        weight,
        score: sum(groupsOf(own, ({ kind }) => kind).map(([first]) => first.weight)),
        suspect: {
          ...gravest,
          ...{ rank, gpu, port, pid },
          blame: isNodes ? ('node' as const) : weight === WEIGHTS.hint ? ('unknown' as const) : gravest.blame,
          evidence: unique(own.map(({ why, rank }) => (rank === null ? why : `rank ${rank}: ${why}`))).slice(0, 8),
        },
      };
    })
    .sort(
      (a, b) => b.weight - a.weight || b.score - a.score || naturalOrder(a.suspect.host ?? '', b.suspect.host ?? ''),
    );
  const weighty = ranked.filter(({ weight }) => weight > WEIGHTS.hint);
  return (weighty.length > 0 || !wentWrong ? weighty : ranked).slice(0, MAX_SUSPECTS);
}
