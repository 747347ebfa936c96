import { groupsOf, unique } from '../collections.ts';
import type { Suspect } from '../facts/job-log.ts';
import type { Ras, RasRank } from '../facts/job-state.ts';
import { sum } from '../stats.ts';
import { type JobEvidence, noEvidence } from './job-suspects.ts';
import { findJson, integerAt, isRecord, listAt, stringAt, valueAt } from './json.ts';
import { linesOf, maxOf, toInteger } from './scan.ts';

// The reports of NCCL's RAS, which NCCL has had since 2.24.

type Communicator = Ras['communicators'][number];

export const isRas = (text: string): boolean =>
  /^Communicators\.\.\.|^Job summary\n=|"communicators_count"/m.test(text);

export function parseRas(text: string): Ras {
  // NCCL 2.28 leaves out a comma in each missing rank.
  const mended = text.replace(/("nvml_dev": -?\d+)(?=\s+"status")/g, '$1,');
  const document = findJson(mended).findLast(({ value }) => valueAt(value, 'communicators_count') !== undefined);
  if (!document) return parseText(text.slice(Math.max(0, text.lastIndexOf('Job summary\n'))));
  const listed = listAt(document.value, 'communicators');
  const [largest] = listed.toSorted((a, b) => (integerAt(b, 'size') ?? 0) - (integerAt(a, 'size') ?? 0));
  const members = ['ranks', 'missing_ranks'].flatMap((key) => listAt(largest, key)).map(rankOf);
  const communicators = withJobRanks(listed.map(fromJson), members);
  return {
    communicators,
    isTroubled: communicators.some(({ missing, behind, failed }) => missing.length + behind.length + failed.length > 0),
    truncated: document.truncated || communicators.length === 0,
  };
}

/** ncclInProgress, which a communicator that does not block is in for much of its time. */
const IN_PROGRESS = 7;

const processOf = ({ address, pid, gpu }: RasRank) => (pid === null ? null : `${address} ${pid} ${gpu}`);

/** `members` are those of the largest communicator, which is the whole job's. */
function withJobRanks(communicators: Communicator[], members: RasRank[]): Communicator[] {
  const jobSize = maxOf(communicators.map(({ size }) => size));
  const byProcess = new Map(members.flatMap((each) => (processOf(each) ? [[processOf(each), each.rank]] : [])));
  return communicators.map(({ missing, behind, ahead, failed, ...own }) => {
    const placed = (ranks: RasRank[]) =>
      ranks.map((each) => ({
        ...each,
        jobRank: own.size === jobSize ? each.rank : (byProcess.get(processOf(each)) ?? null),
      }));
    return { ...own, missing: placed(missing), behind: placed(behind), ahead: placed(ahead), failed: placed(failed) };
  });
}

function rankOf(each: unknown): RasRank {
  const isKnown = integerAt(each, 'pid') !== -1;
  return {
    rank: integerAt(each, 'rank') ?? 0,
    jobRank: null,
    address: isKnown ? stringAt(each, 'host') : null,
    pid: isKnown ? integerAt(each, 'pid') : null,
    gpu: integerAt(each, 'nvml_dev'),
  };
}

function fromJson(communicator: unknown): Communicator {
  const launchedBy = (each: unknown) => {
    const counts = valueAt(each, 'collective_counts');
    return isRecord(counts) ? sum(Object.keys(counts).map((name) => integerAt(counts, name) ?? 0)) : 0;
  };
  const ranks = listAt(communicator, 'ranks');
  const counts = unique(ranks.map(launchedBy)).sort((a, b) => a - b);
  const hasFailed = (each: unknown) =>
    ['init_state', 'async_error'].some((key) => ![0, IN_PROGRESS].includes(integerAt(each, 'status', key) ?? 0));
  return {
    id: `${stringAt(communicator, 'hash')} ${stringAt(communicator, 'secondary_hash')}`,
    size: integerAt(communicator, 'size') ?? ranks.length,
    missing: listAt(communicator, 'missing_ranks').map(rankOf),
    behind: ranks.filter((each) => counts.length > 1 && launchedBy(each) === counts[0]).map(rankOf),
    ahead: ranks.filter((each) => launchedBy(each) !== counts[0]).map(rankOf),
    failed: ranks.filter(hasFailed).map(rankOf),
    counts: counts.join(),
  };
}

const GROUP_ROW = /^ *(\d+) +\d+ +\d+ +[\d-]+ +(\d+) +\d+ +[A-Z]/;
const BLOCK = /^#(\d+)-\d+ \(([0-9a-f]+)\) ([A-Z]+)/;
const RANK_LINE = /^ *Rank (\d{1,7}) .*?-- (?:GPU (\d+).{0,30} managed by process (\d{1,9}) on node (\S+))?/;

