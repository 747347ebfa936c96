// A real server and eight real agents, killed, frozen, cut off and out of disk. Needs root, iproute2, iperf3, ping and curl.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { range } from '../../shared/collections.ts';
import { MiB } from '../../shared/units.ts';
import { cancelAtEveryStage } from './cancels.ts';
import { type Cases, runCases, until, verdictsOf } from './cases.ts';
import { startTcpFleet } from './tcp-fleet.ts';

const NODES = range(8).map((index) => `n${index + 1}`);
const ALL_PASS = Object.fromEntries(NODES.map((node) => [node, 'pass']));
const SEED = process.env.GPUGATE_SEED ?? '1';
const KILLS = 6;
/** A little longer than a round. */
const LONGEST_WAIT_MS = 10_000;

const fleet = await startTcpFleet(NODES, undefined, (dir) => {
  mkdirSync(join(dir, 'server'));
  execFileSync('mount', ['-n', '-t', 'tmpfs', '-o', 'size=32m,mode=700', 'data', join(dir, 'server')]);
});
const { dir } = fleet.sandbox;

const attemptsOf = async (id: string) =>
  (
    await fleet.call(
      'GET',
      `/v1/runs/${id}/attempts`,
      z.object({ attempts: z.array(z.looseObject({ id: z.string() })) }),
    )
  ).attempts;
const isInTransfer = (node: string) => fleet.toolsOn(node).some(({ args }) => args.includes('-J'));

function assertNothingLeft(nodes = NODES) {
  assert.deepEqual(
    nodes.filter((node) => existsSync(join(dir, node, 'lease.sock'))),
    [],
    'no lease is left',
  );
  assert.deepEqual(nodes.flatMap(fleet.toolsOn), [], 'no tool is left');
}

async function restartServer(signal: NodeJS.Signals) {
  await fleet.server.stop(signal);
  await fleet.startServer();
}

