// A database from a newer version, skewed clocks and expired certificates, with real processes.

import { X509Certificate } from 'node:crypto';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { openAuthority } from '../../server/auth/authority.ts';
import { openStore } from '../../server/store/store.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { signingRequest } from '../support/certificates.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { createSandbox } from '../support/processes.ts';

function setUp() {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  /** Moves the time that a process's own code sees. TLS keeps the real one, and so stands for the other side's. */
  const skewed = (days: number) => {
    const file = sandbox.write(`skew${days}.mjs`, `const { now } = Date; Date.now = () => now() + ${days * DAY_MS};`);
    return { NODE_OPTIONS: `--import=${pathToFileURL(file)}` };
  };
  return { ...sandbox, skewed, at: (name) => join(sandbox.dir, name) };
}

const SERVER = ['server', '--data-dir', 'server', '--listen', '127.0.0.1:0'];

test('a database from a newer version is refused, and not touched', async () => {
  const { run, at } = setUp();
  mkdirSync(at('server'));
  openStore(at('server/gpugate.db'), false).close();
  const db = new Database(at('server/gpugate.db'));
  db.pragma('user_version = 999');
  db.close();
  const before = readFileSync(at('server/gpugate.db'));
  expect(await run(SERVER)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^gpugate: .*from a newer gpugate.*install that version.*\n$/),
  });
  expect(readFileSync(at('server/gpugate.db')).equals(before)).toBe(true);
});

test("[long] an agent's certificate that has expired, or is dated ahead, is renewed with no token; doctor names a skewed clock", async () => {
  const { startServer, run, write, at, skewed } = setUp();
  const server = await startServer();
  await (await server.startAgent('n1')).stop();
  write('join.token', 'gone');
  const csrPem = await signingRequest(readFileSync(at('n1/agent.key'), 'utf8'));

  for (const issuedDays of [-100, 30]) {
    const authority = await openAuthority(openDataDir(at('server')), manualClock(Date.now() + issuedDays * DAY_MS));
    write('n1/agent.pem', await (await authority.readSigningRequest(csrPem)).issueFor('n1'));
    await (await server.startAgent('n1')).stop();
    const { validFrom, validTo } = new X509Certificate(readFileSync(at('n1/agent.pem')));
    expect([Date.parse(validFrom) < Date.now(), Date.parse(validTo) > Date.now() + 80 * DAY_MS]).toEqual([true, true]);
  }

  await server.startAgent('n1', [], skewed(400));
  const { code, stdout } = await run(['doctor', '--json'], { ...server.env, PATH: at('no-slurm') });
  expect([code, JSON.parse(stdout).ailments]).toEqual([
    1,
    expect.arrayContaining([expect.objectContaining({ node: 'n1', code: 'clock.node', severity: 'fail' })]),
  ]);
});

test('[long] a server whose clock is wrong at its start, even its first, has certificates that hold', async () => {
  const { start, run, at, skewed } = setUp();
  async function statusOfServerWith(env) {
    const server = start(['server', '--data-dir', 'server', '--listen', '0.0.0.0:0'], env);
    const [, port] = await server.printed(/"url":"https:[^"]+:(\d+)"/);
    const token = readFileSync(at('server/admin.token'), 'utf8');
    const result = await run(['token', 'list'], {
      GPUGATE_URL: `https://127.0.0.1:${port}`,
      GPUGATE_TOKEN: token,
      GPUGATE_CA: at('server/ca.pem'),
    });
    await server.stop();
    return result;
  }
  for (const days of [365, -20 * 365, 0]) expect((await statusOfServerWith(skewed(days))).code).toBe(0);
});

test("the site's own expired certificate is refused at the start", async () => {
  const { run, write, at } = setUp();
  const authority = await openAuthority(openDataDir(at('site')), manualClock(Date.now() - 31 * 365 * DAY_MS));
  const { certificatePem, keyPem } = await authority.issueHttps(['localhost']);
  const flags = ['--tls-cert', write('cert', certificatePem), '--tls-key', write('key', keyPem)];
  expect(await run([...SERVER, ...flags])).toMatchObject({ code: 2, stderr: expect.stringMatching(/cert expired at/) });
});
