import type { Child } from 'hono/jsx';
import { groupBy } from '../../../shared/collections.ts';
import { bySeverity } from '../../../shared/finding.ts';
import { headlineOf, markOn } from '../../../shared/node-notes.ts';
import type { Repair } from '../../../shared/operations.ts';
import { stageText } from '../../../shared/stages.ts';
import type { Status } from '../../../shared/verdict.ts';
import { railName } from '../../engine/model/part.ts';
import { attemptId, isProbe } from '../../engine/model/run.ts';
import { sinkingPartsOf, trendsIn } from '../../engine/verdict/trends.ts';
import type { Services } from '../../http/api.ts';
import { lastInventoryOf, latestFiguresOf } from '../../report/figures.ts';
import { findingsIn, notTestedIn, waiversIn } from '../../report/sections.ts';
import type { AttemptHead, RunSummary } from '../../store/run-index.ts';
import type { Store } from '../../store/store.ts';
import { TrendCharts } from '../charts/trends.tsx';
import { countText, timeText } from '../format.ts';
import { Badge, Banner, FactList, Section, Table } from '../parts/basics.tsx';
import { FigureTables } from '../parts/figures.tsx';
import { FindingCards, NotTestedTable, WaiverTable } from '../parts/findings.tsx';
import { Configuration, PartsTable } from '../parts/inventory.tsx';
import { NodeNotes, standingFactsOf } from '../parts/standing.tsx';
import { LINKS, Live, placeOfNode, ReportLinks, type View } from './layout.tsx';

const MAX_HISTORY = 50;
const MAX_ATTEMPTS = 200;

export async function nodeView(services: Services, name: string, actions: Child): Promise<View> {
  const { store, documents } = services;
  const { verdict: node, runs: behind, fabric, shortages } = await documents.viewOf(name);
  const inventory = lastInventoryOf(store, name, behind);
  const history = store.acceptance.runs.historyOf(name, MAX_HISTORY);
  const lastRun = history.find(({ status }) => status)?.run.id;
  const place = placeOfNode(services, name);
  const items = [...shortages, ...findingsIn({ nodes: [node], fabric, inventory })].sort(bySeverity);
  const gaps = notTestedIn([node], undefined);
  const { measures } = latestFiguresOf(store, name, behind);
  const waivers = waiversIn([node], () => true);
  const trends = trendsIn(store.trends.of(name)).filter(({ points }) => points.length > 1);
  const sinking = sinkingPartsOf(services.fleet.recordOf(name));

  const body = (
    <div>
      <Live id="standing">
        <div class="title">
          <h1>{name}</h1>
          <ReportLinks path={LINKS.node(name)} isOfNode />
        </div>
        <Banner
          state={(node.accepted && markOn(node, shortages.length > 0)) || node.status}
          title={`${headlineOf(node)}${shortages.length > 0 ? ", and its parts differ from the vendor's list" : ''}`}
          reasons={node.reason && node.status !== 'fail' && !node.changes ? [node.reason] : []}
        />
        <NodeNotes node={node} />
        <FactList
          items={[
            ...standingFactsOf(node),
            ['Rack', place.rack],
            ['Leaf', place.leaf],
            ['To retest', !node.accepted && <code>gpugate retest {name}</code>],
          ]}
        />
      </Live>
      <Live id="actions">{actions}</Live>
      <Live id="node">
        {items.length > 0 && (
          <Section id="findings" title="Findings">
            <FindingCards items={items} links={LINKS} allEvidence />
          </Section>
        )}
        {gaps.length > 0 && (
          <Section id="not-tested" title="Not tested">
            <NotTestedTable rows={gaps} />
          </Section>
        )}
        {waivers.length > 0 && (
          <Section id="waivers" title="Waivers">
            <WaiverTable waivers={waivers} />
          </Section>
        )}
        {measures.length > 0 && (
          <Section id="figures" title="Last measurements">
            <FigureTables measures={measures} />
          </Section>
        )}
        {trends.length > 0 && (
          <Section id="trends" title="Trends">
            <details open={sinking.length > 0}>
              <summary>Each part over its last runs</summary>
              <TrendCharts trends={trends} sinking={sinking} />
            </details>
          </Section>
        )}
        <NodeHistory history={history} repairs={store.operations.repairs().filter((repair) => repair.node === name)} />
        {lastRun && <RawOutput store={store} run={lastRun} node={name} />}
        {inventory.map((each) => (
          <Section id="inventory" title="Inventory">
            <Configuration inventory={[each]} />
            <PartsTable parts={each.parts} />
          </Section>
        ))}
      </Live>
    </div>
  );
  return { title: name, tab: 'Fleet', refreshMs: 10_000, body };
}

function NodeHistory({
  history,
  repairs,
}: {
  history: { run: RunSummary; status: Status | null; reason: string | null }[];
  repairs: Repair[];
}) {
  const events = [
    ...history.map(({ run, status, reason }) => ({
      at: run.startedAt,
      cells: [
        <a href={LINKS.run(run.id)}>Run {run.id}</a>,
        run.state !== 'done' ? <Badge state={run.state} /> : status ? <Badge state={status} /> : 'partner',
        reason,
      ],
    })),
    ...repairs.map(({ at, note, by }) => ({ at, cells: ['Repair', '', `${note} (${by})`] })),
  ].sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  return (
    <Section id="history" title="History" note={events.length === 0 && 'It has been in no run yet.'}>
      <Table
        head={['When|tight', 'What|tight', 'Status|tight', 'Why']}
        rows={events.map(({ at, cells }) => [timeText(at), ...cells])}
      />
    </Section>
  );
}

function RawOutput({ store, run, node }: { store: Store; run: string; node: string }) {
  const all = store.acceptance.runs.attemptsIn(run, { node });
  const heads = all.slice(0, MAX_ATTEMPTS).flatMap((place) => {
    const head = store.acceptance.runs.attemptHead(run, place.round, place.index);
    return head ? [{ id: attemptId(place), ...head }] : [];
  });
  const rows = [...groupBy(heads, activityOf)].map(([activity, own]) => [
    activity,
    <div class="readings">
      {own.map(({ id, task }) => (
        <a href={LINKS.attempt(run, id, node)}>
          {'rail' in task && task.rail !== undefined ? `${id} on ${railName(task.rail)}` : id}
        </a>
      ))}
    </div>,
  ]);
  const note =
    all.length === 0
      ? `Run ${run} holds no attempt of it.`
      : `What the tools printed in run ${run}${all.length > MAX_ATTEMPTS ? `: the first ${MAX_ATTEMPTS} of ${countText(all.length)} attempts` : ''}.`;
  return (
    <Section id="raw" title="Raw output" note={note}>
      <Table head={['Stage|tight', 'Attempts']} rows={rows} />
    </Section>
  );
}

function activityOf({ stage, task }: AttemptHead): string {
  const tool = !isProbe(task) && (task.test || task.kind);
  return `${stageText(stage)}${tool && tool !== stage ? `: ${tool}` : ''}`;
}
