import { groupBy } from '../../../shared/collections.ts';
import type { Repair } from '../../../shared/operations.ts';
import type { Status } from '../../../shared/verdict.ts';
import { railName } from '../../engine/model/part.ts';
import { attemptId, isProbe } from '../../engine/model/run.ts';
import { runsBehind } from '../../engine/verdict/record.ts';
import type { Services } from '../../http/api.ts';
import { latestFiguresOf } from '../../report/figures.ts';
import { findingsIn, notTestedIn, waiversIn } from '../../report/sections.ts';
import type { AttemptHead, RunSummary } from '../../store/run-index.ts';
import type { Store } from '../../store/store.ts';
import { countText, timeText } from '../format.ts';
import { Badge, Banner, FactList, Section, Table } from '../parts/basics.tsx';
import { FigureTables } from '../parts/figures.tsx';
import { FindingCards, NotTestedTable, WaiverTable } from '../parts/findings.tsx';
import { Configuration, PartsTable } from '../parts/inventory.tsx';
import { LINKS, Live, placeOfNode, ReportLinks, type View } from './layout.tsx';

const MAX_HISTORY = 50;
const MAX_ATTEMPTS = 200;

export async function nodeView(services: Services, name: string): Promise<View> {
  const { fleet, store, reporter } = services;
  fleet.assertKnown(name);
  const behind = runsBehind(fleet.recordOf(name));
  await reporter.digest(behind);
  const node = fleet.verdictOf(name);
  const inventory = behind
    .toReversed()
    .flatMap((id) => store.acceptance.digests.inventoryOf(id, name) ?? [])
    .slice(0, 1);
  const history = store.acceptance.runs.historyOf(name, MAX_HISTORY);
  const lastRun = history.find(({ status }) => status)?.run.id;
  const place = placeOfNode(services, name);
  const items = findingsIn({ nodes: [node], fabric: [], inventory });
  const gaps = notTestedIn([node], undefined);
  const { measures } = latestFiguresOf(store, name, behind);
  const waivers = waiversIn([node]);

  const body = (
    <Live id="node">
      <div class="title">
        <h1>{name}</h1>
        {lastRun && <ReportLinks path={LINKS.run(lastRun)} node={name} />}
      </div>
      <Banner
        state={node.status}
        title={
          { pass: 'Passed', fail: 'Failed', inconclusive: 'Inconclusive', untested: 'Untested', expired: 'Expired' }[
            node.status
          ]
        }
        reasons={node.changes ?? (node.reason && node.status !== 'fail' ? [node.reason] : [])}
      />
      <FactList
        items={[
          [
            'Gate',
            node.allowedBy
              ? `allow, only because of ${node.allowedBy === 'cap' ? 'the cap on denials' : 'observe mode'}`
              : node.gate,
          ],
          ['Profile', node.profile],
          ['Last tested', node.testedAt && timeText(node.testedAt)],
          ['Rack', place.rack],
          ['Leaf', place.leaf],
          ['Agent', node.silent && <strong class="bad-text">silent since {timeText(node.silent.since)}</strong>],
          [
            'Maintenance',
            node.maintenance && `until ${timeText(node.maintenance.until)} ${node.maintenance.note ?? ''}`,
          ],
          ['Quarantine', node.quarantine && `since ${timeText(node.quarantine.at)}: ${node.quarantine.reason}`],
          ['To retest', !node.accepted && <code>gpugate retest {name}</code>],
        ]}
      />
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
      <NodeHistory history={history} repairs={store.operations.repairs().filter((repair) => repair.node === name)} />
      {lastRun && <RawOutput store={store} run={lastRun} node={name} />}
      {inventory.map((each) => (
        <Section id="inventory" title="Inventory">
          <Configuration inventory={[each]} />
          <PartsTable parts={each.parts} />
        </Section>
      ))}
    </Live>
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
  if (stage === 'closing') return 'counters';
  const tool = (!isProbe(task) && task.test) || task.kind;
  return tool === stage ? stage : `${stage}: ${tool}`;
}
