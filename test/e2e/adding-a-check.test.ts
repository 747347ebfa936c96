import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { EVENTUALLY } from '../support/clock.ts';
import { restOf } from '../support/fleet.ts';
import { writeHostRoot } from '../support/host-root.ts';

const SOURCE = 'agent cli docs proto scripts server shared sim buf.yaml buf.gen.yaml package.json tsconfig.json';
const MANUAL = readFileSync('docs/adding-a-check.md', 'utf8');

describe("[long] the manual's examples", () => {
  let cwd: string;
  const read = (file) => readFileSync(join(cwd, file), 'utf8');
  const write = (file, text) => {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text);
  };
  const compile = () => spawnSync('npm', ['run', '--silent', 'typecheck'], { cwd, encoding: 'utf8' }).stdout;

  /** Each group of added lines goes after the line before it. */
  function patch(file, diff) {
    for (const [, before, added] of diff.matchAll(/^ (.*\n)((?:\+.*\n)+)/gm)) {
      const parts = read(file).split(`\n${before}`);
      expect(parts, `${before} in ${file}`).toHaveLength(2);
      write(file, parts.join(`\n${before}${added.replace(/^\+/gm, '')}`));
    }
  }

  beforeAll(() => {
    cwd = mkdtempSync(join(tmpdir(), 'gpugate-test-'));
    for (const each of SOURCE.split(' ')) cpSync(each, join(cwd, each), { recursive: true });
    symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
    for (const [, file, source] of MANUAL.matchAll(/Write\s`(\S+)`:\s+```ts\n(.+?)```/gs)) write(file, source);
    for (const [, file, diff] of MANUAL.matchAll(/^--- (\S+)\n((?:[ +].*\n)+)/gm)) patch(file, diff);
    for (const script of ['generate', 'build']) execFileSync('npm', ['run', script], { cwd });
  });
  afterAll(() => rmSync(cwd, { recursive: true, force: true }));

  test('compile, change one file of the server, and enter the manual', () => {
    expect(compile()).toBe('');
    expect(new Set(MANUAL.match(/(?<=^--- )server\S+/gm))).toEqual(new Set(['server/engine/catalogue.ts']));
    expect(read('docs/checks.md')).toContain('| `host.uptime` | The node has been up for too long. | Reboot it. |');
    expect(read('docs/checks.md')).toContain('| `host.cpu-rate` | The CPU is slow. |');
    expect(read('docs/profile-keys.md')).toContain('`host.maxUptimeDays`');
    expect(read('docs/profile-keys.md')).toContain('`host.minEventsPerSecond`');
  });

  test('give a working check', () => {
    const { flags, env } = writeHostRoot(join(cwd, 'root'));
    function check(maxUptimeDays) {
      write('p.json', JSON.stringify({ name: 'p', host: { maxUptimeDays } }));
      const args = ['dist/gpugate.js', 'check', '--probes-only', '--json', '--profile', 'p.json', ...flags];
      const { status, stdout } = spawnSync(process.execPath, args, { cwd, env, encoding: 'utf8' });
      return [status, JSON.parse(stdout).findings];
    }
    expect(check(30)).toEqual([0, []]);
    expect(check(0.05)).toMatchObject([1, [{ code: 'host.uptime', severity: 'fail', observed: 0.06, expected: 0.05 }]]);
  });

  test('give a benchmark whose figures are judged, and shown in the report, the pages and the metrics', async () => {
    write('fleet.json', '{"nodes": 2}');
    const demo = spawn(process.execPath, ['dist/gpugate.js', 'demo', '--scenario', 'fleet.json'], { cwd });
    onTestFinished(() => void demo.kill());
    let said = '';
    demo.stdout.on('data', (chunk) => (said += chunk));
    const [, url, token] = await vi.waitUntil(() => /GPUGATE_URL=(\S+) GPUGATE_TOKEN=(\S+)/.exec(said), EVENTUALLY);
    expect(token, 'it can sign a delivery').toMatch(/^gg_admin_/);
    const { run, get } = restOf({ url, adminToken: token });
    const runWith = (minEventsPerSecond) =>
      run({ nodes: 'gpu[0001-0002]', profile: { name: 'p', extends: 'h800-sxm', host: { minEventsPerSecond } } });

    const { id, accepted } = await runWith(1000);
    expect(accepted).toBe(true);
    expect((await get(`/v1/runs/${id}/report?format=json`)).measures).toContainEqual(
      expect.objectContaining({
        id: 'host.cpu-rate/eventsPerSecond',
        values: { gpu0001: { '': 1234.5 }, gpu0002: { '': 1234.5 } },
      }),
    );
    expect(await get(`/v1/runs/${id}/report?format=html`)).toContain('One core: prime search');
    expect(await get('/metrics')).toMatch(
      /^gpugate_figure\{node="gpu0001",measure="host.cpu-rate\/eventsPerSecond",unit="events\/s".*\} 1234.5$/m,
    );
    const signIn = {
      method: 'POST',
      body: new URLSearchParams({ token }),
      headers: { origin: url },
      redirect: 'manual',
    };
    const cookie = (await fetch(`${url}/ui/sign-in`, signIn)).headers.get('set-cookie').split(';')[0];
    const page = await (await fetch(`${url}/ui/nodes/gpu0001`, { headers: { cookie } })).text();
    expect(page).toMatch(/One core: prime search.*1,?23[45]/s);

    expect((await runWith(2000)).nodes[0]).toMatchObject({
      status: 'fail',
      findings: [{ code: 'host.cpu-rate', observed: 1235, expected: 2000, unit: 'events/s' }],
    });
  });

  const FOLDER = 'server/engine/benchmarks/cpu-rate';
  test.each([
    ['its estimate', `${FOLDER}/index.ts`, '  seconds: () => 2,\n', '', /'seconds' is missing/],
    ['its own kind of task', `${FOLDER}/index.ts`, "kind: 'sysbench'", "kind: 'dcgm'", /"dcgm".*"sysbench"/],
    ['its peers', `${FOLDER}/task.ts`, / {2}peersOf.*\n/, '', /'peersOf' is missing/],
    ["the agent's case", 'agent/peers/session.ts', / {4}case 'sysbench':\n.*\n/, '', /lacks ending return/],
  ])('do not compile without %s', (_, file, piece, instead, error) => {
    const whole = read(file);
    onTestFinished(() => write(file, whole));
    write(file, whole.replace(piece, instead));
    expect(compile()).toMatch(error);
  });
});
