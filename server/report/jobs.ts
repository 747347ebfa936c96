import { createWriteStream, writeFileSync } from 'node:fs';
import { expandHostlist } from '../../shared/hostlist.ts';
import type { ReportFormat } from '../../shared/reports.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';
import type { Profile } from '../engine/model/profile.ts';
import { forecastOf } from '../runs/preview.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import { type AttemptsQuery, answerOn } from './attempts.ts';
import { buildReport, type ReportSubject } from './build.ts';
import { writeBundle } from './bundle.ts';
import { bundleFilesOf } from './bundle-files.ts';
import { diffOf } from './diff.ts';
import { judgeAgain, judgeAsAgreed } from './judge-again.ts';
import { digestIn, runIn, specIn } from './load.ts';
import { titleOf } from './model.ts';
import { pairsSoFar } from './pairs-so-far.ts';
import { fileStemOf, type Pages, render } from './renderers.ts';

const MAX_LIVE_JUDGED_NODES = 64;

/** Work that would hold up live health and REST if the main thread did it. Each writes one file. */
export type Job =
  | { kind: 'report'; subject: ReportSubject; node?: string; format: Exclude<ReportFormat, 'bundle'> }
  | { kind: 'bundle'; subject: ReportSubject; node?: string; signer: KeyAndCertificate; signedAt: string }
  | { kind: 'judge'; id: string; profile: Profile }
  | { kind: 'diff'; before: string; after: string; thresholdPercent: number }
  | { kind: 'digest'; id: string }
  | { kind: 'as-agreed'; id: string }
  | { kind: 'seconds'; id: string }
  | { kind: 'charts'; id: string }
  | AttemptsQuery;

export async function runJob(store: ReadOnlyStore, pages: Pages, job: Job, file: string): Promise<void> {
  if (job.kind !== 'bundle') return writeFileSync(file, textOf(store, pages, job));
  const report = buildReport(store, job.subject, job.node);
  const { accepted, simulated } = report;
  const title = titleOf(report);
  const options = {
    folder: fileStemOf(report),
    head: { title, accepted, simulated, signedAt: job.signedAt },
    signer: job.signer,
  };
  await writeBundle(bundleFilesOf(store, report, pages), options, createWriteStream(file));
}

function textOf(store: ReadOnlyStore, pages: Pages, job: Exclude<Job, { kind: 'bundle' }>): string {
  const reportOf = (id: string) => buildReport(store, { kind: 'run', id });
  switch (job.kind) {
    case 'report':
      return render(buildReport(store, job.subject, job.node), job.format, pages);
    case 'judge':
      return JSON.stringify(judgeAgain(store, runIn(store, job.id), job.profile).run);
    case 'diff':
      return JSON.stringify(diffOf(reportOf(job.before), reportOf(job.after), job.thresholdPercent));
    case 'digest':
      return JSON.stringify(digestIn(store, job.id));
    case 'as-agreed':
      return JSON.stringify(judgeAsAgreed(store, job.id));
    case 'seconds': {
      const probes = store.evidence.attemptsOf(job.id).filter(({ round }) => round === 0);
      return String(forecastOf(specIn(store, job.id), probes).estimateSeconds);
    }
    case 'charts':
      return isLargeAndRunning(store, job.id)
        ? pages.heatmapsOf(pairsSoFar(store, job.id))
        : pages.chartsOf(reportOf(job.id));
    default:
      return JSON.stringify(answerOn(store, job));
  }
}

function isLargeAndRunning(store: ReadOnlyStore, id: string): boolean {
  const run = store.acceptance.runs.get(id);
  return run?.state === 'running' && !run.rolling && expandHostlist(run.hostlist).length > MAX_LIVE_JUDGED_NODES;
}
