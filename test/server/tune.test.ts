import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { stopped } from '../../cli/exit.ts';
import { candidatesFor } from '../../server/tune/candidates.ts';
import { search } from '../../server/tune/search.ts';
import { range } from '../../shared/collections.ts';
import { refuseNcclSetting } from '../../shared/nccl-variables.ts';
import { normal, uniform } from '../../sim/noise.ts';
import { EVENTUALLY } from '../support/clock.ts';
import { fleetOf } from '../support/fleet.ts';
import { onWorkersOf, profileOf } from '../support/in-process.ts';
import { createSandbox } from '../support/processes.ts';
import { simulateTuning } from '../support/tuning.ts';

const SITE = { settings: {}, ncclVersion: '2.27.5', hasPorts: true, hasNvls: true, hasSharp: true, isInfiniBand: true };
const CANDIDATES = candidatesFor(SITE);
const [SMALL, LARGE] = [1 << 16, 1 << 30];
const QPS = { NCCL_IB_QPS_PER_CONNECTION: '4' };
const hasQps = (settings) => settings.NCCL_IB_QPS_PER_CONNECTION === '4';

/** `rateOf` gives a step's rate against the usual, or why it fails. Every trial has 3% of noise, and one in twenty a dip. */
function labOf(seed, rateOf, trials = Infinity) {
  let done = 0;
  return {
    sizesBytes: [SMALL, 1 << 25, LARGE],
    announce() {},
    spentShare: () => done / trials,
    async time(settings, steps) {
      const dip = uniform(seed, ++done) < 0.05 ? 1.4 : 1;
      const rates = steps.map((step) => rateOf(settings, step));
      const failure = rates.find((rate) => typeof rate === 'string');
      return failure ? { failure } : rates.map((rate, index) => (dip * (100 + 3 * normal(seed, done, index))) / rate);
    },
  };
}
const resultFor = ({ tried }) => tried.find(({ settings }) => hasQps(settings));

describe('the candidates', () => {
  test('are all settings that an agent takes, and none can turn LL128 on', () => {
    const pairs = CANDIDATES.flatMap(Object.entries);
    expect(pairs.flatMap(([name, value]) => refuseNcclSetting(name, value) ?? [])).toEqual([]);
    expect(pairs.flatMap(([name, value]) => (name === 'NCCL_PROTO' ? value : []))).toEqual(['Simple', 'LL,Simple']);
  });

  test("leave out what the site has set or lacks, and what its NCCL can't read", () => {
    const settings = { NCCL_PROTO: 'Simple', NCCL_MIN_NCHANNELS: 32 };
    const bare = { settings, ncclVersion: '2.9.9', hasPorts: false, hasNvls: false, hasSharp: false };
    expect(candidatesFor(bare)).toEqual([{ NCCL_ALGO: 'Tree' }, { NCCL_ALGO: 'Ring' }, { NCCL_MIN_NCHANNELS: '16' }]);
  });
});

describe('the search', () => {
  const countOf = async (rateOf, holds) =>
    (await Promise.all(range(200).map((seed) => search(labOf(seed, rateOf), CANDIDATES)))).filter(holds).length;

  test('recommends a change in at most 2 of 200 fleets where no setting matters', async () => {
    expect(
      await countOf(
        () => 1,
        ({ recommended }) => Object.keys(recommended).length > 0,
      ),
    ).toBeLessThanOrEqual(2);
  });

  test('finds a gain of 10% in at least 190 of 200', async () => {
    const rateOf = (settings) => (hasQps(settings) ? 1.1 : 1);
    expect(await countOf(rateOf, ({ recommended }) => hasQps(recommended))).toBeGreaterThanOrEqual(190);
  });

  test('drops a winner that breaks another collective', async () => {
    const rateOf = (settings, { collective }) =>
      !hasQps(settings) ? 1 : collective === 'broadcast' ? '8 wrong values' : 1.3;
    const found = await search(labOf(1, rateOf), CANDIDATES);
    expect([found.recommended, resultFor(found)]).toEqual([
      {},
      expect.objectContaining({ result: 'broken', detail: '8 wrong values' }),
    ]);
  });

  test.each([
    [SMALL, 'recommended'],
    [LARGE, 'too-costly'],
  ])('says what a winner costs at %d bytes', async (costBytes, result) => {
    const rateOf = (settings, { collective, sizeBytes }) =>
      !hasQps(settings)
        ? 1
        : collective === 'all_gather' && sizeBytes === costBytes
          ? 0.6
          : sizeBytes === LARGE
            ? 1.3
            : 1;
    expect(resultFor(await search(labOf(2, rateOf), CANDIDATES))).toMatchObject({
      result,
      costs: [{ collective: 'all_gather', sizeBytes: costBytes }],
    });
  });

  test('recommends nothing that it had no time to confirm', async () => {
    const lab = labOf(3, (settings) => (hasQps(settings) ? 1.3 : 1), 20);
    const found = await search(lab, CANDIDATES);
    expect([found.recommended, resultFor(found).result]).toEqual([{}, 'out-of-time']);
    expect(lab.spentShare()).toBeLessThanOrEqual(1);
  });

  test('stops if NCCL fails with no change', async () => {
    await expect(
      search(
        labOf(4, () => 'no progress'),
        CANDIDATES,
      ),
    ).rejects.toThrow('NCCL fails with no change: no progress');
  });
});

