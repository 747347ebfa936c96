import { expect, test } from 'vitest';
import { createProgressLine } from '../../cli/output/progress.ts';
import { nodesLines } from '../../cli/output/verdicts.ts';
import { manualClock } from '../support/clock.ts';

function shown(isTTY) {
  let text = '';
  const line = createProgressLine({ isTTY, columns: 100, write: (more) => (text += more) }, manualClock());
  for (const tasksDone of [0, 2])
    line.show({ stage: 'pairs', round: 2, tasksDone, tasksTotal: 4, shareDone: tasksDone / 4 });
  return text;
}

test('progress is one moving line on a terminal, and a line a round elsewhere', () => {
  expect(shown(true).split('\r\x1b[K').at(-1)).toBe('[############............] round 2: measuring pairs, 2/4 (0 s)');
  expect(shown(false)).toBe('round 2: measuring pairs, 4 tasks\n');
});

test("like nodes share a row, and a tool's text cannot steer the terminal", () => {
  const pass = { status: 'pass', gate: 'allow', profile: 'p', findings: [] };
  const finding = { code: 'gpu.driver', severity: 'fail', message: 'bad\x1b[2J\nnews', remedy: 'Reboot.' };
  const nodes = [
    { ...pass, name: 'n1' },
    { ...pass, name: 'n2' },
    { name: 'n3', status: 'fail', gate: 'deny', profile: 'p', findings: [finding] },
  ];
  expect(nodesLines(nodes)).toEqual([
    'NODES   STATUS  GATE   PROFILE  WHY',
    'n[1-2]  pass    allow  p',
    'n3      fail    deny   p        gpu.driver',
    '',
    'FAIL n3 gpu.driver',
    '  bad news',
    '  -> Reboot.',
  ]);
});
