import type { Suspect } from '../facts/job-log.ts';
import { type JobErrorId, jobErrorIn } from '../job-errors.ts';
import { oneLine } from '../text.ts';
import { type JobEvidence, noEvidence, type Said } from './job-suspects.ts';
import { NCCL_PROCESS } from './nccl-log.ts';

const MAX_LINE_LENGTH = 4096;
/** More than any job has ranks, and a bound on what a log can make us keep. */
const MAX_KEPT = 200_000;

/** A launcher's label alone is no sign, since any tool can be run under one. */
const JOB_SIGN =
  /ProcessGroupNCCL|torch[./]distributed|torch\.[\w.]{0,20}Error|Error: CUDA (?:error|out)|slurmstepd[\w.-]{0,64}: error|srun: error: |:::MLLOG /;
const TRACEBACK = 'Traceback (most recent call last)';
const FINISHED =
  /"key": "run_stop".{0,400}"status": "success"|destroy_process_group\(\) was not called|worker group successfully finished/;
const PROGRESS = /[Ll]ast enqueued (?:NCCL )?work: (-?\d{1,12}), last completed (?:NCCL )?work: (-?\d{1,12})/;
/** Most lines are the program's own, and have none of these. */
const WORTH_READING = new RegExp(
  `${JOB_SIGN.source}|Traceback \\(most|work: |host {6}: |rank {6}: |group successfully`,
);

/** Whether the reader could make anything of a line that is not NCCL's, whatever came before it. */
export const mayTellOfJob = (line: string): boolean =>
  WORTH_READING.test(line) || /Error|Exception|Interrupt/.test(line) || jobErrorIn(line) !== undefined;

/** Only this one is the rank in the whole job. "[Rank 3]" counts within a process group, and srun's label counts tasks. */
const RANK = /\[rank(\d{1,7})\]: ?/;
/** pdsh, which DeepSpeed launches with, and kubectl. */
const HOST_LABEL = /^(?:([A-Za-z][\w.-]{0,63}): |\[pod\/([\w.-]{1,100})\/[\w.-]{1,64}\] )/;
const GROUP = /\[PG (?:ID \d+ PG GUID )?([^\s(\]]{1,64})(?:\([^)]{0,100}\))? Rank (\d{1,7})\]/;
const EXCEPTION = /(?:^|[:\]] )((?:\w{1,40}\.){0,8}\w{0,60}(?:Error|Exception|Interrupt))(?:: |:?$)/;

/** NCCL prints a PCI address as one number. */
const addressOf = (busId: string) => busId.padStart(9, '0').replace(/(.{4})(..)(..)(.)/, '$1:$2:$3.$4');

/** A part of a string keeps the whole chunk that it was read in alive. */
const detached = structuredClone;

