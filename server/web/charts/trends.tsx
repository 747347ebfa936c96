import { groupsOf } from '../../../shared/collections.ts';
import { median, roundTo } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import type { Trend } from '../../engine/verdict/trends.ts';
import { figureText, unitText } from '../format.ts';

const [WIDTH, HEIGHT] = [320, 96];
const PLOT = { left: 44, right: 312, top: 8, bottom: 78 };
/** So that noise does not fill the chart. */
const LEAST_SPAN = 0.1;

/** A chart for each measure, with a line for each of the node's parts. */
export function TrendCharts({ trends, sinking }: { trends: readonly Trend[]; sinking: readonly string[] }) {
  const charts = groupsOf(trends, ({ measure }) => measure).map((alike) => {
    const [{ title, unit }] = alike;
    const all = alike.flatMap(({ points }) => points);
    const runs = [...new Map(all.map(({ run, at }) => [run, at]))].sort(([, a], [, b]) => a.localeCompare(b));
    const values = all.map(({ value }) => value);
    const top = Math.max(...values);
    const bottom = Math.min(...values, top * (1 - LEAST_SPAN));
    const xOf = (run: string) =>
      PLOT.left + ((PLOT.right - PLOT.left) * runs.findIndex(([id]) => id === run)) / (runs.length - 1 || 1);
    const yOf = (value: number) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - bottom)) / (top - bottom || 1);
    const lastOf = ({ points }: Trend) => points.at(-1)?.value ?? 0;
    const lowest = alike.reduce((a, b) => (lastOf(b) < lastOf(a) ? b : a));
    const isSinking = (trend: Trend) => sinking.includes(trend.part) && lastOf(trend) < median(values);
    const summary = `${plural(runs.length, 'run')}; the lowest now is ${figureText(lastOf(lowest))}${lowest.part && ` (${lowest.part})`}.`;
    return (
      <figure>
        <h3>
          {title} <span class="note">{unitText(unit)}</span>
        </h3>
        <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={`Trend. ${summary}`}>
          {[bottom, top].map((value) => (
            <g>
              <path class="rule" d={`M${PLOT.left} ${yOf(value)}H${PLOT.right}`} />
              <text x={PLOT.left - 4} y={yOf(value) + 3} text-anchor="end">
                {figureText(value)}
              </text>
            </g>
          ))}
          {alike.map((trend) => (
            <polyline
              class={isSinking(trend) ? 'trend sinking' : 'trend'}
              points={trend.points
                .map(({ run, value }) => `${roundTo(xOf(run), 1)},${roundTo(yOf(value), 1)}`)
                .join(' ')}
            >
              <title>{trend.part || 'the node'}</title>
            </polyline>
          ))}
          <text x={PLOT.left} y={HEIGHT - 4}>
            {runs[0]?.[1].slice(0, 10)}
          </text>
          <text x={PLOT.right} y={HEIGHT - 4} text-anchor="end">
            {runs.at(-1)?.[1].slice(0, 10)}
          </text>
        </svg>
        <figcaption>
          {summary} {alike.some(isSinking) && <strong class="bad-text">It is sinking.</strong>}
        </figcaption>
      </figure>
    );
  });
  return <div class="charts">{charts}</div>;
}
