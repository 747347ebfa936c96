import type { Child } from 'hono/jsx';
import { groupBy, groupsOf, naturalOrder, unique } from '../../../shared/collections.ts';
import { plural } from '../../../shared/text.ts';
import type { PairMap } from '../../engine/model/digest.ts';
import { railName } from '../../engine/model/part.ts';
import { isPastFirmLimit } from '../../report/figures.ts';
import { type PairsOf, type Report, type ReportMeasure, samplesOf } from '../../report/model.ts';
import { findingsIn } from '../../report/sections.ts';
import { figureText, limitText, sentence, unitText } from '../format.ts';
import { Section, Table } from '../parts/basics.tsx';
import { FigureTables } from '../parts/figures.tsx';
import { Distribution } from './distribution.tsx';
import { Heatmap, HeatmapLegend, heatmapGroupsOf } from './heatmap.tsx';
import { Overview } from './overview.tsx';
import { ScaleChart } from './scale.tsx';
import { SweepChart } from './sweep.tsx';

/** `isBrief` is for the dashboard, where detail waits until it is asked for. */
const OnDemand = ({ title, isBrief, children }: { title: string; isBrief?: boolean; children: Child }) =>
  isBrief ? (
    <details>
      <summary>{title}</summary>
      {children}
    </details>
  ) : (
    <div>{children}</div>
  );

export function Distributions({ report, isBrief }: { report: Report; isBrief?: boolean }) {
  const hasSeveral = unique(report.measures.map(({ profile }) => profile)).length > 1;
  const { node } = report;
  const measures = report.measures.map((each) =>
    hasSeveral ? { ...each, title: `${each.title} (${each.profile})` } : each,
  );
  const hasFault = (measure: ReportMeasure) =>
    samplesOf(measure).some((sample) => (!node || sample.node === node) && isPastFirmLimit(measure, sample.value));
  const varies = (measure: ReportMeasure) => new Set(samplesOf(measure).map(({ value }) => value)).size > 1;
  // What misses a limit comes first. A report draws nothing else.
  const faulty = measures.filter(hasFault);
  const ordered = unique([...faulty, ...measures]);
  const drawn = (isBrief ? ordered : faulty).filter(varies);
  const note = `One figure for each node, port or GPU. A port's is the median of its pairs, leaving out those that a partner or the fabric spoilt.${node && drawn.length > 0 ? ' Triangles mark this node among the others.' : ''}`;
  return (
    <Section id="measures" title="Measurements" note={measures.length > 0 ? note : 'No benchmark has given a figure.'}>
      {!node && <Overview measures={ordered} />}
      {drawn.length > 0 && (
        <OnDemand title="Histograms" isBrief={isBrief}>
          <div class="charts">
            {drawn.map((measure) => (
              <Distribution measure={measure} node={node} />
            ))}
          </div>
        </OnDemand>
      )}
      {node && <FigureTables measures={measures.map((info) => ({ info, values: info.values[node] ?? {} }))} />}
    </Section>
  );
}

export function Pairs({ report, isBrief }: { report: PairsOf; isBrief?: boolean }) {
  const benchmarks = groupsOf(report.pairMaps, ({ profile, measure }) => `${profile} ${measure}`).flatMap((maps) => {
    const measure = report.measures.find(({ id, profile }) => id === maps[0].measure && profile === maps[0].profile);
    return measure ? [{ measure, maps: maps.toSorted((a, b) => naturalOrder(a.lane, b.lane)) }] : [];
  });
  const troubles = ({ maps }: (typeof benchmarks)[number]) =>
    maps.flatMap(({ pairs }) => pairs).filter(({ symptom }) => symptom).length;
  // The one that is open shows the most.
  if (isBrief) benchmarks.sort((a, b) => troubles(b) - troubles(a) || b.maps.length - a.maps.length);
  const faults = findingsIn(report).filter(({ severity }) => severity === 'fail');
  const faultsOn = ({ lane }: PairMap) => faults.filter(({ rail }) => rail === undefined || railName(rail) === lane);
  const source = report.kind !== 'run' && report.pairsRun ? `From run ${report.pairsRun}.` : '';

  return (
    <Section id="pairs" title="Pairs" note={benchmarks.length > 0 ? source : 'No pair has given a figure.'}>
      {benchmarks.map(({ measure, maps }, at) => {
        const heading = (
          <h3>
            {measure.title} <span class="note">{unitText(measure.unit)}</span>
          </h3>
        );
        if (report.node)
          return (
            <div>
              {heading}
              <PairTable maps={maps} node={report.node} />
            </div>
          );
        const groups = heatmapGroupsOf(maps, report.inventory);
        const size = groups[0]?.length ?? 1;
        return (
          <OnDemand title={measure.title} isBrief={isBrief && at > 0}>
            <div class="together">
              {heading}
              <p class="note">
                Rows and columns are {size > 1 ? `groups of ${size} nodes` : 'nodes'}, in the order of their leaves. A
                cell shows the worst pair between them; an empty one was not measured.
              </p>
              <HeatmapLegend />
              <div class="heatmaps">
                {maps.map((map) => (
                  <Heatmap map={map} measure={measure} groups={groups} faults={faultsOn(map)} />
                ))}
              </div>
            </div>
          </OnDemand>
        );
      })}
    </Section>
  );
}

