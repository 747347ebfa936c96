import { groupsOf, range } from '../collections.ts';
import type { JobLog } from '../facts/job-log.ts';
import { JOB_ERRORS, type JobErrorId, precedenceOf } from '../job-errors.ts';

// From what a job's ranks said to where its trouble began.

/** Two nodes' worth. More than that share a cause, and none of them is it. */
const MAX_SUSPECTS = 16;

export interface Said {
  id: JobErrorId;
  rank: number | null;
  host: string | null;
  /** An address or a name. */
  peer?: string;
  line: string;
}

export interface JobEvidence {
  /** In the log's order. */
  said: Said[];
  hosts: Map<number, string>;
  addresses: Map<string, Set<string>>;
  /** The ranks whose watchdog spoke, and whether each was in a collective. */
  waiting: Map<number, boolean>;
  /** 0 where the log does not say. */
  rankCount: number;
  closed: boolean;
}

type Suspects = JobLog['suspects'];

function ofHang({ waiting, hosts, rankCount }: JobEvidence): Suspects {
  const count = [...waiting.keys()].reduce((most, rank) => Math.max(most, rank + 1), rankCount);
  const named = (ranks: number[], why: string) => ranks.map((rank) => ({ rank, host: hosts.get(rank) ?? null, why }));
  const idle = [...waiting].flatMap(([rank, waits]) => (waits ? [] : rank));
  if (idle.length > 0 && 2 * idle.length <= waiting.size)
    return named(idle, 'it never entered the collective in which the others waited');
  // Where few ranks spoke, the rest may have been ended before their turn, or have logged elsewhere.
  if (2 * waiting.size <= count) return [];
  return named(
    range(count).filter((rank) => !waiting.has(rank)),
    'its watchdog never spoke, while those of the others did',
  );
}

/** One complaint has two ends, and so names neither. */
function ofLostPeer(said: Said[], { addresses }: JobEvidence): Suspects {
  const hostAt = (peer = '') => (addresses.get(peer)?.size === 1 ? [...(addresses.get(peer) ?? [])].join() : peer);
  const [most, next] = groupsOf(
    said.filter(({ peer, host }) => peer && host),
    ({ peer }) => hostAt(peer),
  )
    .map((own) => ({
      host: hostAt(own[0].peer),
      peer: own[0].peer ?? '',
      by: new Set(own.map(({ host }) => host)).size,
    }))
    .filter(({ peer }) => (addresses.get(peer)?.size ?? 1) === 1 && !/^(127\.|localhost$|::1$)/.test(peer))
    .sort((a, b) => b.by - a.by);
  return most && most.by > (next?.by ?? 1)
    ? [{ rank: null, host: most.host, why: `${most.by} other nodes lost it` }]
    : [];
}

function ofOwnErrors(said: Said[], { rankCount }: JobEvidence): Suspects {
  const placed = said.filter(({ rank, host }) => rank !== null || host);
  const firsts = groupsOf(placed, ({ rank, host }) => rank ?? host).map(([first]) => first);
  const isEverywhere = rankCount > 1 && firsts.length === rankCount;
  return isEverywhere ? [] : firsts.map(({ id, rank, host }) => ({ rank, host, why: JOB_ERRORS[id].cause }));
}

export function concludeJob(evidence: JobEvidence): JobLog {
  const [first] = evidence.said.toSorted((a, b) => precedenceOf(a.id) - precedenceOf(b.id));
  // NCCL also hears of ports that the job does not use.
  if (!first || evidence.said.every(({ id }) => id === 'portDown'))
    return { outcome: evidence.closed ? 'finished' : 'unknown', suspects: [], errors: [] };

  const { origin } = JOB_ERRORS[first.id];
  const said = evidence.said.filter(({ id }) => JOB_ERRORS[id].origin === origin);
  const isNoticed = origin === 'path' || origin === 'echo';
  const suspects = origin === 'hang' ? ofHang(evidence) : (isNoticed ? ofLostPeer : ofOwnErrors)(said, evidence);
  return {
    outcome: origin === 'hang' ? 'hung' : 'died',
    suspects: suspects.length > MAX_SUSPECTS ? [] : suspects,
    errors: groupsOf(said, ({ id }) => id)
      .slice(0, origin === 'node' ? undefined : 1)
      .map(([{ id, rank, host, line }]) => ({ id, rank, host, line })),
  };
}