function parseText(text: string): Ras {
  const lines = linesOf(text);
  const sizes = new Map(
    lines.flatMap((line) => (GROUP_ROW.test(line) ? [GROUP_ROW.exec(line)?.slice(1) as [string, string]] : [])),
  );
  const blocks = text.split(/^(?=#\d+-\d+ \()/m).filter((block) => BLOCK.test(block));
  const troubled = groupsOf(blocks, (block) => BLOCK.exec(block)?.[2]).map((own): Communicator => {
    const [, group = '', id = ''] = BLOCK.exec(own[0]) ?? [];
    // A block ends at a blank line, and a MISMATCH has one after each kind of count.
    const linesUnder = (kind: string) =>
      own.flatMap((block) => (BLOCK.exec(block)?.[3] === kind ? linesOf(block.split(/^Warnings$/m)[0] ?? '') : []));
    const launched = linesUnder('MISMATCH').join('\n').split('operation counts').slice(1).map(launchesIn);
    return {
      id,
      size: toInteger(sizes.get(group)) ?? 0,
      missing: linesUnder('INCOMPLETE').flatMap(ranksIn),
      behind: launched.flatMap(({ behind }) => behind),
      ahead: launched.flatMap(({ ahead }) => ahead),
      failed: linesUnder('ERROR').flatMap(ranksIn),
      counts: launched.map(({ counts }) => counts).join(' '),
    };
  });
  const whole = { id: '', size: maxOf([...sizes.values()].map(Number)) ?? 0, counts: '' };
  return {
    communicators: withJobRanks(
      [...troubled, { ...whole, missing: [], behind: [], ahead: [], failed: [] }],
      troubled.flatMap(({ size, missing, behind, ahead }) =>
        size === whole.size ? [...missing, ...behind, ...ahead] : [],
      ),
    ),
    isTroubled: blocks.length > 0 || /^(?:INCOMPLETE|DEAD)$/m.test(text),
    truncated: sizes.size === 0 || !/^Warnings$/m.test(text),
  };
}

function ranksIn(line: string): RasRank[] {
  const [, rank, gpu, pid, address = null] = RANK_LINE.exec(line) ?? [];
  // NCCL 2.24 gives only their numbers.
  const numbers = rank ? [rank] : (/The missing ranks?: (.*)/.exec(line)?.[1]?.match(/\d{1,7}/g) ?? []);
  return numbers.map((each) => ({
    rank: Number(each),
    jobRank: null,
    address,
    pid: toInteger(pid),
    gpu: toInteger(gpu),
  }));
}

function launchesIn(text: string) {
  let count = 0;
  const counts: number[] = [];
  const ranks = linesOf(text).flatMap((line) => {
    const said = /launched (?:up to operation (\d{1,15})|any operations)/.exec(line);
    if (said) count = Number(said[1] ?? 0);
    if (said) counts.push(count);
    return ranksIn(line).map((rank) => ({ rank, count }));
  });
  const [least] = counts.sort((a, b) => a - b);
  return {
    behind: ranks.flatMap((each) => (each.count === least ? each.rank : [])),
    ahead: ranks.flatMap((each) => (each.count === least ? [] : each.rank)),
    counts: counts.join(),
  };
}

/** A rank that waits in one communicator is behind in the others, so the cause is behind in the most and waits in none. */
export function rasSuspectsOf({ communicators }: Ras): Suspect[] {
  const listed = (kind: 'missing' | 'behind' | 'ahead') =>
    communicators.flatMap(({ id, [kind]: ranks }) =>
      ranks.map((each) => ({ ...each, id, process: processOf(each) ?? `${each.jobRank ?? `${id} ${each.rank}`}` })),
    );
  const byProcess = (some: ReturnType<typeof listed>) => groupsOf(some, ({ process }) => process);
  const as = (groups: ReturnType<typeof byProcess>, why: string) =>
    groups.map(([{ jobRank, address, pid, gpu }]) => ({
      rank: jobRank,
      host: address,
      ...(gpu !== null && { gpu: String(gpu) }),
      ...(pid !== null && { pid }),
      why,
    }));

  const missing = byProcess(listed('missing'));
  if (missing.length > 0) return as(missing, "its process does not answer NCCL's RAS: it is frozen, dead or cut off");
  const waiting = new Set(listed('ahead').map(({ process }) => process));
  const behind = byProcess(listed('behind').filter(({ process }) => !waiting.has(process)));
  const spread = (own: { id: string }[]) => unique(own.map(({ id }) => id)).length;
  const most = maxOf(behind.map(spread));
  return as(
    behind.filter((own) => spread(own) === most),
    'it has not entered the collective in which the others wait',
  );
}

export function evidenceOfRas(ras: Ras): JobEvidence {
  const named = rasSuspectsOf(ras);
  const hasFailed = named.length === 0 && ras.communicators.some(({ failed }) => failed.length > 0);
  const line = hasFailed ? 'a communicator has an error' : 'some ranks are missing or behind';
  return {
    ...noEvidence(),
    named,
    said: ras.isTroubled ? [{ id: hasFailed ? 'library' : 'stuck', rank: null, host: null, line }] : [],
    isSnapshot: !ras.truncated,
  };
}

export const summariseRas = ({ communicators }: Ras) => ({ ranks: maxOf(communicators.map(({ size }) => size)) });