describe('a tuning', () => {
  const setting = (name, value, factor) => ({ kind: 'nccl-setting', name, value, factor });

  test('times training before and after, and shows what GPUDirect is worth', async () => {
    const faults = [setting('NCCL_IB_QPS_PER_CONNECTION', '4', 1.2), setting('NCCL_NET_GDR_LEVEL', 'LOC', 0.5)];
    const tuned = await simulateTuning(
      { nodes: 2, noise: 0, faults },
      { profile: { extends: 'h800-sxm', training: {} } },
    );
    expect(tuned).toMatchObject({
      recommended: QPS,
      worth: [{ feature: 'GPUDirect' }],
      notes: ['SHARP is not available here'],
    });
    expect(tuned.worth[0].allReduce.at(-1).gainPercent).toBeGreaterThan(90);
    expect(tuned.trainingStepMs.after).toBeLessThan(tuned.trainingStepMs.before);
  });

  test('[long] prints lines for nccl.conf and for a profile, which takes them', async () => {
    const { url, adminToken, run } = await fleetOf({ nodes: 2, faults: [setting('NCCL_PROTO', 'LL,Simple', 1.2)] });
    const sandbox = createSandbox();
    onTestFinished(sandbox.close);
    await run({ nodes: 'gpu[0001-0002]' });
    const { code, stdout } = await sandbox.start(['tune', 'gpu[0001-0002]'], {
      GPUGATE_URL: url,
      GPUGATE_TOKEN: adminToken,
    }).ended;
    const [, conf, yaml] = stdout.split(/^For .*\n/m);
    expect([code, conf.trim(), profileOf({ extends: 'h800-sxm', ...parse(yaml) }).nccl.env]).toEqual([
      0,
      'NCCL_PROTO=LL,Simple',
      { NCCL_PROTO: 'LL,Simple' },
    ]);
    expect(stdout).toContain('(SIMULATED)');
  });

  test('takes only accepted nodes, keeps runs off them until it is cancelled, and changes no verdict', async () => {
    let isHeld = false;
    // Or the tuning could end before it is cancelled.
    const holding = async (request, call, worker) => {
      if (request.ranks && isHeld) await stopped(call.signal);
      return worker.request(request, call);
    };
    const { call, get, run } = await fleetOf({ nodes: 2 }, { wrapHost: onWorkersOf('gpu0001', holding) });
    const request = { nodes: 'gpu[0001-0002]' };
    expect(await call('POST', '/v1/tunings', request)).toMatchObject({
      status: 422,
      body: { detail: expect.stringContaining('only accepted') },
    });
    await run(request);
    const before = await get('/v1/nodes/gpu0001');

    isHeld = true;
    const { id } = (await call('POST', '/v1/tunings', request)).body;
    expect(await call('POST', '/v1/runs', request)).toMatchObject({
      status: 409,
      body: { detail: `${id} is using gpu0001` },
    });
    await vi.waitUntil(async () => (await get(`/v1/tunings/${id}`)).progress, EVENTUALLY);
    expect((await call('POST', `/v1/tunings/${id}/cancel`)).body.state).toBe('cancelled');
    expect(await get('/v1/nodes/gpu0001')).toEqual(before);
    isHeld = false;
    expect((await run(request)).accepted).toBe(true);
  });
});
