import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import type { JobLog } from '../../shared/facts/job-log.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { JobDiagnosis } from '../../shared/job-diagnosis.ts';
import { JOB_ERRORS, NEXT_TIME, quoteOf } from '../../shared/job-errors.ts';
import { shellQuoted } from '../../shared/text.ts';
import { Refusal } from '../refusal.ts';
import type { RunService } from '../runs/service.ts';
import { type AskContext, askNodes } from './ask.ts';
import { type Clue, cluesInJournal, cluesInLog, cluesInProcesses, rankSuspects, readRas, WEIGHTS } from './clues.ts';

const MAX_TIMELINE = 100;

export interface DiagnosisRequest {
  nodes: string[];
  job?: string;
  sinceMs: number;
  /** Without it the job may still be running, and the nodes are asked about it. */
  untilMs?: number;
  log?: JobLog;
  /** As the scheduler saw it. */
  ending?: 'finished' | 'died';
  failedNode?: string;
  retest?: boolean;
}

type Context = AskContext & { runs: Pick<RunService, 'start'> };
type Asked = Awaited<ReturnType<typeof askNodes>>;

const iso = (atMs: number) => new Date(atMs).toISOString();

/** Joins a job's own account with what the server knows of its nodes. It changes no status. */
export async function diagnose(request: DiagnosisRequest, context: Context): Promise<JobDiagnosis> {
  const { fleet, store, clock } = context;
  const { job, log, sinceMs, failedNode } = request;
  const { nodes, strangers } = nodesOf(request, context);
  const asked = await askNodes(nodes, job, request.untilMs === undefined, context);
  const untilMs = request.untilMs ?? clock.nowMs();
  fleet.journal.save();

  const ras = asked.reports.flatMap((report) => (report?.value ? readRas(report.value) : []));
  const clues = [
    ...(log ? cluesInLog(log) : []).map(asked.placed),
    ...asked.answers.flatMap(({ node, processes }) => cluesInProcesses(node, processes)),
    ...ras.flatMap(({ clues }) => clues).map(asked.placed),
    ...asked.answers.flatMap(({ node, gap }) => cluesOn(node, gap, { sinceMs, untilMs }, context)),
    ...(failedNode
      ? [nodeClue(failedNode, 'lost', WEIGHTS.cause, 'Slurm ended the job for the failure of this node')]
      : []),
  ];
  const outcome = outcomeOf(request, ras, clues);
  const isWell = outcome === 'finished' || outcome === 'running';
  const ranked = isWell ? [] : rankSuspects(clues, nodes.length + strangers.length, outcome !== 'unknown');

  const hostlist = compressHostlist([...nodes, ...strangers]);
  const accused = ranked.filter(({ suspect: { host, blame } }) => blame !== 'job' && host && fleet.has(host));
  // Asking twice about one job counts once.
  const occasion = job
    ? `job ${job} ${iso(sinceMs).slice(0, 10)}`
    : `${hostlist.slice(0, 200)} ${iso(untilMs).slice(0, 10)}`;
  for (const { suspect, weight } of accused)
    if (weight > WEIGHTS.hint) fleet.journal.note(suspect.host ?? '', 'suspected', suspect.why, untilMs, occasion);
  fleet.journal.save();
  const suspicions = groupBy(store.journal.suspicions(), ({ node }) => node);
  const suspects = ranked.map(({ suspect }) => ({
    ...suspect,
    ...(suspect.host && fleet.has(suspect.host) && { status: fleet.verdictOf(suspect.host).status }),
    timesSuspected: suspicions.get(suspect.host ?? '')?.length ?? 0,
  }));

  const tested = accused.flatMap(({ suspect }) => suspect.host ?? []);
  const retest = request.retest && tested.length > 0 ? startRetest(tested, nodes, context) : undefined;
  const found = { outcome, job, hostlist, suspects, retest };
  return {
    ...found,
    since: iso(sinceMs),
    until: iso(untilMs),
    timeline: timelineOf(clues),
    notes: [
      ...notesOn(request, asked, strangers),
      ...(request.retest && !retest ? ['No node is suspected, so none is retested.'] : []),
    ],
    next: nextStepFor(found, log),
    isOnNodes: asked.answers.some(({ processes }) => processes.length > 0),
  };
}

/** A log names hosts as they name themselves, perhaps with a domain. */
function nodesOf({ nodes: named, log }: DiagnosisRequest, { fleet }: Context) {
  const names = unique(
    named.map((name) => (fleet.has(name) || !fleet.has(name.replace(/\..*/, '')) ? name : name.replace(/\..*/, ''))),
  );
  const nodes = names.filter(fleet.has);
  if (nodes.length === 0 && !log)
    throw new Refusal(422, `no agent has joined as ${compressHostlist(names) || 'any of them'}`);
  return { nodes, strangers: names.filter((name) => !fleet.has(name)) };
}

const nodeClue = (host: string, kind: string, weight: number, why: string, atMs?: number): Clue => ({
  host,
  rank: null,
  why,
  weight,
  blame: 'node',
  kind,
  atMs,
});

