import { describe, expect, test } from 'vitest';
import { trainingLine } from '../../agent/peers/training.ts';
import { simulate } from '../support/in-process.ts';

const withTraining = (training = {}) => ({ profile: { extends: 'h800-sxm', training } });
const fleetWith = (...faults) => ({ nodes: 4, faults });
const trainingsIn = ({ attempts }) => attempts.filter(({ task }) => task.kind === 'training');

describe('training', () => {
  test('runs on each node, in groups and on all, and only where the profile has it', async () => {
    const run = await simulate(
      fleetWith(),
      withTraining({ minMfu: 0.4, maxCommShare: 0.2, minScalingEfficiency: 0.9 }),
    );
    expect([run.notPassed, run.fabric]).toEqual([{}, []]);
    expect([...new Set(trainingsIn(run).map(({ results }) => results.length))]).toEqual([1, 2, 4]);
    expect(trainingsIn(await simulate({ nodes: 2 }))).toEqual([]);
  });

  test.each([
    [{ kind: 'slow-rank', factor: 0.7 }, 'training.rate'],
    [{ kind: 'drifting-rank' }, 'training.wrong-data'],
  ])('names the GPU of %j alone, and clears it once it is mended', async (fault, code) => {
    const run = await simulate(fleetWith({ ...fault, node: 2, rail: 5 }), withTraining());
    expect([run.notPassed, run.fabric]).toEqual([{ gpu0002: `fail ${code}` }, []]);
    expect(run.node(2).findings[0].part).toMatch(/^GPU 5/);
    expect((await simulate(fleetWith(), { ...withTraining(), records: run.records })).notPassed).toEqual({});
  });

  test('fails no node for want of PyTorch', async () => {
    const run = await simulate(fleetWith({ kind: 'no-pytorch', node: 3 }), withTraining());
    expect(run.notPassed).toEqual({ gpu0003: 'inconclusive training.untested' });
    expect(run.node(3).findings[0].message).toContain("No module named 'torch'");
  });

  test('blames no node for a share of communication that every group has, and accepts none', async () => {
    const slow = { kind: 'nccl-setting', name: 'NCCL_ALGO', value: 'Tree', factor: 0.03 };
    const run = await simulate(
      fleetWith(slow),
      withTraining({ minScalingEfficiency: 0.9, env: { NCCL_ALGO: 'Tree' } }),
    );
    expect(Object.values(run.notPassed)).toEqual(Array(4).fill('inconclusive'));
    expect(run.fabric[0]).toMatchObject({ severity: 'fail', code: 'training.rate', expected: 90 });
  });

  test('passes no node below the floor', async () => {
    const run = await simulate({ nodes: 2 }, withTraining({ minTokensPerSecond: 1e6 }));
    expect(Object.keys(run.notPassed)).toHaveLength(2);
  });

  test("runs in the site's image without pulling it", () => {
    const container = { runtime: 'docker', image: 'site/torch:1', args: [] };
    const line = trainingLine({ python: 'python3', container }, true, true);
    expect(line).toEqual(expect.arrayContaining(['--pull=never', '--gpus=all', '--device=/dev/infiniband']));
    expect(line.slice(-3)).toEqual(['site/torch:1', 'python3', '/gpugate-train.py']);
  });
});
