import { unique } from '../../../shared/collections.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { median, percentile, roundTo } from '../../../shared/stats.ts';
import { oneLine } from '../../../shared/text.ts';
import { isPast } from '../../engine/model/digest.ts';
import { isPastFirmLimit } from '../../report/figures.ts';
import { type ReportMeasure, samplesOf } from '../../report/model.ts';
import { figureText, limitText, unitText } from '../format.ts';
import { breakable, Table } from '../parts/basics.tsx';

const [WIDTH, HEIGHT] = [160, 14];
const MAX_NAMED = 3;

/** From zero: a bar from the lowest figure to the highest, a dot for the worst, and a stroke for each limit. */
function Strip({ measure, values, worst }: { measure: ReportMeasure; values: number[]; worst: number }) {
  const [low, high] = [percentile(values, 0), percentile(values, 1)];
  const top = 1.05 * Math.max(high, ...measure.limits.map(({ value }) => value)) || 1;
  const xOf = (value: number) => roundTo(4 + (value / top) * (WIDTH - 8), 1);
  return (
    <svg class="strip" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} aria-hidden="true">
      <path class="rule" d={`M4 7H${WIDTH}`} />
      <rect class="bar" x={xOf(low)} y="4" width={Math.max(1, roundTo(xOf(high) - xOf(low), 1))} height="6" />
      {measure.limits.map(({ value, basis, provisional }) => (
        <g class={basis === 'profile' && !provisional ? 'limit' : 'limit soft'}>
          <path d={`M${xOf(value)} 0V${HEIGHT}`} />
        </g>
      ))}
      <circle class={isPastFirmLimit(measure, worst) ? 'bar bad' : 'bar'} cx={xOf(worst)} cy="7" r="3.5" />
    </svg>
  );
}

/** Every measure against its limits, a line each, with those that miss named. */
export function Overview({ measures }: { measures: readonly ReportMeasure[] }) {
  const rows = measures.map((measure) => {
    const { title, unit, limits, lowerIsBetter } = measure;
    const samples = samplesOf(measure).sort((a, b) => (lowerIsBetter ? b.value - a.value : a.value - b.value));
    const values = samples.map(({ value }) => value);
    const [worst = 0] = values;
    const missing = samples.filter(({ value }) => limits.some((limit) => isPast(value, limit, lowerIsBetter)));
    const names =
      missing.length > MAX_NAMED
        ? oneLine(compressHostlist(unique(missing.map(({ node }) => node))), 80)
        : missing.map(({ node, part }) => `${node} ${part}`.trim()).join(', ');
    return [
      <span>
        {title} <span class="note">{unitText(unit)}</span>
      </span>,
      <Strip measure={measure} values={values} worst={worst} />,
      figureText(worst),
      figureText(median(values)),
      <span class="note">{limits.map((limit) => limitText(measure, limit)).join(', ') || 'no limit'}</span>,
      isPastFirmLimit(measure, worst) ? (
        <strong class="bad-text">✕&nbsp;{breakable(names)}</strong>
      ) : (
        names && `! ${names}`
      ),
    ];
  });
  return (
    <div class="overview">
      <Table
        head={[
          'Measure|measure',
          'Spread|tight',
          'Worst|number',
          'Median|number',
          'Limits|limits',
          'Past a limit|hosts',
        ]}
        rows={rows}
      />
    </div>
  );
}
