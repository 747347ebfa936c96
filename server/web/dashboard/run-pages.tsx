import { raw } from 'hono/html';
import { pageOf, unique } from '../../../shared/collections.ts';
import { expandHostlist } from '../../../shared/hostlist.ts';
import { markOn } from '../../../shared/node-notes.ts';
import { stageText } from '../../../shared/stages.ts';
import { roundTo } from '../../../shared/stats.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import { durationText } from '../../../shared/units.ts';
import type { Run } from '../../../shared/verdict.ts';
import type { Services } from '../../http/api.ts';
import { Refusal } from '../../refusal.ts';
import { findingsIn } from '../../report/sections.ts';
import { countText, timeText, tookText } from '../format.ts';
import { Banner, FactList, Prose, runStateOf, Section } from '../parts/basics.tsx';
import { RunTable } from '../parts/delivery.tsx';
import { FaultTable, OtherFindings } from '../parts/findings.tsx';
import { LINKS, Live, NodesSection, placeOfNode, ReportLinks, type View } from './layout.tsx';

const RUNS_PER_PAGE = 50;
const MAX_FAULTS = 100;

export function runsView({ store }: Services, after: string | undefined): View {
  if (after !== undefined && !store.acceptance.runs.get(after))
    throw new Refusal(404, `there is no run ${oneLine(after, 80)} to list older ones from`);
  const { items, next } = pageOf(
    store.acceptance.runs.list({ after, limit: RUNS_PER_PAGE + 1 }),
    RUNS_PER_PAGE,
    ({ id }) => id,
  );
  const body = (
    <Live id="runs">
      <h1>Runs</h1>
      {items.length === 0 && !after && (
        <p class="banner none">
          <Prose text="There has been no run yet. Start one with `gpugate run --all`." />
        </p>
      )}
      <RunTable runs={items} links={LINKS} />
      {next && (
        <a class="button" href={`/ui/runs?after=${encodeURIComponent(next)}`}>
          Older runs
        </a>
      )}
    </Live>
  );
  return { title: 'Runs', tab: 'Runs', refreshMs: 5000, body };
}

function ProgressBar({
  services: { store, clock },
  run,
  seconds,
}: {
  services: Services;
  run: Run;
  seconds?: number | null;
}) {
  const { progress } = run;
  const text =
    progress &&
    `Round ${progress.round}, ${stageText(progress.stage)}: ${countText(progress.tasksDone)} of ${plural(progress.tasksTotal, 'task')} done`;
  const leftMinutes = seconds ? Math.ceil((seconds - (clock.nowMs() - Date.parse(run.startedAt)) / 1000) / 60) : null;
  // The counters are read between every two stages.
  const stages = unique(store.acceptance.runs.stagesOf(run.id)).filter((stage) => stage !== 'closing');
  return (
    <div class="banner stale">
      <p class="headline">Running</p>
      <p>{text ?? 'Starting'}</p>
      <progress value={progress && String(roundTo(progress.shareDone, 2))} aria-label="This round" />
      {leftMinutes !== null && (
        <p>
          {leftMinutes > 0
            ? `About ${durationText(leftMinutes * 60)} left, if no node needs a retest.`
            : 'It is taking longer than healthy nodes do.'}
        </p>
      )}
      <ol class="stages" aria-label="Stages so far">
        {stages.map((stage) => (
          <li aria-current={stage === progress?.stage ? 'step' : undefined}>{stageText(stage)}</li>
        ))}
      </ol>
    </div>
  );
}

export function runView(
  services: Services,
  run: Run,
  { html: charts, seconds }: { html: string; seconds?: number | null },
): View {
  const { id, state, nodes, fabric } = run;
  const isRunning = state === 'running';
  const tiles = (
    isRunning
      ? expandHostlist(run.hostlist).map((name) => ({ name, state: 'running' as const }))
      : nodes.map((node) => ({ name: node.name, state: node.status, mark: markOn(node), reason: node.reason }))
  ).map((tile) => ({ ...tile, group: placeOfNode(services, tile.name).leaf }));
  const inventory = nodes.flatMap(
    ({ name, status }) => (status === 'fail' && services.store.acceptance.digests.inventoryOf(id, name)) || [],
  );
  const findings = findingsIn({ nodes, fabric, inventory });
  const faults = findings.filter(({ severity }) => severity === 'fail');
  const others = findings.filter(({ severity }) => severity !== 'fail');
  const verdict = state === 'cancelled' ? 'Cancelled' : run.accepted ? 'Accepted' : 'Not accepted';

  const body = (
    <div>
      <Live id="head">
        <div class="title">
          <h1>Run {id}</h1>
          {!isRunning && <ReportLinks path={LINKS.run(id)} />}
        </div>
        {isRunning ? (
          <ProgressBar services={services} run={run} seconds={seconds} />
        ) : (
          <div role="status">
            <Banner state={runStateOf(run)} title={verdict} reasons={run.reasons} />
          </div>
        )}
        <FactList
          items={[
            ['Nodes', oneLine(run.hostlist, 120)],
            ['Plan', run.plan],
            ['Started', timeText(run.startedAt)],
            ['Took', tookText(run)],
            ['Pair rounds', String(run.pairRounds)],
          ]}
        />
      </Live>
      <Live id="verdicts">
        {faults.length > 0 && (
          <Section
            id="repair"
            title="Parts to repair"
            note={
              faults.length > MAX_FAULTS &&
              `The first ${MAX_FAULTS} of ${countText(faults.length)}; the report has them all.`
            }
          >
            <FaultTable items={faults.slice(0, MAX_FAULTS)} links={LINKS} />
          </Section>
        )}
        {others.length > 0 && (
          <Section id="other" title="Other findings">
            <OtherFindings items={others} />
          </Section>
        )}
        <NodesSection tiles={tiles} />
      </Live>
      <Live id="charts">{charts ? raw(charts) : <p class="note">The charts appear as results come in.</p>}</Live>
    </div>
  );
  return {
    title: `Run ${id}: ${isRunning ? 'running' : verdict.toLowerCase()}`,
    tab: 'Runs',
    refreshMs: isRunning ? 1000 : 30_000,
    body,
  };
}
