import { existsSync, statSync } from 'node:fs';
import { unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import { concludeJob, joinEvidence } from '../../shared/formats/job-suspects.ts';
import { expandHostlist, NODE_NAME } from '../../shared/hostlist.ts';
import { type JobDiagnosis, jobDiagnosisSchema } from '../../shared/job-diagnosis.ts';
import { JOB_ERRORS } from '../../shared/job-errors.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { HOUR_MS } from '../../shared/units.ts';
import { parseMoment } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode, stopSignal } from '../exit.ts';
import { awaitRun, followRun } from '../follow-run.ts';
import { readKubernetesJob } from '../kubernetes-job.ts';
import { printJson, printLines, table } from '../output/text.ts';
import { readSavedFiles } from '../read-saved.ts';
import { readSlurmJob } from '../slurm-job.ts';

/** The server hears of a dropped link, or a silence, this long after a job may have died of it. */
const AFTERMATH_MS = 120_000;

interface Flags {
  job?: string;
  pods?: string;
  namespace?: string;
  log?: string;
  since?: string;
  retest?: boolean;
  detach?: boolean;
  json?: boolean;
}

export async function diagnose(hostlist: string | undefined, flags: Flags): Promise<ExitCode> {
  if (!hostlist && !flags.job && !flags.pods && !flags.log)
    throw new InputError("give the job's nodes, its --job id, its --pods or its --log");
  if (flags.job && flags.pods) throw new InputError('--job is for Slurm, and --pods for Kubernetes: give one');
  const named = hostlist === undefined ? null : expandHostlist(hostlist);
  const since = flags.since === undefined ? null : parseMoment('--since', flags.since, Date.now(), 'start');
  const client = clientFromEnvironment();
  const inPods = flags.pods === undefined ? null : await readKubernetesJob(flags.pods, flags.namespace);
  const job = flags.job === undefined ? inPods : await readSlurmJob(flags.job);
  const evidence = await (flags.log === undefined
    ? job && readLogs(job.logs.filter(existsSync), false)
    : readLogs([flags.log], true));
  const log = evidence ? concludeJob(evidence) : undefined;
  const hosts = [...(evidence?.places.values() ?? []), ...(log?.suspects ?? [])].flatMap(({ host }) =>
    host && NODE_NAME.test(host) && !/^[\d.]+$/.test(host) ? host : [],
  );
  const nodes = named ?? job?.nodes ?? unique(hosts);
  const startedAtMs = job?.startedAtMs ?? (flags.log && statSync(flags.log).mtimeMs - HOUR_MS);

  const found = await client.call.slowly('POST', '/v1/diagnoses', jobDiagnosisSchema, {
    ...(nodes.length > 0 && { nodes }),
    since: since ?? (startedAtMs ? new Date(startedAtMs).toISOString() : undefined),
    until: job?.endedAtMs && new Date(job.endedAtMs + AFTERMATH_MS).toISOString(),
    job: flags.job,
    ending: job?.ending,
    failedNode: job?.failedNode,
    log,
    retest: flags.retest,
  });
  if (!flags.json) printLines(diagnosisLines(found));
  const isOver = job ? job.ending !== undefined : !found.isOnNodes;
  if (found.retest && isOver && !flags.detach) {
    if (!flags.json)
      return (await awaitRun(client, found.retest, stopSignal(), {})) === EXIT.failed ? EXIT.failed : EXIT.noVerdict;
    found.retest = await followRun(client, found.retest, stopSignal());
  }
  if (flags.json) printJson(found);

  const isMachines = log?.errors.some(({ id }) => ['node', 'path'].includes(JOB_ERRORS[id].origin));
  if (isMachines || [...found.suspects, ...(found.retest?.nodes ?? [])].some(({ status }) => status === 'fail'))
    return EXIT.failed;
  return found.outcome === 'finished' || found.outcome === 'running' ? EXIT.ok : EXIT.noVerdict;
}

/** All of them are taken for one job's. Slurm's own may be of any kind, and then only tells nothing. */
async function readLogs(paths: string[], isNamed: boolean) {
  const files = await readSavedFiles(paths);
  const jobs = unique(files.flatMap(({ saved }) => saved?.job ?? []));
  if (jobs.length > 0) return { ...joinEvidence(jobs), finished: jobs.some(({ finished }) => finished) };
  const error =
    files.find((file) => file.error)?.error ?? `${paths.join(' and ')} holds nothing of NCCL, PyTorch or Slurm`;
  if (isNamed) throw new InputError(error);
  console.error(
    `gpugate: ${paths.length > 0 ? oneLine(error, 200) : "the job's output was not found"}. Name it with --log`,
  );
  return null;
}

const OUTCOMES: Record<JobDiagnosis['outcome'], string> = {
  finished: 'ran to its end',
  running: 'is running',
  hung: 'hung',
  died: 'died',
  unknown: 'shows neither progress nor an end',
};

function diagnosisLines({
  outcome,
  job,
  hostlist,
  since,
  until,
  suspects,
  timeline,
  notes,
  next,
}: JobDiagnosis): string[] {
  const suspectLines = suspects.flatMap(({ host, rank, gpu, port, evidence, status, timesSuspected }, index) => {
    const place = [host ?? 'an unknown node', rank !== null && `rank ${rank}`, gpu && `GPU ${gpu}`, port].filter(
      Boolean,
    );
    const record = status ? ` (status ${status}, suspected ${plural(timesSuspected, 'time')})` : '';
    return [`${index + 1}. ${oneLine(place.join(', '))}${record}`, ...evidence.map((line) => `   ${oneLine(line)}`)];
  });
  const events = table(timeline.map(({ at, hostlist, text }) => [at.replace(/\.\d+/, ''), hostlist, text]));
  return [
    `${job ? `Job ${job}` : 'The job'}${hostlist && ` on ${oneLine(hostlist)}`} ${OUTCOMES[outcome]}.`,
    '',
    ...(suspects.length > 0 ? suspectLines : ['No node is suspected.']),
    '',
    `From ${since} to ${until}, the server saw${events.length > 0 ? ':' : ' nothing happen to its nodes.'}`,
    ...events.map((line) => `  ${line}`),
    ...(notes.length > 0 ? ['', ...notes.map((note) => oneLine(note))] : []),
    '',
    `Next: ${oneLine(next, 600)}`,
  ];
}
