import { cachedBy, groupsOf, range } from '../collections.ts';
import type { JobLog, Suspect } from '../facts/job-log.ts';
import { JOB_ERRORS, type JobErrorId, precedenceOf } from '../job-errors.ts';

// From what a job's ranks said to where its trouble began.

/** Two nodes' worth. More than that share a cause, and none of them is it. */
const MAX_SUSPECTS = 16;

export interface Said extends Pick<Suspect, 'rank' | 'host' | 'port'> {
  id: JobErrorId;
  /** An address or a name. */
  peer?: string;
  line: string;
}

export interface JobEvidence {
  /** In the log's order. */
  said: Said[];
  places: Map<number, Pick<Suspect, 'host' | 'gpu'>>;
  addresses: Map<string, Set<string>>;
  /** The ranks whose watchdog spoke, and whether each was in a collective. */
  waiting: Map<number, boolean>;
  /** For each process group but the whole job's: the ranks that timed out in it, by their place in it. */
  timedOut: Map<string, Map<number, number>>;
  /** Those that NCCL itself has named. */
  named: Suspect[];
  /** 0 where the log does not say. */
  rankCount: number;
  finished: boolean;
  isSnapshot: boolean;
}

export const noEvidence = (): JobEvidence => ({
  said: [],
  places: new Map(),
  addresses: new Map(),
  waiting: new Map(),
  timedOut: new Map(),
  named: [],
  rankCount: 0,
  finished: false,
  isSnapshot: false,
});

/** Of one job, from several sources. */
export function joinEvidence(all: readonly JobEvidence[]): JobEvidence {
  const joined = noEvidence();
  for (const each of all) {
    for (const [rank, place] of each.places) joined.places.set(rank, place);
    for (const [rank, waits] of each.waiting) joined.waiting.set(rank, waits || joined.waiting.get(rank) === true);
    for (const [address, hosts] of each.addresses)
      joined.addresses.set(address, new Set([...(joined.addresses.get(address) ?? []), ...hosts]));
    for (const [group, members] of each.timedOut)
      joined.timedOut.set(group, new Map([...(joined.timedOut.get(group) ?? []), ...members]));
    joined.rankCount = Math.max(joined.rankCount, each.rankCount);
  }
  return {
    ...joined,
    said: all.flatMap(({ said }) => said),
    named: all.flatMap(({ named }) => named),
    finished: 2 * all.filter(({ finished }) => finished).length > all.length,
    isSnapshot: all.every(({ isSnapshot }) => isSnapshot),
  };
}

/** Whether these are the files of different ranks, and together of most of one job. */
export function areOneJob(all: readonly JobEvidence[]): boolean {
  const ranks = all.flatMap(({ places, waiting, said }) => [
    ...new Set([...places.keys(), ...waiting.keys(), ...said.flatMap(({ rank }) => rank ?? [])]),
  ]);
  const counts = new Set(all.flatMap(({ rankCount }) => rankCount || []));
  const count = ranks.reduce((most, rank) => Math.max(most, rank + 1), Math.max(0, ...counts));
  return counts.size <= 1 && new Set(ranks).size === ranks.length && 2 * ranks.length > count;
}

/** Frameworks space a group's ranks evenly, so the members that timed out show which rank is missing among them. */
function gapsIn(members: Map<number, number>): number[] {
  const [first, ...rest] = [...members].sort(([a], [b]) => a - b);
  const last = rest.at(-1);
  if (!first || !last || 2 * members.size <= last[0] + 1) return [];
  const stride = (last[1] - first[1]) / (last[0] - first[0]);
  const rankAt = (place: number) => first[1] + stride * (place - first[0]);
  const isEven = Number.isInteger(stride) && rest.every(([place, rank]) => rankAt(place) === rank);
  return isEven
    ? range(last[0]).flatMap((place) => (members.has(place) || rankAt(place) < 0 ? [] : rankAt(place)))
    : [];
}

function ofHang(evidence: JobEvidence): Suspect[] {
  const { waiting, timedOut, named } = evidence;
  if (named.length > 0) return named;
  const as = (ranks: Iterable<number>, why: string) => [...ranks].map((rank) => ({ rank, host: null, why }));
  // A watchdog reports only the whole job's group, in which a rank that waits in another looks idle.
  const awaited = new Set([...timedOut.values()].flatMap(gapsIn).filter((rank) => !waiting.get(rank)));
  if (awaited.size > 0) return as(awaited, 'the rest of its process group timed out, and it waited for nobody');
  const idle = [...waiting].flatMap(([rank, waits]) => (waits ? [] : rank));
  if (idle.length > 0 && 2 * idle.length <= waiting.size)
    return as(idle, 'it never entered the collective in which the others waited');
  return as(silentRanksIn(evidence), 'its watchdog never spoke, while those of the others did');
}

