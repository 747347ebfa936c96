import { roundTo } from '../../../shared/stats.ts';
import { type GroupFigure, isPast } from '../../engine/model/digest.ts';
import { figureText, limitText } from '../format.ts';
import { Table } from '../parts/basics.tsx';
import { Axes, PLOT } from './axes.tsx';

const FLOOR_WIDTH = 28;

/** One figure against the number of nodes in a group: the worst group's as a line, and each step's floor as a dash. */
export function ScaleChart({ steps }: { steps: readonly [GroupFigure, ...GroupFigure[]] }) {
  const [{ title, unit, lowerIsBetter }] = steps;
  const points = steps.flatMap(({ nodeCount, reached }) => (reached ? { nodeCount, ...reached } : []));
  const floors = steps.flatMap(({ nodeCount, limits }) => limits.map(({ value }) => ({ nodeCount, value })));
  const top =
    1.05 * Math.max(...points.flatMap(({ best, worst }) => [best, worst]), ...floors.map(({ value }) => value));
  const width = (PLOT.right - PLOT.left) / steps.length;
  const xOf = (nodeCount: number) =>
    roundTo(PLOT.left + width * (0.5 + steps.findIndex((step) => step.nodeCount === nodeCount)), 1);
  const yOf = (value: number) => roundTo(PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top), 1);
  const lineOf = (own: typeof points, key: 'worst' | 'best') =>
    own.map((point) => `${xOf(point.nodeCount)},${yOf(point[key])}`).join(' ');

  return (
    <figure class="sweep">
      <h3>
        {title} <span class="note">{unit}</span>
      </h3>
      {steps.length > 1 && points.length > 0 && (
        <div>
          <Axes
            label="The worst group at each number of nodes; the table has the figures"
            top={top}
            yOf={yOf}
            marks={steps.map(({ nodeCount }) => ({ x: xOf(nodeCount), text: `${nodeCount} nodes` }))}
          >
            <polygon class="band" points={`${lineOf(points, 'best')} ${lineOf(points.toReversed(), 'worst')}`} />
            <polyline class="line line0" points={lineOf(points, 'worst')} />
            {floors.map(({ nodeCount, value }) => (
              <g class="limit">
                <path d={`M${xOf(nodeCount) - FLOOR_WIDTH / 2} ${yOf(value)}h${FLOOR_WIDTH}`} />
              </g>
            ))}
          </Axes>
        </div>
      )}
      <Table
        head={['Nodes|number', 'Groups|number', 'Worst|number', 'Median|number', 'Best|number', 'Limit']}
        rows={steps.map(({ nodeCount, groups, reached, limits }) => [
          nodeCount,
          groups,
          reached ? (
            <strong
              class={limits.some((limit) => isPast(reached.worst, limit, lowerIsBetter)) ? 'bad-text' : undefined}
            >
              {figureText(reached.worst)}
            </strong>
          ) : (
            'not measured'
          ),
          reached && figureText(reached.median),
          reached && figureText(reached.best),
          limits.map((limit) => limitText({ lowerIsBetter }, limit)).join(', ') || 'none',
        ])}
      />
    </figure>
  );
}
