import type { Child } from 'hono/jsx';
import { figureText, ticksBetween } from '../format.ts';

const [WIDTH, HEIGHT] = [440, 190];
export const PLOT = { left: 38, right: 418, top: 10, bottom: 168 };

interface AxesProps {
  label: string;
  top: number;
  yOf(value: number): number;
  marks: { x: number; text: string }[];
  children: Child;
}

/** The frame of a line chart that starts at zero. */
export const Axes = ({ label, top, yOf, marks, children }: AxesProps) => (
  <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={label}>
    {ticksBetween(0, top).map((tick) => (
      <g>
        <path class={tick === 0 ? 'axis' : 'rule'} d={`M${PLOT.left} ${yOf(tick)}H${PLOT.right}`} />
        <text x={PLOT.left - 5} y={yOf(tick) + 3} text-anchor="end">
          {figureText(tick)}
        </text>
      </g>
    ))}
    {marks.map(({ x, text }) => (
      <text x={x} y={PLOT.bottom + 15} text-anchor="middle">
        {text}
      </text>
    ))}
    {children}
  </svg>
);