/** Reads the output of a distributed job a line at a time, with its launchers' labels still on. */
export function createJobLogReader() {
  const evidence = noEvidence();
  const processes = new Map<string, Pick<Suspect, 'host' | 'gpu'> & { rank: number; ranks: number; closed: boolean }>();
  /** Those that have begun to connect, or have warned, and have not connected since. */
  const unsettled = new Set<string>();
  const firsts = new Map<string, Said & { process?: string }>();
  const inTraceback = new Set<number | null>();
  /** torchrun's summary gives a failure's host and rank on the lines before its signal. */
  let summary: Pick<Said, 'host' | 'rank'> = { host: null, rank: null };
  const seen = { job: false, traceback: false };

  function readInfo(line: string): void {
    if (!/ n[rR]anks |OOB |: Using /.test(line)) return;
    const [, host, pid] = NCCL_PROCESS.exec(line) ?? [];
    if (!host || processes.size + evidence.addresses.size > MAX_KEPT) return;
    const process = `${host}:${pid}`;
    const address = /(?:OOB|Bootstrap ?: Using) [\w.-]{1,32}:([\da-f.:]{1,45})[<%]/.exec(line)?.[1];
    if (address && !evidence.addresses.get(address)?.has(host))
      evidence.addresses.set(
        detached(address),
        (evidence.addresses.get(address) ?? new Set<string>()).add(detached(host)),
      );
    const [, rank, ranks] = / rank (\d{1,7}) n[rR]anks (\d{1,7}) /.exec(line) ?? [];
    if (!ranks) return;
    // Of a process's communicators, the largest is the job's.
    if (Number(ranks) > (processes.get(process)?.ranks ?? 0))
      processes.set(detached(process), {
        host: detached(host),
        rank: Number(rank),
        ranks: Number(ranks),
        closed: false,
      });
    const own = processes.get(process);
    const busId = own?.gpu ? undefined : / busId ([\da-f]{1,9}) /.exec(line)?.[1];
    if (own && busId) own.gpu = addressOf(busId);
    // Older PyTorch ends well by aborting.
    if (own?.ranks === Number(ranks)) own.closed = /(?:Destroy|Abort) COMPLETE/.test(line);
    if (line.includes('Init START')) unsettled.add(detached(process));
    if (line.includes('Init COMPLETE')) unsettled.delete(process);
  }

  function readWatchdog(text: string, rank: number, id?: JobErrorId): void {
    const [, enqueued, completed] = PROGRESS.exec(text) ?? [];
    if (!enqueued && id !== 'timeout') return;
    const waits = id === 'timeout' || enqueued !== completed;
    evidence.waiting.set(rank, evidence.waiting.get(rank) || waits);
    const [, group, place] = GROUP.exec(text) ?? [];
    if (!waits || !group || group === '0' || evidence.timedOut.size > MAX_KEPT) return;
    const members = evidence.timedOut.get(group) ?? new Map<number, number>();
    evidence.timedOut.set(detached(group), members.set(Number(place), rank));
  }

  /** Whether it is one of NCCL's, PyTorch's or a launcher's own. */
  function readOther(line: string, isWarning: boolean): boolean {
    let id = jobErrorIn(line);
    const isRaised = inTraceback.size > 0 && EXCEPTION.test(line);
    if (!id && !isWarning && !isRaised && !WORTH_READING.test(line)) return false;
    seen.job ||= JOB_SIGN.test(line);
    evidence.finished ||= FINISHED.test(line);
    const [, host, pid] = (isWarning && NCCL_PROCESS.exec(line)) || [];
    const process = host && `${host}:${pid}`;
    if (process && unsettled.size < MAX_KEPT) unsettled.add(detached(process));
    const label = RANK.exec(line);
    const rank = label ? Number(label[1]) : null;
    const text = label ? line.slice(label.index + label[0].length) : line;
    const [, pdshHost, pod] = HOST_LABEL.exec(line) ?? [];
    const labelled = pdshHost ?? pod;
    if (rank !== null && labelled && !evidence.places.has(rank))
      evidence.places.set(rank, { host: detached(labelled) });
    const [, key, value] = /(?:^|\s) (host|rank) {6}: ([\w.-]{1,100})/.exec(line) ?? [];
    if (key === 'host') summary = { host: detached(value) ?? null, rank: null };
    if (key === 'rank' && summary.host && /^\d{1,7}$/.test(value ?? '')) {
      summary.rank = Number(value);
      evidence.places.set(summary.rank, { host: summary.host });
    }

    if (text.includes(TRACEBACK)) {
      seen.traceback = true;
      inTraceback.add(rank);
    } else if (inTraceback.has(rank) && EXCEPTION.test(text)) {
      inTraceback.delete(rank);
      id ??= /NCCL|gloo/.test(text) ? 'library' : 'exception';
    }
    if (rank !== null) readWatchdog(text, rank, id);
    if (!id) return true;

    const srunHost = /srun: error: (?:Node failure on )?([\w.-]{1,100})(?:: tasks? |$)/.exec(text)?.[1];
    const place = text.includes('traceback : Signal') ? summary : { rank, host: host ?? srunHost ?? null };
    const peer = /peer ([\w.:-]{1,100})</.exec(text)?.[1];
    const first = `${id} ${place.rank ?? process ?? place.host} ${peer}`;
    if (firsts.has(first) || firsts.size > MAX_KEPT) return true;
    const port = /(?:NET\/IB ?: |hca |dev )([a-z]\w{1,30}_\d{1,3}(?::\d)?)\b/.exec(text)?.[1];
    const said = oneLine(text.replace(/^.*?(?:NCCL WARN |\.cpp:\d+\] )/, ''), 300);
    firsts.set(detached(first), detached({ id, ...place, process, peer, port, line: said }));
    return true;
  }

  return {
    seen,

    /** `level` is NCCL's, on its own lines. Returns whether the line was understood. */
    add(line: string, level: 'INFO' | 'WARN' | null): boolean {
      // NCCL logs at this level what it then retries or works round.
      if (level !== 'INFO') return readOther(line.slice(0, MAX_LINE_LENGTH), level === 'WARN');
      readInfo(line.slice(0, MAX_LINE_LENGTH));
      return true;
    },

    /** `isAllNccl` where the log holds no line but NCCL's. */
    end(isAllNccl: boolean): JobEvidence {
      for (const { ranks } of processes.values()) evidence.rankCount = Math.max(evidence.rankCount, ranks);
      const members = [...processes.values()].filter(({ ranks }) => ranks === evidence.rankCount);
      for (const { rank, host, gpu } of members) evidence.places.set(rank, { host, gpu });
      return {
        ...evidence,
        said: [...firsts.values()].map(({ process = '', ...said }) => {
          const own = processes.get(process);
          return { ...said, rank: said.rank ?? (own?.ranks === evidence.rankCount ? own.rank : null) };
        }),
        finished: evidence.finished || 2 * members.filter(({ closed }) => closed).length > members.length,
        isSnapshot: isAllNccl && unsettled.size === 0,
      };
    },
  };
}