/** None where few ranks spoke: the rest may have been ended before their turn, or have logged elsewhere. */
function silentRanksIn({ waiting, rankCount }: JobEvidence): number[] {
  const count = [...waiting.keys()].reduce((most, rank) => Math.max(most, rank + 1), rankCount);
  return 2 * waiting.size <= count ? [] : range(count).filter((rank) => !waiting.has(rank));
}

/** A peer that has died looks like a broken path, but a rank that is only cut off still writes to the log. */
function vanishedIn(evidence: JobEvidence): Said[] {
  const { said, places, addresses } = evidence;
  const complaints = said.filter(({ id }) => id === 'retries' || id === 'lostPeer');
  const [first] = complaints;
  if (!first) return [];
  const hostOf = (rank: number | null) => places.get(rank ?? -1)?.host ?? null;
  // A launcher ends the other ranks of a host as soon as one gives up.
  const complaining = new Set(complaints.flatMap(({ host, rank }) => host ?? hostOf(rank) ?? []));
  const lost = new Set(complaints.flatMap(({ peer }) => [...(addresses.get(peer ?? '') ?? [])]));
  const isLost = (host: string | null) => !host || (!complaining.has(host) && (lost.size === 0 || lost.has(host)));
  const { line } = first;
  const ranks = silentRanksIn(evidence).filter((rank) => isLost(hostOf(rank)));
  return ranks.length > MAX_SUSPECTS ? [] : ranks.map((rank) => ({ id: 'vanished', rank, host: hostOf(rank), line }));
}

/** One complaint has two ends, and so names neither. */
function ofLostPeer(said: Said[], { addresses }: JobEvidence): Suspect[] {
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

function ofOwnErrors(said: Said[], { rankCount }: JobEvidence): Suspect[] {
  const hostsOfRanks = new Set(said.flatMap(({ rank, host }) => (rank === null ? [] : host)));
  // A launcher repeats what a rank has said, and knows only its host.
  const placed = said.filter(({ rank, host }) => rank !== null || (host && !hostsOfRanks.has(host)));
  const firsts = groupsOf(placed, ({ rank, host }) => rank ?? host).map(([first]) => first);
  if (rankCount > 1 && firsts.length === rankCount) return [];
  return firsts.map(({ id, rank, host, port }) => ({ rank, host, ...(port && { port }), why: JOB_ERRORS[id].cause }));
}

export const concludeJob = cachedBy((evidence: JobEvidence): JobLog => {
  const { places, finished, isSnapshot } = evidence;
  const placed = <T extends Pick<Suspect, 'rank' | 'host'>>(each: T) => ({
    ...each,
    host: each.host ?? places.get(each.rank ?? -1)?.host ?? null,
  });
  const isExplained = evidence.said.some(({ id }) => precedenceOf(id) <= precedenceOf('vanished'));
  const all = isExplained ? evidence.said : [...evidence.said, ...vanishedIn(evidence)];
  const [first] = all.toSorted((a, b) => precedenceOf(a.id) - precedenceOf(b.id));
  // NCCL also hears of ports that the job does not use, and works round some calls that fail.
  const isSurvived = ({ id }: Said) => id === 'portDown' || (finished && id === 'warning');
  if (!first || evidence.said.every(isSurvived))
    return { outcome: finished ? 'finished' : 'unknown', suspects: [], errors: [], isSnapshot };

  const { origin } = JOB_ERRORS[first.id];
  const said = all.filter(({ id }) => JOB_ERRORS[id].origin === origin).map(placed);
  const isNoticed = origin === 'path' || origin === 'echo';
  const suspects = origin === 'hang' ? ofHang(evidence) : (isNoticed ? ofLostPeer : ofOwnErrors)(said, evidence);
  return {
    outcome: origin === 'hang' ? 'hung' : 'died',
    suspects: (suspects.length > MAX_SUSPECTS ? [] : suspects).map((each) => {
      const gpu = each.gpu ?? places.get(each.rank ?? -1)?.gpu;
      return { ...placed(each), ...(gpu && { gpu }) };
    }),
    errors: groupsOf(said, ({ id }) => id)
      .slice(0, origin === 'node' ? undefined : 1)
      .map(([{ id, rank, host, line }]) => ({ id, rank, host, line })),
  };
});
