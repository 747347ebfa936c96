import { raw } from 'hono/html';
import { pageOf } from '../../../shared/collections.ts';
import { roundTo } from '../../../shared/stats.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import type { Progress, Run } from '../../../shared/verdict.ts';
import type { Services } from '../../http/api.ts';
import { findingsIn } from '../../report/sections.ts';
import { countText, timeText, tookText } from '../format.ts';
import { Banner, FactList, Prose, runStateOf, Section } from '../parts/basics.tsx';
import { RunTable } from '../parts/delivery.tsx';
import { FindingCards, OtherFindings } from '../parts/findings.tsx';
import { Counts, Grid } from '../parts/grid.tsx';
import { GridHelp, LINKS, Live, placeOfNode, ReportLinks, type View } from './layout.tsx';

const RUNS_PER_PAGE = 50;
const MAX_CARDS = 100;

export function runsView({ store }: Services, after: string | undefined): View {
  const { items, next } = pageOf(
    store.acceptance.runs.list({ after, limit: RUNS_PER_PAGE + 1 }),
    RUNS_PER_PAGE,
    ({ id }) => id,
  );
  const body = (
    <Live id="runs">
      <h1>Runs</h1>
      {items.length === 0 && (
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

function ProgressBar({ progress }: { progress: Progress | undefined }) {
  const text =
    progress &&
    `Round ${progress.round + 1}, ${progress.stage}: ${countText(progress.tasksDone)} of ${plural(progress.tasksTotal, 'task')} done`;
  return (
    <div class="banner stale">
      <p class="headline">Running</p>
      <p>{text ?? 'Starting'}</p>
      <progress value={progress && String(roundTo(progress.shareDone, 2))} aria-label="This round" />
    </div>
  );
}

export function runView(services: Services, run: Run, charts: string): View {
  const { id, state, nodes, fabric } = run;
  const isRunning = state === 'running';
  const tiles = nodes.map(({ name, status, reason }) => ({
    name,
    state: status,
    reason,
    group: placeOfNode(services, name).leaf,
  }));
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
          <ProgressBar progress={run.progress} />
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
        {tiles.length > 0 && (
          <div>
            <Counts tiles={tiles} />
            <Grid tiles={tiles} links={LINKS} />
            <GridHelp />
          </div>
        )}
        {faults.length > 0 && (
          <Section
            id="repair"
            title="Parts to repair"
            note={
              faults.length > MAX_CARDS &&
              `The first ${MAX_CARDS} of ${countText(faults.length)}; the report has them all.`
            }
          >
            <FindingCards items={faults.slice(0, MAX_CARDS)} links={LINKS} />
          </Section>
        )}
        {others.length > 0 && (
          <Section id="other" title="Other findings">
            <OtherFindings items={others} />
          </Section>
        )}
      </Live>
      <Live id="charts">{charts ? raw(charts) : <p class="note">The charts appear as results come in.</p>}</Live>
    </div>
  );
  return {
    title: `Run ${id}: ${isRunning ? 'running' : verdict.toLowerCase()}`,
    tab: 'Runs',
    refreshMs: isRunning ? 1000 : undefined,
    body,
  };
}