function cluesOn(
  node: string,
  gap: Asked['answers'][number]['gap'],
  window: { sinceMs: number; untilMs: number },
  { fleet, store }: Context,
): Clue[] {
  const { status, reason, silent } = fleet.verdictOf(node);
  const entries = store.journal.between(node, window.sinceMs, window.untilMs);
  const changes = store.changes.between(node, iso(window.sinceMs), iso(window.untilMs)).flatMap((change) => {
    if (!('node' in change) || change.from === change.to) return [];
    const why = change.to === 'fail' ? `it failed: ${change.findings[0]?.message}` : `its status became ${change.to}`;
    return nodeClue(
      node,
      `became ${change.to}`,
      change.to === 'fail' ? WEIGHTS.cause : WEIGHTS.none,
      why,
      Date.parse(change.at),
    );
  });
  const isNews = changes.some(({ weight }) => weight === WEIGHTS.cause);
  return [
    ...cluesInJournal(entries, silent !== undefined),
    ...changes,
    ...(status === 'fail' && !isNews ? [nodeClue(node, 'failed', WEIGHTS.sign, `it stands failed: ${reason}`)] : []),
    ...(gap === 'timeout' ? [nodeClue(node, 'driver', WEIGHTS.sign, 'its nvidia-smi does not answer')] : []),
  ];
}

function outcomeOf(
  { log, ending }: DiagnosisRequest,
  ras: ReturnType<typeof readRas>[],
  clues: Clue[],
): JobDiagnosis['outcome'] {
  if (ras.some(({ outcome }) => outcome === 'hung')) return 'hung';
  // A batch script may end well after the job within it has not.
  if (log && log.outcome !== 'unknown') return log.outcome;
  if (ras.some(({ outcome }) => outcome === 'running')) return 'running';
  return ending ?? (clues.some(({ kind }) => kind === 'stopped') ? 'hung' : 'unknown');
}

/** With all of the job's other nodes that can take part, since some faults show only at its scale. */
function startRetest(tested: string[], nodes: string[], { fleet, runs }: Context) {
  const partners = nodes.filter((node) => {
    const { status, silent, maintenance, quarantine } = fleet.verdictOf(node);
    return !tested.includes(node) && status !== 'fail' && !silent && !maintenance && !quarantine;
  });
  return runs.start({ nodes: tested, partners, profile: null, plan: 'standard', retest: true });
}

/** What befell several nodes in one minute is one line. */
function timelineOf(clues: readonly Clue[]): JobDiagnosis['timeline'] {
  const dated = clues.flatMap(({ atMs, host, why }) => (atMs === undefined ? [] : { atMs, host: host ?? '', why }));
  return groupsOf(
    dated.sort((a, b) => a.atMs - b.atMs),
    ({ atMs, why }) => `${Math.floor(atMs / 60_000)} ${why}`,
  )
    .slice(-MAX_TIMELINE)
    .map((own) => ({
      at: iso(own[0].atMs),
      hostlist: compressHostlist(unique(own.map(({ host }) => host))),
      text: own[0].why,
    }));
}

function notesOn({ log }: DiagnosisRequest, { answers, reports }: Asked, strangers: string[]): string[] {
  const listOf = (wanted: string) => compressHostlist(answers.flatMap(({ node, gap }) => (gap === wanted ? node : [])));
  const [first] = log?.errors ?? [];
  const refusal = reports.find((report) => report?.error)?.error?.message ?? 'no answer';
  const isAnswered = reports.some((report) => report?.value);
  return [
    first && `The log: ${JOB_ERRORS[first.id].cause}. ${quoteOf('It', first)}`,
    strangers.length > 0 && `No agent has joined on ${compressHostlist(strangers)}, so nothing is known of them.`,
    listOf('silent') && `The agents of ${listOf('silent')} do not answer.`,
    listOf('old') && `The agents of ${listOf('old')} are too old to look at a running job.`,
    reports.length > 0 &&
      !isAnswered &&
      `NCCL's RAS did not answer (${refusal}). It needs NCCL 2.24 or later, and the host's network.`,
  ].flatMap((note) => note || []);
}

function nextStepFor(
  found: Pick<JobDiagnosis, 'outcome' | 'job' | 'hostlist' | 'suspects' | 'retest'>,
  log?: JobLog,
): string {
  const { outcome, hostlist, suspects, retest } = found;
  const [first] = suspects;
  const [error] = log?.errors ?? [];
  if (outcome === 'finished') return 'Nothing: the job ran to its end.';
  if (outcome === 'running') return 'Nothing: its collectives are moving.';
  if (retest) return `Run ${retest.id} retests ${retest.hostlist} with the job's other nodes, once they are free.`;
  if (error && JOB_ERRORS[error.id].origin === 'application' && first?.blame !== 'node')
    return `The error is the program's own, and says nothing of the nodes. ${JOB_ERRORS[error.id].remedy}`;
  if (first?.status === 'fail')
    return `Repair ${first.host} as \`gpugate status ${first.host}\` says, and then run \`gpugate repaired ${first.host}\`.`;
  if (first?.status)
    return `Keep jobs off it with \`gpugate quarantine ${first.host} --reason TEXT\`, and run this again with --retest.`;
  if (first?.host)
    return `No agent has joined as ${first.host}. If that is a container's name, name its node as the hostlist. Otherwise keep jobs off it, and run \`gpugate check\` on it.`;
  if (first) return `Find the node of rank ${first.rank}, and name it as the hostlist. ${NEXT_TIME}`;
  const test = hostlist ? `\`gpugate run ${shellQuoted(hostlist)}\` tests all of its nodes once they are free. ` : '';
  return `The evidence names no node. ${test}${NEXT_TIME}`;
}