const CASES: Cases = {
  async 'after kill -9 at seeded points, a run goes on with every result that it had shown, and none twice'() {
    for (let kills = 0; kills < KILLS; ) {
      const { id } = await fleet.startRun();
      const shown = [];
      for (; kills < KILLS && (await fleet.runOf(id)).state === 'running'; kills++) {
        const share = createHash('sha256').update(`${SEED} ${kills}`).digest().readUInt16BE() / 2 ** 16;
        await delay(share * LONGEST_WAIT_MS);
        shown.push(...(await attemptsOf(id)));
        console.log(`  killed in ${JSON.stringify((await fleet.runOf(id)).progress)}`);
        await restartServer('SIGKILL');
      }
      const run = await fleet.ended({ id });
      const attempts = await attemptsOf(id);
      assert.deepEqual([verdictsOf(run), run.pairRounds], [ALL_PASS, 2]);
      for (const each of shown)
        assert.deepEqual(
          attempts.filter((attempt) => attempt.id === each.id),
          [each],
        );
      assertNothingLeft();
    }
  },

  async 'a server that is killed in the last stage leaves no lease, though it needs none again'() {
    const { id } = await fleet.startRun();
    await fleet.server.printed(new RegExp(`"run":"${id}"[^\\n]*"stage":"closing"`));
    await restartServer('SIGKILL');
    assert.deepEqual(verdictsOf(await fleet.ended({ id })), ALL_PASS);
    assertNothingLeft();
  },

  async 'of rival runs one starts, a retried request starts no other even after a crash, and a cancel frees the nodes'() {
    const starts = await Promise.allSettled(
      range(6).map((key) => fleet.startRun({}, { 'idempotency-key': `key ${key}` })),
    );
    const outcomes = starts.map((each) => (each.status === 'fulfilled' ? 202 : each.reason.status));
    assert.deepEqual(outcomes.toSorted(), [202, 409, 409, 409, 409, 409]);
    const winner = outcomes.indexOf(202);
    await restartServer('SIGKILL');
    const again = await fleet.startRun({}, { 'idempotency-key': `key ${winner}` });
    assert.equal(again.id, starts[winner].value.id);
    await until('a transfer has started', () => NODES.some(isInTransfer));
    await fleet.cli('cancel', again.id);
    assert.deepEqual(verdictsOf(await fleet.runOf(again.id)), ALL_PASS, 'the earlier passes stand');
    assertNothingLeft();
  },

  'a cancel at any stage frees every node, and fails no healthy one': cancelAtEveryStage,

  async 'on a full disk the gate still answers and learns, and a run waits and then goes on'() {
    // A clean stop removes the write-ahead log, whose old pages could be reused without any free space.
    await restartServer('SIGTERM');
    const started = await fleet.startRun();
    await until('a transfer has started', () => NODES.some(isInTransfer));
    const filler = join(dir, 'server/filler');
    assert.throws(() => writeFileSync(filler, Buffer.alloc(32 * MiB)), { code: 'ENOSPC' });

    try {
      const isWaiting = async () =>
        /waits for the database: .*full/.test((await fleet.runOf(started.id)).reasons.join());
      await until('the run waits', isWaiting, { seconds: 60, everyMs: 200 });
      const refused = await fleet.cli('maintenance', 'n1', '--until', '1h');
      assert.equal(refused.code, 3);
      assert.match(refused.stderr, /full/);
      fleet.logXid('n8', 79);
      await until('n8 is denied', async () => (await fleet.gateOf('n8')).startsWith('deny kernel.xid'));
      assert.equal(await fleet.gateOf('n1'), 'allow\n');
    } finally {
      rmSync(filler);
    }

    assert.deepEqual(verdictsOf(await fleet.ended(started)), { ...ALL_PASS, n8: 'fail kernel.xid' });
    assertNothingLeft();
    await fleet.agents.get('n8').stop();
    await restartServer('SIGKILL');
    assert.deepEqual([(await fleet.nodeOf('n8')).status, (await fleet.nodeOf('n1')).maintenance], ['fail', undefined]);
    fleet.boot('n8');
    await fleet.startAgent('n8');
    // A fault under load takes a retest as well as a reboot.
    assert.deepEqual((await fleet.ended(await fleet.startRun({ nodes: ['n7', 'n8'] }))).reasons, []);
  },

  async 'agents that are killed, restarted, frozen or cut off in mid-benchmark get no partner blamed, and the run ends'() {
    const started = await fleet.startRun();
    await until('transfers have started', () =>
      range(4).every((pair) => NODES.slice(2 * pair, 2 * pair + 2).some(isInTransfer)),
    );
    process.kill(fleet.agents.get('n5').pid, 'SIGSTOP');
    execFileSync('ip', ['link', 'set', 'to-n8', 'down']);
    await Promise.all(['n1', 'n4'].map((node) => fleet.agents.get(node).stop('SIGKILL')));
    await fleet.startAgent('n4');

    const lost = ['n1', 'n5', 'n8'];
    const verdicts = verdictsOf(await fleet.ended(started, 600));
    assert.deepEqual(verdicts, {
      ...ALL_PASS,
      ...Object.fromEntries(lost.map((node) => [node, 'inconclusive agent.unreachable'])),
    });
    for (const node of lost) assert.ok((await fleet.nodeOf(node)).silent, `${node} is shown as silent`);
    assertNothingLeft(['n2', 'n3', 'n6', 'n7']);

    process.kill(fleet.agents.get('n5').pid, 'SIGCONT');
    execFileSync('ip', ['link', 'set', 'to-n8', 'up']);
    for (const node of ['n5', 'n8'])
      await until(`${node} is heard again`, async () => !(await fleet.nodeOf(node)).silent, {
        seconds: 90,
        everyMs: 200,
      });
  },
};

await runCases(CASES, async () => {
  await fleet.server.stop('SIGKILL');
  execFileSync('umount', ['-n', join(dir, 'server')]);
  await fleet.sandbox.close();
});
