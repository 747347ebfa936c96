import type { Clock } from '../../shared/clock.ts';
import { groupBy } from '../../shared/collections.ts';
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
import type { RepairItem } from '../report/model.ts';
import { fileStemOf } from '../report/renderers.ts';
import type { Reporter } from '../report/reporter.ts';
import { shortagesIn } from '../report/sections.ts';
import type { Store } from '../store/store.ts';
import type { Deliveries } from './service.ts';

export type ShortagesByNode = ReadonlyMap<string | null, RepairItem[]>;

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

  let assessed: { key: string; byNode: ShortagesByNode } | undefined;

  /** The wrong serials in deliveries that are not yet signed. Open pages ask often, so the answer is kept until it can differ. */
  async function shortagesByNode(): Promise<ShortagesByNode> {
    const open = store.acceptance.deliveries
      .all()
      .filter(({ signedAt, terms }) => !signedAt && terms.nodes.some(({ serials }) => serials.length > 0));
    if (open.length === 0) return new Map();
    const key = JSON.stringify([
      open.map(({ name, createdAt, terms }) => [name, createdAt, terms.amendments.length]),
      index.tally(),
      store.operations.repairs().length,
      fleet.names(),
    ]);
    if (assessed?.key === key) return assessed.byNode;
    const all = await Promise.all(open.map(({ name }) => deliveries.get(name)));
    const ofJoined = all.flatMap(shortagesIn).filter(({ node }) => node && fleet.has(node));
    assessed = { key, byNode: groupBy(ofJoined, ({ node }) => node) };
    return assessed.byNode;
  }

  async function viewOf(name: string): Promise<NodeView> {
    fleet.assertKnown(name);
    const shortages = (await shortagesByNode()).get(name) ?? [];
    const runs = runsBehind(fleet.recordOf(name));
    await reporter.digest(runs);
    const verdict = fleet.verdictOf(name);
    const fabric = verdict.accepted ? [] : changes.fabricFindings().filter(({ nodes }) => nodes?.includes(name));
    return { verdict, runs, fabric, shortages };
  }

  return {
    endedRun,
    viewOf,
    shortagesByNode,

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
