import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { serverConfigSchema } from '../../server/config.ts';
import { FORMATS } from '../../server/notify/formats.ts';
import { range } from '../../shared/collections.ts';
import { liveFleetOf } from '../support/live.ts';

/** `answer` gives a status, or nothing to leave the post unanswered. */
async function receiverOf(answer = (_body) => 200) {
  const posts = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const status = answer(body);
    posts.push({ status, body, headers: request.headers });
    if (status) response.writeHead(status).end('{"code": 19021}');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const taken = () => posts.filter(({ status }) => status === 200).map(({ body }) => JSON.parse(body).changes);
  return { posts, taken, url: `http://me:hush@127.0.0.1:${server.address().port}/hush` };
}

test('changes go out as one signed post, whatever another receiver does, and no log shows an address', async () => {
  const [good, stuck, refusing] = [await receiverOf(), await receiverOf(() => undefined), await receiverOf(() => 500)];
  const notify = [{ url: stuck.url }, { url: refusing.url }, { url: good.url, secret: 'key' }];
  const lines = [];
  const fleet = await liveFleetOf(
    { nodes: 3 },
    { config: { notify }, log: pino({}, { write: (line) => lines.push(line) }) },
  );
  for (const number of [1, 2, 3]) fleet.machine(number).xid(79);
  await fleet.eventually(() => expect(fleet.denied()).toHaveLength(3));
  await fleet.ticking(() => expect([good.posts.length, refusing.posts.length > 1]).toEqual([1, true]), 1000);

  const [{ body, headers }] = good.posts;
  expect(JSON.parse(body)).toEqual(await fleet.get('/v1/changes'));
  expect(headers).toMatchObject({
    'gpugate-signature': `sha256=${createHmac('sha256', 'key').update(body).digest('hex')}`,
    authorization: `Basic ${btoa('me:hush')}`,
  });
  expect(lines.filter((line) => line.includes('was not taken'))).toEqual([expect.stringContaining('HTTP 500')]);
  expect(lines.join()).not.toContain('hush');
});

test("a receiver that is down across the server's restart misses nothing, and gets it in order, in posts that fit", async () => {
  let isUp = false;
  const receiver = await receiverOf((body) => (!isUp ? 503 : JSON.parse(body).changes.length > 2 ? 413 : 200));
  const fleet = await liveFleetOf({ nodes: 3 }, { config: { notify: [{ url: receiver.url }] } });
  await fleet.run({ nodes: fleet.all, plan: 'quick' });
  await fleet.ticking(() => expect(receiver.posts).not.toEqual([]), 1000);
  await fleet.restartServer();
  await fleet.call('POST', '/v1/quarantine', { nodes: 'gpu0002', reason: 'r' });
  isUp = true;
  const { changes } = await fleet.get('/v1/changes');
  expect(changes.map(({ node, state }) => node ?? state)).toEqual(['gpu0001', 'gpu0002', 'gpu0003', 'done', 'gpu0002']);
  await fleet.ticking(() => expect(receiver.taken().flat()).toEqual(changes), 5000);
});

test('a sample tells how each receiver took it, even one that answers 200 to what it refuses', async () => {
  const { url } = await receiverOf();
  const fleet = await liveFleetOf(
    { nodes: 1 },
    { config: { notify: ['slack', 'feishu'].map((format) => ({ url, format })) } },
  );
  expect((await fleet.call('POST', '/v1/notify/test')).body.receivers).toEqual([
    { format: 'slack', failure: null },
    { format: 'feishu', failure: "Feishu's code 19021" },
  ]);
});

const failed = (node, message = 'mlx5_0:1 is DOWN') => ({
  id: 1,
  node,
  from: 'pass',
  to: 'fail',
  gate: 'deny',
  findings: [{ code: 'rdma.port-down', message }],
});
const bodyOf = (format, changes, receiver = {}) =>
  JSON.parse(FORMATS[format](changes, { url: 'http://x', ...receiver }, 1e12).body);

test("a dead switch is one line, and tools' text calls nobody", () => {
  expect(
    bodyOf(
      'slack',
      range(32).map((at) => failed(`gpu${at + 10}`)),
    ).text,
  ).toBe('gpugate\ngpu[10-41]: fail (was pass), denied: rdma.port-down; on gpu10, mlx5_0:1 is DOWN');
  const rude = [failed('gpu1', '<!channel> @here <at user_id="all"></at>\n&')];
  for (const said of [bodyOf('slack', rude).text, bodyOf('feishu', rude).content.text])
    expect(said).not.toMatch(/<|@here|\n&/);
});

test("Feishu's signature is of nothing, under the time and the secret", () => {
  expect(bodyOf('feishu', [failed('gpu1')], { secret: 'demo' })).toMatchObject({
    timestamp: '1000000000',
    sign: 'PCQbpNcu7mZ9EfPBbtYnRSMKnBelQRiKUQ2Tk7busP8=',
  });
});

test("Alertmanager gets a trouble's last state, and nothing of what is no trouble", () => {
  const mended = { ...failed('gpu1'), from: 'fail', to: 'pass' };
  const alerts = bodyOf('alertmanager', [failed('gpu1'), mended, { id: 3, cap: 'exceeded', failed: 9, limit: 5 }]);
  expect(alerts.map(({ labels, endsAt }) => [labels.alertname, Date.parse(endsAt) > 1e12])).toEqual([
    ['GpugateNodeFailed', false],
    ['GpugateCapExceeded', true],
  ]);
  expect(FORMATS.alertmanager([{ id: 1, run: 'r' }], { url: 'http://x' }, 0)).toBeNull();
  expect(serverConfigSchema.safeParse({ notify: [{ url: 'file:///etc/passwd' }] }).success).toBe(false);
});
