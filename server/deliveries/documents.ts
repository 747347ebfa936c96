import type { Clock } from '../../shared/clock.ts';
import { FORMAT_FILES, type ReportFormat } from '../../shared/reports.ts';
import type { Authority } from '../auth/authority.ts';
import type { Profile } from '../engine/model/profile.ts';
import { runsBehind } from '../engine/verdict/record.ts';
import type { ChangeLog } from '../fleet/changes.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import type { NodeView, ReportSubject } from '../report/build.ts';
import type { Job } from '../report/jobs.ts';
import { noSuchRun, sourcesOf } from '../report/load.ts';
import { fileStemOf } from '../report/renderers.ts';
import type { Reporter } from '../report/reporter.ts';
import { shortagesIn } from '../report/sections.ts';
import type { Store } from '../store/store.ts';
import type { Deliveries } from './service.ts';
import { joinedNamesOf } from './terms.ts';

export interface ReportRequest {
  format: ReportFormat;
  node?: string;
}

export type Documents = ReturnType<typeof createDocuments>;

/** The reports that the REST API and the dashboard both serve. */
export function createDocuments(
  {
    store,
    fleet,
    changes,
    authority,
    clock,
  }: { store: Store; fleet: Fleet; changes: ChangeLog; authority: Authority; clock: Clock },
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

  /** Of the deliveries that are not yet signed, and that list serials for any such node. */
  async function shortagesOf(isWanted: (node: string) => boolean = () => true) {
    const open = store.acceptance.deliveries.all().filter(({ signedAt, terms }) => {
      if (signedAt) return false;
      const names = joinedNamesOf(
        terms.nodes.map(({ name }) => name),
        fleet.names(),
      );
      return terms.nodes.some(({ serials }, at) => serials.length > 0 && isWanted(names[at] ?? ''));
    });
    const all = await Promise.all(open.map(({ name }) => deliveries.get(name)));
    return all.flatMap(shortagesIn).filter(({ node }) => node && fleet.has(node) && isWanted(node));
  }

  async function viewOf(name: string): Promise<NodeView> {
    fleet.assertKnown(name);
    const shortages = await shortagesOf((node) => node === name);
    const runs = runsBehind(fleet.recordOf(name));
    await reporter.digest(runs);
    const verdict = fleet.verdictOf(name);
    const fabric = verdict.accepted ? [] : changes.fabricFindings().filter(({ nodes }) => nodes?.includes(name));
    return { verdict, runs, fabric, shortages };
  }

  return {
    endedRun,
    viewOf,
    shortagesOf,

    ofNode: async (name: string, format: ReportFormat): Promise<Response> =>
      respond({ kind: 'node', view: await viewOf(name), assessedAt: now() }, name, { format, node: name }),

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
