import type { DoctorProblem } from '../../shared/doctor.ts';
import { problem } from './problems.ts';

/** Past this, the logs of two nodes no longer tell which event came first. */
const WARN_MS = 2000;
/** Past this, munge refuses Slurm's messages. */
const FAIL_MS = 300_000;

export interface ClockReading {
  node: string;
  aheadMs: number;
  /** Half the round trip. */
  doubtMs: number;
}

export function clockProblemsOf(readings: readonly ClockReading[]): DoctorProblem[] {
  const beyond = (limitMs: number, { aheadMs, doubtMs }: ClockReading, baseMs = 0) =>
    Math.abs(aheadMs - baseMs) - doubtMs > limitMs;
  const say = (aheadMs: number) => `${Math.abs(Math.round(aheadMs / 1000))} s ${aheadMs > 0 ? 'ahead' : 'behind'}`;
  const severityOf = (aheadMs: number) => (Math.abs(aheadMs) > FAIL_MS ? problem.fail : problem.warn);

  // Where most nodes agree with each other and not with the server, the server is wrong.
  const medianMs = readings.map(({ aheadMs }) => aheadMs).sort((a, b) => a - b)[readings.length >> 1] ?? 0;
  const agreeing = readings.filter((each) => beyond(WARN_MS, each) && !beyond(WARN_MS, each, medianMs)).length;
  const baseMs = agreeing > 1 && agreeing > readings.length / 2 ? medianMs : 0;
  return [
    ...(baseMs
      ? [severityOf(baseMs)(null, 'clock.server', "the server's clock differs from the nodes'", say(-baseMs))]
      : []),
    ...readings
      .filter((each) => beyond(WARN_MS, each, baseMs))
      .map(({ node, aheadMs }) =>
        severityOf(aheadMs - baseMs)(
          node,
          'clock.node',
          `its clock differs from ${baseMs ? "the other nodes'" : "the server's"}`,
          say(aheadMs - baseMs),
        ),
      ),
  ];
}
