import type { Clock } from '../../shared/clock.ts';
import { FORMAT_FILES, type ReportFormat } from '../../shared/reports.ts';
import type { Authority } from '../auth/authority.ts';
import type { Profile } from '../engine/model/profile.ts';
import { Refusal } from '../refusal.ts';
import type { ReportSubject } from '../report/build.ts';
import type { Job } from '../report/jobs.ts';
import { noSuchRun, sourcesOf } from '../report/load.ts';
import { fileStemOf } from '../report/renderers.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Store } from '../store/store.ts';
import type { Deliveries } from './service.ts';

export interface ReportRequest {
  format: ReportFormat;
  node?: string;
}

export type Documents = ReturnType<typeof createDocuments>;

/** The reports that the REST API and the dashboard both serve. */
export function createDocuments(
  { store, authority, clock }: { store: Store; authority: Authority; clock: Clock },
  reporter: Reporter,
  deliveries: Deliveries,
) {
  const index = store.acceptance.runs;
  const now = () => new Date(clock.nowMs()).toISOString();

  async function runIdOf(name: string): Promise<string> {
    const isLatest = name === 'latest';
    if (!isLatest && (index.get(name) || !store.acceptance.deliveries.get(name))) return name;
    const id = isLatest ? index.latest()?.id : (await deliveries.get(name)).allNodes?.run;
    if (id) return id;
    throw new Refusal(409, isLatest ? 'no run has finished yet' : `the delivery ${name} has no all-node run yet`);
  }

  /** A run's id; `latest`; or a delivery's name, which stands for its all-node run. It must have ended. */
  async function endedRun(name: string): Promise<string> {
    const id = await runIdOf(name);
    const run = index.get(id);
    if (!run) throw noSuchRun(id);
    if (run.state === 'running') throw new Refusal(409, `run ${id} has not ended`);
    await reporter.digest(sourcesOf(run));
    return id;
  }

  async function respond(subject: ReportSubject, id: string, { format, node }: ReportRequest): Promise<Response> {
    const { extension, type } = FORMAT_FILES[format];
    const job: Job =
      format === 'bundle'
        ? { kind: 'bundle', subject, node, signer: await authority.issueSigner(), signedAt: now() }
        : { kind: 'report', subject, node, format };
    return reporter.responseOf(job, {
      'content-type': type,
      'content-disposition': `${format === 'html' ? 'inline' : 'attachment'}; filename="${fileStemOf({ id, node })}${extension}"`,
      'x-content-type-options': 'nosniff',
    });
  }

  return {
    endedRun,

    async ofRun(name: string, request: ReportRequest, profile?: Profile): Promise<Response> {
      if (profile && request.format === 'bundle')
        throw new Refusal(422, "the server signs only a run's own verdicts, so a bundle takes no other profile");
      const id = await endedRun(name);
      return respond({ kind: 'run', id, profile }, id, request);
    },

    ofDelivery: async (name: string, request: ReportRequest): Promise<Response> =>
      respond({ kind: 'delivery', evidence: await deliveries.evidenceOf(name), assessedAt: now() }, name, request),
  };
}
