import type { JobLog } from '../facts/job-log.ts';
import { type JobErrorId, jobErrorIn } from '../job-errors.ts';
import { oneLine } from '../text.ts';
import { concludeJob, type JobEvidence, type Said } from './job-suspects.ts';

const MAX_LINE_LENGTH = 4096;

/** A launcher's label alone is no sign, since any tool can be run under one. */
export const isJobLog = (text: string): boolean =>
  /NCCL (?:INFO|WARN) |ProcessGroupNCCL|torch[./]distributed|torch\.[\w.]{0,20}Error|Error: CUDA (?:error|out)|slurmstepd[\w.-]{0,64}: error|^Traceback \(most/m.test(
    text,
  );

const PROCESS = /([\w.-]{1,64}):(\d{1,8}):\d{1,8} \[\d{1,3}\] /;
/** Only this one is the rank in the whole job. "[Rank 3]" counts within a process group, and srun's label counts tasks. */
const RANK = /\[rank(\d{1,7})\]: ?/;
const EXCEPTION = /(?:^|[:\]] )((?:\w{1,40}\.){0,8}\w{0,60}(?:Error|Exception|Interrupt))(?:: |:?$)/;
const PROGRESS = /last enqueued (?:NCCL )?work: (-?\d{1,12}), last completed (?:NCCL )?work: (-?\d{1,12})/i;

/** Reads the output of a distributed job, with its launchers' labels still on. */
export function parseJobLog(lines: Iterable<string>): JobLog {
  const evidence: JobEvidence = {
    said: [],
    hosts: new Map(),
    addresses: new Map(),
    waiting: new Map(),
    rankCount: 0,
    closed: false,
  };
  const processes = new Map<string, { rank: number; ranks: number }>();
  const firsts = new Map<string, Said & { process?: string }>();
  const inTraceback = new Set<number | null>();
  /** torchrun's summary gives a failure's host and rank on the lines before its signal. */
  let summary: { host: string | null; rank: number | null } = { host: null, rank: null };

  for (const whole of lines) {
    const line = whole.slice(0, MAX_LINE_LENGTH);
    const [, host, pid] = (line.includes('NCCL ') && PROCESS.exec(line)) || [];
    const process = host && `${host}:${pid}`;
    if (host && process && line.includes('NCCL INFO')) {
      const [, rank, ranks] = / rank (\d{1,7}) n[rR]anks (\d{1,7}) /.exec(line) ?? [];
      // Of a process's communicators, the largest is the job's.
      if (Number(ranks) > (processes.get(process)?.ranks ?? 0))
        processes.set(process, { rank: Number(rank), ranks: Number(ranks) });
      const address = /(?:OOB|Bootstrap ?: Using) [\w.-]{1,32}:([\da-f.:]{1,45})[<%]/.exec(line)?.[1];
      if (address) evidence.addresses.set(address, (evidence.addresses.get(address) ?? new Set<string>()).add(host));
      evidence.closed ||= line.includes('Destroy COMPLETE') && Number(ranks) === processes.get(process)?.ranks;
      // NCCL logs at this level what it then retries or works round.
      if (!line.includes('NCCL WARN')) continue;
    }

    const label = RANK.exec(line);
    const rank = label ? Number(label[1]) : null;
    const text = label ? line.slice(label.index + label[0].length) : line;
    const [, key, value] = /(?:^|\s) (host|rank) {6}: ([\w.-]{1,100})/.exec(line) ?? [];
    if (key === 'host') summary = { host: value ?? null, rank: null };
    if (key === 'rank' && summary.host) {
      summary.rank = Number(value);
      evidence.hosts.set(summary.rank, summary.host);
    }

    let id: JobErrorId | undefined = jobErrorIn(text);
    if (text.includes('Traceback (most recent call last)')) inTraceback.add(rank);
    else if (inTraceback.has(rank) && EXCEPTION.test(text)) {
      inTraceback.delete(rank);
      id ??= /NCCL|gloo/.test(text) ? 'library' : 'exception';
    }

    const [, enqueued, completed] = PROGRESS.exec(text) ?? [];
    if (rank !== null && (enqueued || id === 'timeout'))
      evidence.waiting.set(rank, evidence.waiting.get(rank) || id === 'timeout' || enqueued !== completed);
    if (!id) continue;
    const place = /traceback : Signal/.test(text)
      ? summary
      : { rank, host: host ?? /srun: error: ([\w.-]{1,100}): task/.exec(text)?.[1] ?? null };
    const peer = /peer ([\w.:-]{1,100})</.exec(text)?.[1];
    const seen = `${id} ${place.rank ?? process ?? place.host} ${peer}`;
    if (!firsts.has(seen))
      firsts.set(seen, {
        id,
        ...place,
        process,
        peer,
        line: oneLine(text.replace(/^.*?(?:NCCL WARN |\.cpp:\d+\] )/, ''), 300),
      });
  }

  for (const { ranks } of processes.values()) evidence.rankCount = Math.max(evidence.rankCount, ranks);
  for (const [process, { rank, ranks }] of processes)
    if (ranks === evidence.rankCount) evidence.hosts.set(rank, process.slice(0, process.lastIndexOf(':')));
  evidence.said = [...firsts.values()].map(({ process = '', ...said }) => {
    const own = processes.get(process);
    const rank = said.rank ?? (own?.ranks === evidence.rankCount ? own.rank : null);
    return { ...said, rank, host: said.host ?? evidence.hosts.get(rank ?? -1) ?? null };
  });
  return concludeJob(evidence);
}
