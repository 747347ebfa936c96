import { settingsText } from '../../server/tune/search.ts';
import { sleep, systemClock } from '../../shared/clock.ts';
import { EnvironmentError } from '../../shared/errors.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import { type Effect, type Tried, type Tuning, tuningSchema } from '../../shared/tuning.ts';
import { formatSize } from '../../shared/units.ts';
import { parseDurationSeconds } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode, stopSignal } from '../exit.ts';
import { createProgressLine } from '../output/progress.ts';
import { printJson, printLines, table } from '../output/text.ts';

const POLL_MS = 250;
const RESULTS: Record<Tried['result'], string> = {
  recommended: 'confirmed',
  'no-gain': 'no confirmed gain',
  'too-costly': 'costs more than it gains',
  broken: 'breaks NCCL',
  'out-of-time': 'out of time',
};

export async function tune(hostlist: string, flags: { budget?: string; json?: boolean }): Promise<ExitCode> {
  const request = {
    nodes: expandHostlist(hostlist),
    budgetSeconds: flags.budget && parseDurationSeconds('--budget', flags.budget),
  };
  const client = clientFromEnvironment();
  const signal = stopSignal();
  const line = createProgressLine(process.stderr, systemClock);
  let tuning = await client.call('POST', '/v1/tunings', tuningSchema, request);
  const path = `/v1/tunings/${tuning.id}`;
  while (tuning.state === 'running') {
    if (tuning.progress) line.show(tuning.progress);
    await sleep(systemClock, POLL_MS, signal);
    tuning = await (signal.aborted
      ? client.call('POST', `${path}/cancel`, tuningSchema)
      : client.call('GET', path, tuningSchema));
  }
  line.clear();
  if (flags.json) printJson(tuning);
  if (tuning.state !== 'completed')
    throw new EnvironmentError(`the tuning stopped: ${tuning.error ?? 'it was cancelled'}`);
  if (!flags.json) printLines(tuningLines(tuning));
  return EXIT.ok;
}

const gainText = ({ gainPercent }: Effect) => `${gainPercent > 0 ? '+' : ''}${gainPercent.toFixed(1)}%`;
const effectText = (effect: Effect) => `${effect.collective} of ${formatSize(effect.sizeBytes)} ${gainText(effect)}`;

function tuningLines(tuning: Tuning): string[] {
  const { tried, worth, notes, simulated, hostlist } = tuning;
  const sizes =
    tried.find(({ allReduce }) => allReduce.length > 0)?.allReduce.map(({ sizeBytes }) => formatSize(sizeBytes)) ?? [];
  const cellsOf = (effects: Effect[]) => (effects.length > 0 ? effects.map(gainText) : sizes.map(() => '-'));
  return [
    `All-reduce on ${hostlist}, against the present settings${simulated ? ' (SIMULATED)' : ''}:`,
    ...table([
      ['SETTING', ...sizes, 'RESULT'],
      ...tried.map(({ settings, allReduce, result, detail }) => [
        settingsText(settings),
        ...cellsOf(allReduce),
        RESULTS[result] + (detail ? `: ${oneLine(detail, 120)}` : ''),
      ]),
      ...worth.map(({ feature, allReduce }) => [
        `${feature}, on against off`,
        ...cellsOf(allReduce),
        'what it is worth',
      ]),
    ]),
    ...notes.map((note) => `${oneLine(note)}.`),
    '',
    ...adviceLines(tuning),
  ];
}

function adviceLines({ recommended, tried, trainingStepMs }: Tuning): string[] {
  const pairs = Object.entries(recommended);
  const unfinished = tried.some(({ result }) => result === 'out-of-time')
    ? ['The time ran out before every setting was settled. Give a longer --budget.']
    : [];
  if (pairs.length === 0) return ['Keep the present settings: no change was shown to be better.', ...unfinished];
  const costs = tried.flatMap((each) => (each.result === 'recommended' ? each.costs : []));
  return [
    `Recommended. It costs ${costs.map(effectText).join(', ') || 'nothing beyond the noise, in any of the seven collectives'}.`,
    ...(trainingStepMs
      ? [`A training step takes ${trainingStepMs.before} ms before, and ${trainingStepMs.after} ms after.`]
      : []),
    ...unfinished,
    '',
    'For /etc/nccl.conf:',
    ...pairs.map((pair) => pair.join('=')),
    '',
    'For a profile:',
    'nccl:',
    '  env:',
    ...pairs.map(([name, value]) => `    ${name}: "${value}"`),
  ];
}
