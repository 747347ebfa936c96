import type { Clock } from '../../shared/clock.ts';
import { stageText } from '../../shared/stages.ts';
import { plural } from '../../shared/text.ts';
import type { Progress } from '../../shared/verdict.ts';

const BAR_WIDTH = 24;
export const CLEAR_LINE = '\r\x1b[K';

export interface Terminal {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

/** One line that updates on a terminal; elsewhere, a line for each round. */
export function createProgressLine(stream: Terminal, clock: Clock) {
  const startMs = clock.monotonicMs();
  let lastRound = -1;
  return {
    show({ stage, round, tasksDone, tasksTotal, shareDone }: Progress): void {
      const title = `round ${round}: ${stageText(stage)}`;
      if (stream.isTTY) {
        const bar = '#'.repeat(Math.round(shareDone * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
        const seconds = Math.floor((clock.monotonicMs() - startMs) / 1000);
        stream.write(
          CLEAR_LINE +
            `[${bar}] ${title}, ${tasksDone}/${tasksTotal} (${seconds} s)`.slice(0, (stream.columns || 80) - 1),
        );
      } else if (round !== lastRound) {
        stream.write(`${title}, ${plural(tasksTotal, 'task')}\n`);
      }
      lastRound = round;
    },
    clear: () => void (stream.isTTY && stream.write(CLEAR_LINE)),
  };
}
