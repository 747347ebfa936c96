import { expect, test } from 'vitest';
import { defaultAgentConfig } from '../../agent/config.ts';
import { createSession } from '../../agent/peers/session.ts';
import { manualClock } from '../support/clock.ts';

test('a lease ends only once a diagnostic that was given time to stop has stopped', async () => {
  const events = [];
  const run = ({ signal }) =>
    new Promise((resolve) => {
      const stopped = () => events.push('dcgmi ended') && resolve({ error: { cause: 'unreadable', message: 'ended' } });
      signal.addEventListener('abort', () => setImmediate(stopped));
    });
  const session = createSession({
    name: 'n',
    host: { run, clock: manualClock() },
    config: defaultAgentConfig(),
    address: null,
  });
  await session.prepare({ peerId: 'p', spec: { round: 1, benchmark: { $case: 'dcgm', dcgm: { level: 1 } } } });
  const running = session.run({ peerId: 'p', deadlineMs: 1000 }, () => {});
  await session.close();
  events.push('closed');
  await running;
  expect(events).toEqual(['dcgmi ended', 'closed']);
});
