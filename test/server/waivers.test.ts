import { expect, test } from 'vitest';
import { parseMoment } from '../../cli/arguments.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { verdictOf } from '../../server/engine/verdict/status.ts';
import { waivableCodes } from '../../server/engine/verdict/waivers.ts';
import { AgentError } from '../../shared/agent-api.ts';
import { nodeSchema } from '../../shared/verdict.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { fleetOf } from '../support/fleet.ts';
import { simulate } from '../support/in-process.ts';

const SLOW = { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] };

async function failedFleet() {
  const clock = manualClock();
  const fleet = await fleetOf(SLOW, { clock });
  await fleet.run({ nodes: 'gpu[0001-0004]' });
  const expiresAt = new Date(clock.nowMs() + DAY_MS).toISOString();
  const terms = { nodes: 'gpu0002', codes: ['rail.bandwidth'], author: 'buyer', reason: 'cable on order', expiresAt };
  return {
    ...fleet,
    clock,
    waive: (changes = {}) => fleet.call('POST', '/v1/waivers', { ...terms, ...changes }),
    node: async () => nodeSchema.parse(await fleet.get('/v1/nodes/gpu0002')),
  };
}

test('a waiver clears a failure, accepts only what it names, and ends when revoked or expired', async () => {
  const { waive, node, call, get, clock } = await failedFleet();
  await waive({ part: 'rail 2' });
  expect((await node()).status).toBe('fail');

  await waive({ part: 'mlx5_5:1' });
  expect(await node()).toMatchObject({
    status: 'inconclusive',
    gate: 'allow',
    findings: [{ code: 'rail.bandwidth', severity: 'warn', message: expect.stringContaining('waived by buyer') }],
    waivers: [{ findings: [] }, { reason: 'cable on order', findings: [{ severity: 'fail', rail: 3 }] }],
  });

  const { body: rest } = await waive({ codes: (await node()).unmeasured.map(({ check }) => check) });
  expect(await node()).toMatchObject({ status: 'pass', accepted: true, unmeasured: [] });
  await call('DELETE', `/v1/waivers/${rest.id}`);
  expect((await node()).status).toBe('inconclusive');

  clock.advance(DAY_MS);
  expect(await node()).toMatchObject({ status: 'fail', gate: 'deny', waivers: [] });
  expect([(await get('/v1/waivers')).waivers.length, (await get('/v1/waivers?all=true')).waivers.length]).toEqual([
    0, 3,
  ]);
});

test('a waiver needs known nodes and codes, an author, a reason and a future expiry', async () => {
  const { waive, get, call } = await failedFleet();
  for (const [changes, status, cause] of [
    [{ nodes: 'gpu9' }, 422, 'gpu9'],
    [{ codes: ['rail.bandwith'] }, 422, 'rail.bandwith'],
    [{ author: ' ' }, 400, 'author'],
    [{ reason: undefined }, 400, 'reason'],
    [{ expiresAt: '2020-01-01T00:00:00Z' }, 422, 'has passed'],
    [{ expiresAt: 'soon' }, 400, 'expiresAt'],
  ])
    expect(await waive(changes)).toMatchObject({ status, body: { detail: expect.stringContaining(cause) } });
  expect((await get('/v1/waivers?all=true')).waivers).toEqual([]);
  expect((await call('DELETE', '/v1/waivers/w-0')).status).toBe(404);
});

test('waiving every check does not accept a node of which nothing was measured', async () => {
  const wrapAgent = (agent) => ({ ...agent, probe: () => Promise.reject(new AgentError('unreachable', 'down')) });
  const { records } = await simulate({ nodes: 1 }, { wrapAgent, profile: { extends: 'h800-sxm' } });
  const waivers = [{ codes: [...waivableCodes(CATALOGUE)], author: 'buyer' }];
  const context = {
    nowMs: Date.now(),
    simulated: true,
    scope: 'fleet',
    catalogue: CATALOGUE,
    gateRequires: 'not-failed',
    waivers,
  };
  expect(verdictOf('gpu0001', records.get('gpu0001'), context).status).toBe('inconclusive');
});

test('an expiry is a duration or a time, and nothing that could be read two ways', () => {
  expect(parseMoment('--until', '90m', 0)).toBe('1970-01-01T01:30:00.000Z');
  expect(parseMoment('--until', '2027-03-01 18:00+08:00')).toBe('2027-03-01T10:00:00.000Z');
  expect(parseMoment('--until', '2027-03-01')).toBe(new Date(2027, 2, 1, 23, 59, 59).toISOString());
  for (const text of ['01/02/2027', '2027-02-30', '2027-03-01 25:00', '4', '999999999d', ''])
    expect(() => parseMoment('--until', text)).toThrow('--until needs');
});
