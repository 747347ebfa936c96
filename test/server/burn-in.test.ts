import { describe, expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { applyBootLog } from '../../server/engine/verdict/live.ts';
import { groupsOf, unique } from '../../shared/collections.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { onWorkersOf, simulate } from '../support/in-process.ts';

const MACHINE = { machine: 'h100-4-gpus', nodes: 3 };
/** Six rounds. */
const burn = (faults, options = {}, more = {}) =>
  simulate({ ...MACHINE, faults }, { plan: 'burn-in', ...more, options: { durationSeconds: 30, ...options } });
const roundsOf = ({ attempts }) =>
  groupsOf(
    attempts.filter(({ stage }) => stage === 'burn-in'),
    ({ round }) => round,
  );
const warningsIn = ({ nodes }) =>
  nodes.flatMap(({ name, findings }) => findings.map(({ severity, code }) => `${name} ${severity} ${code}`));
const burnInOf = ({ records }, node = 'gpu0001') =>
  records.get(node).outcomes.filter(({ check }) => check === 'burn-in');

test('the loads and collectives take turns, in pairs that change', async () => {
  const run = await simulate({ ...MACHINE, nodes: 4 }, { plan: 'burn-in', options: { durationSeconds: 50 } });
  const rounds = roundsOf(run);
  expect(unique(rounds.map(([{ task }]) => `${task.load} ${task.steps[0].collective}`))).toHaveLength(9);
  expect(
    unique(
      rounds.flat().map(({ task }) =>
        task.members
          .map(({ node }) => node)
          .sort()
          .join(),
      ),
    ),
  ).toHaveLength(6);
  expect([unique(rounds.flat().map(({ task }) => task.members.length)), run.notPassed]).toEqual([[2], {}]);
});

test("a GPU that is slow in FP8 alone, from the start, fails by its peers' rates", async () => {
  const wrapHost = onWorkersOf('gpu0002', async (request, call, worker) => {
    const end = await worker.request(request, call);
    return request.rank % 4 === 1 ? { ...end, text: end.text.replace(/"fp8TFLOPS":[\d.]+/, '"fp8TFLOPS":900') } : end;
  });
  const run = await burn([], { durationSeconds: 35 }, { wrapHost });
  expect([run.notPassed, run.node(2).reason]).toEqual([
    { gpu0002: 'fail gpu.matrix-rate' },
    expect.stringMatching(/GPU 1 .* 900 TFLOP\/s in sustained FP8 products, below the floor set by the other nodes/),
  ]);
});

describe('with a term on errors', () => {
  const NONE = { allowedErrors: 0 };
  const on2 = (kind, ...rounds) => [{ kind, node: 2, rail: 1, rounds }];

  test.each(['crashing-gpu', 'flapping-port'])(
    'one %s restarts the clock of its own node, and nobody else is told of',
    async (kind) => {
      const run = await burn(on2(kind, 6), NONE);
      expect([run.notPassed, warningsIn(run)]).toEqual([{}, ['gpu0002 warn burn-in.errors']]);
      expect(roundsOf(run).length).toBeGreaterThanOrEqual(12);
      expect(burnInOf(run, 'gpu0002')[0].figures.errors.value).toBe(0);
    },
  );

  test.each(['crashing-gpu', 'flapping-port'])('a second %s fails that node alone', async (kind) => {
    expect(warningsIn(await burn(on2(kind, 2, 7), NONE))).toEqual(['gpu0002 fail burn-in.errors']);
  });

  test('[long] a profile may allow more', async () => {
    const run = await burn(
      on2('crashing-gpu', 2, 4),
      {},
      { profile: { gpus: { count: 4 }, rdma: { ports: 4 }, burnIn: { allowedErrors: 2 } } },
    );
    expect([run.notPassed, run.node(2).findings[0].message]).toEqual([
      {},
      expect.stringContaining('the terms allow 2'),
    ]);
    expect(roundsOf(run).length).toBeLessThan(10);
  });

  test.each([
    [94, ['gpu0002 fail burn-in.errors', 'gpu0002 warn kernel.xid']],
    [31, []],
  ])('[long] Xid %d in every round gives %j', async (code, expected) => {
    let lines = '';
    const logging = onWorkersOf('gpu0002', (request, call, worker) => {
      if (request.loadSeconds > 0)
        lines += `4,${lines.length},4000000000,-;NVRM: Xid (PCI:0000:14:00): ${code}, pid=1\n`;
      return worker.request(request, call);
    });
    const wrapHost = (host, name) => {
      const read = async (path) => {
        const { value } = await host.files.read(path);
        return path === '/dev/kmsg' ? { value: Buffer.from(value + lines) } : host.files.read(path);
      };
      return name === 'gpu0002' ? { ...logging(host, name), files: { ...host.files, read } } : host;
    };
    expect(warningsIn(await burn([], NONE, { wrapHost }))).toEqual(expected);
  });

  test('[long] links that drop together, twice, fail no node', async () => {
    const faults = [1, 2, 3].map((node) => ({ kind: 'flapping-port', node, rail: 1, rounds: [2, 7] }));
    expect(Object.values((await burn(faults, NONE)).notPassed)).toEqual(Array(3).fill('inconclusive burn-in.errors'));
  });
});

test("without that term, a GPU that crashes twice in NCCL's own call still fails, and its partners are not warned", async () => {
  expect(warningsIn(await burn([{ kind: 'crashing-gpu', node: 2, rail: 1, rounds: [2, 4] }]))).toEqual([
    'gpu0002 fail gpu.crash',
  ]);
});

describe('a finished burn-in', () => {
  const PAIR = { ...MACHINE, nodes: 2 };
  const finished = (options = {}) => simulate(PAIR, { plan: 'burn-in', options: { durationSeconds: 20 }, ...options });
  const secondsIn = (run) => burnInOf(run).map(({ figures }) => figures?.seconds?.value);

  test('outlasts a quick run, a shorter burn-in, and a longer one with no partner', async () => {
    let { records } = await finished();
    ({ records } = await simulate(PAIR, { records, plan: 'quick' }));
    const shorter = await finished({ records, options: { durationSeconds: 10 } });
    expect(secondsIn(shorter)).toEqual([20, 20]);
    const alone = await simulate(
      { ...MACHINE, nodes: 1 },
      { records, plan: 'burn-in', options: { durationSeconds: 30, only: ['burn-in'] } },
    );
    expect(secondsIn(alone).sort()).toEqual([20, 30]);
  });

  test('[long] is ended by a fault, by a changed part and by age, and a voluntary one expires no node', async () => {
    const clock = manualClock();
    const { records } = await finished({ clock });
    const event = {
      kind: 'xid',
      code: 79,
      pciAddress: null,
      level: null,
      topic: null,
      count: 1,
      line: '',
      beforeEnrolment: false,
    };
    const struck = applyBootLog(CATALOGUE, records.get('gpu0001'), { bootId: 'b', events: [event] }, clock.nowMs());
    expect(burnInOf({ records: new Map([['gpu0001', struck]]) })[0].faultSince).toBe('kernel.xid');

    const editMachine = (machine) => ({
      ...machine,
      gpus: machine.gpus.with(0, {
        ...machine.gpus[0],
        uuid: `${machine.gpus[0].uuid}0`,
        serial: `N${machine.number}`,
      }),
    });
    const changed = await simulate(PAIR, { records, clock, editMachine });
    expect([secondsIn(changed), changed.notPassed]).toEqual([[], {}]);

    clock.advance(20 * DAY_MS);
    const later = await simulate(PAIR, { records, clock });
    clock.advance(20 * DAY_MS);
    expect([secondsIn(later), later.node(1).status]).toEqual([[20, 20], 'pass']);
    expect(secondsIn(await simulate(PAIR, { records: later.records, clock }))).toEqual([]);
  });
});
