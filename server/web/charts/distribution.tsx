import { groupBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import { median, percentile, roundTo } from '../../../shared/stats.ts';
import { isPastFirmLimit } from '../../report/figures.ts';
import { type ReportMeasure, samplesOf } from '../../report/model.ts';
import { countText, figureText, limitText, ticksBetween, unitText } from '../format.ts';

const [WIDTH, HEIGHT] = [320, 128];
const PLOT = { left: 10, right: 310, top: 30, bottom: 108 };
const BINS = 50;
/** So that one port among thousands can be seen. */
const MIN_BAR_HEIGHT = 5;

/** A histogram of one measure, with its limits. `node` marks that node's own figures. */
export function Distribution({ measure, node }: { measure: ReportMeasure; node?: string }) {
  const { limits, lowerIsBetter } = measure;
  const samples = samplesOf(measure);
  const values = samples.map(({ value }) => value);
  const [lowest, middle, highest] = [percentile(values, 0), median(values), percentile(values, 1)];
  const ends = [lowest, highest, ...limits.map(({ value }) => value)];
  // Some width even where every figure is the same.
  const margin = Math.max((Math.max(...ends) - Math.min(...ends)) * 0.05, Math.abs(middle) * 0.02, 1e-9);
  const [from, to] = [Math.max(0, Math.min(...ends) - margin), Math.max(...ends) + margin];
  const xOf = (value: number) => roundTo(PLOT.left + ((value - from) / (to - from)) * (PLOT.right - PLOT.left), 1);

  const isBad = (value: number) => isPastFirmLimit(measure, value);
  const bins = [...groupBy(values, (value) => Math.floor(((value - from) / (to - from)) * BINS))];
  const tallest = Math.max(...bins.map(([, own]) => own.length));
  const binWidth = (PLOT.right - PLOT.left) / BINS;
  const own = samples.filter((sample) => node === undefined || sample.node === node);
  const worst = own.reduce((a, b) => (b.value < a.value !== lowerIsBetter ? b : a), required(own[0], 'a sample'));
  const badCount = values.filter(isBad).length;
  const where = [node ? '' : worst.node, worst.part].filter(Boolean).join(', ');
  const extreme = `${node ? 'this node' : lowerIsBetter ? 'highest' : 'lowest'} ${figureText(worst.value)}${where && ` (${where})`}`;
  const spread = lowest === highest ? `all ${figureText(middle)}` : `median ${figureText(middle)}, ${extreme}`;
  const summary = `${countText(values.length)} measured: ${spread}.`;

  return (
    <figure>
      <h3>
        {measure.title} <span class="note">{unitText(measure.unit)}</span>
      </h3>
      <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={`Histogram. ${summary}`}>
        {bins.map(([bin, inside]) => {
          const height = roundTo(Math.max(MIN_BAR_HEIGHT, (inside.length / tallest) * (PLOT.bottom - PLOT.top - 2)), 1);
          return (
            <rect
              class={inside.some(isBad) ? 'bar bad' : 'bar'}
              x={PLOT.left + bin * binWidth}
              y={roundTo(PLOT.bottom - height, 1)}
              width={binWidth - 0.6}
              height={height}
            >
              <title>{`${inside.length} near ${figureText(median(inside))}`}</title>
            </rect>
          );
        })}
        <path class="axis" d={`M${PLOT.left} ${PLOT.bottom}H${PLOT.right}`} />
        {ticksBetween(from, to).map((tick) => (
          <text x={xOf(tick)} y={PLOT.bottom + 14} text-anchor="middle">
            {figureText(tick)}
          </text>
        ))}
        {limits
          .toSorted((a, b) => a.value - b.value)
          .map((limit, at) => {
            const x = xOf(limit.value);
            const isLeft = x > WIDTH * 0.6;
            // The label that is further along its own direction goes on top, so that neither crosses the other's line.
            const y = 9 + 14 * ((isLeft ? limits.length - 1 - at : at) % 2);
            return (
              <g class={limit.basis === 'profile' && !limit.provisional ? 'limit' : 'limit soft'}>
                <path d={`M${x} ${y - 7}V${PLOT.bottom}`} />
                <text x={x + (isLeft ? -4 : 4)} y={y} text-anchor={isLeft ? 'end' : 'start'}>
                  {limitText(measure, limit)}
                </text>
              </g>
            );
          })}
        {node && own.map(({ value }) => <path class="mark" d={`M${xOf(value)} ${PLOT.bottom - 7}l-4 -8h8z`} />)}
      </svg>
      <figcaption>
        {summary}{' '}
        {badCount > 0 && (
          <strong class="bad-text">{`${countText(badCount)} ${lowerIsBetter ? 'over the limit' : 'below the floor'}.`}</strong>
        )}
        {limits.length === 0 && 'No limit is set.'}
      </figcaption>
    </figure>
  );
}