/** One node's pairs, which show that the fault follows it from partner to partner. */
function PairTable({ maps, node }: { maps: readonly PairMap[]; node: string }) {
  const rows = maps.map(({ lane, pairs }) => [
    sentence(lane || 'the network'),
    <div class="readings">
      {pairs.map(({ nodes, value, symptom, attempt }) => {
        const result = value === null ? symptom : figureText(value);
        return (
          <span>
            {symptom ? <strong class="bad-text">✕ {result}</strong> : result}{' '}
            <span class="note">
              {nodes.find((other) => other !== node)} ({attempt})
            </span>
          </span>
        );
      })}
    </div>,
  ]);
  return <Table head={['Network|tight', 'Figure, partner (attempt)']} rows={rows} />;
}

export function Sweeps({ report }: { report: Report }) {
  const rows = report.allNodes.map(({ attempt, nodeCount, group, label, busbwGBps, limits, symptom }) => [
    attempt,
    `${plural(nodeCount, 'node')} together${group ? `, as group ${group.number} of ${group.count}` : ''}${label ? `: ${label}` : ''}`,
    <strong class={symptom ? 'bad-text' : undefined}>
      {[busbwGBps !== null && `${figureText(busbwGBps)} GB/s`, symptom].filter(Boolean).join(', ')}
    </strong>,
    limits.map((limit) => limitText({ lowerIsBetter: false }, limit)).join(', ') || 'none',
  ]);
  const note = 'Each line is the median over the nodes, and its band runs from the slowest to the fastest.';
  return (
    <Section
      id="sizes"
      title="Bandwidth against message size"
      note={report.sweeps.length > 0 ? note : 'No sweep of sizes has been run.'}
    >
      {[...groupBy(report.sweeps, ({ title }) => title)].map(([title, sweeps]) => (
        <SweepChart title={title} sweeps={sweeps} />
      ))}
      <Table head={['Attempt|tight', 'All nodes', 'Bus bandwidth|number', "The profile's limits"]} rows={rows} />
    </Section>
  );
}

export const Groups = ({ report }: { report: Report }) =>
  report.groupFigures.every(({ nodeCount }) => nodeCount < 2) ? null : (
    <Section
      id="groups"
      title="Figures against nodes"
      note="The line is the worst group, and its band reaches the best. A dash marks each limit. For collectives it is the bus bandwidth."
    >
      {groupsOf(report.groupFigures, ({ check, title }) => `${check} ${title}`).map((steps) => (
        <ScaleChart steps={steps} />
      ))}
    </Section>
  );

/** The dashboard's share of a run's report. */
export const chartsOf = (report: Report): string =>
  String(
    <div>
      <Distributions report={report} isBrief />
      <Pairs report={report} isBrief />
      <OnDemand title="Bandwidth against message size and against nodes" isBrief>
        <Sweeps report={report} />
        <Groups report={report} />
      </OnDemand>
    </div>,
  );

export const heatmapsOf = (pairs: PairsOf): string => String(<Pairs report={pairs} isBrief />);
