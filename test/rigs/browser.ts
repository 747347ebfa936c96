// The dashboard and the report in a real Chromium, and the files meant for promtool, curl, jq and openssl in those tools.
// Give a folder as an argument to get a picture of every page.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { copyFileSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import axe from 'axe-core';
import { z } from 'zod';
import { createClient } from '../../cli/client.ts';
import { range, unique } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { DAY_MS } from '../../shared/units.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { DEMO_SCENARIO, nodeName } from '../../sim/scenario.ts';
import { openBrowserOn, saveScreenshots } from '../support/browser.ts';
import { HOSTILE, printing, vendorCsvOf, withHostileText } from '../support/deliveries.ts';
import { createSandbox } from '../support/processes.ts';
import { runCases, until } from './cases.ts';

const [pictures] = process.argv.slice(2);
const sandbox = createSandbox();
const dataDir = join(sandbox.dir, 'server');
const log = createLog('error');

// While this is pending, the all-node stage waits, so that a run can be watched.
let held = Promise.resolve();
const edits = {};
const kernel = { follower: null };
const wrapHost = (host, name) => ({
  ...printing(edits)(host, name),
  ...(name === 'gpu0002' && {
    followKernelLog(follower) {
      kernel.follower = follower;
      return () => {};
    },
  }),
  startWorker(env) {
    const worker = host.startWorker(env);
    return {
      ...worker,
      request: async (message, call) =>
        (message.ranks > 8 ? held : Promise.resolve()).then(() => worker.request(message, call)),
    };
  },
});
const fleet = await startSimFleet(DEMO_SCENARIO, { dataDir, log, wrapHost });
const client = createClient({ url: fleet.url, token: fleet.adminToken });
const browser = await openBrowserOn(fleet.url);
const token = await client.createToken('read');
const post = (path, body) => client.call('POST', path, z.any(), body);
const ended = (id) =>
  until('the run ends', async () => (await client.run(id)).state !== 'running', { seconds: 300, everyMs: 200 });
let runId: string;

/** Without blocking, since the server is in this process. */
const tool = (program: string, args: string[], { input = '', ...options } = {}) =>
  new Promise<{ code: number; output: string }>((done) => {
    const child = execFile(program, args, { cwd: sandbox.dir, ...options }, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, output: stdout + stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });

async function succeeds(program: string, args: string[], options = {}): Promise<string> {
  const { code, output } = await tool(program, args, options);
  assert.equal(code, 0, `${program} ${args.join(' ')}: ${output}`);
  return output;
}

const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

await runCases(
  {
    async 'a run is watched to its end, with its heatmap, and without a reload'() {
      let release: () => void;
      held = new Promise((resolve) => {
        release = resolve;
      });
      await post('/v1/deliveries', {
        name: 'po-17',
        vendorCsv: vendorCsvOf(17).replace(/(gpu0011,\w+,)\w+/, '$11650000000001'),
        profile: 'h800-sxm',
        minAllNodesGBps: 160,
        description: 'Order 17, first shipment',
      });
      runId = (await post('/v1/deliveries/po-17/runs', {})).id;
      const page = await browser.signedIn(token);
      try {
        await page.getByRole('link', { name: `Run ${runId}` }).click();
        await page.getByText(/Round \d+, NCCL over all nodes/).waitFor();
        await page
          .getByRole('img', { name: /Heatmap of rail 5/ })
          .first()
          .waitFor();
        if (pictures) await page.screenshot({ path: join(pictures, 'run-live.png'), fullPage: true });
        await page.evaluate(() => Object.assign(window, { isSamePage: true }));
      } finally {
        release();
      }
      await page.getByText('Not accepted').first().waitFor();
      assert.equal(await page.evaluate(() => window.isSamePage), true);
      assert.match(await page.locator('#pairs').innerText(), /Rail 5[\s\S]*?Faults: gpu\[0003,0009,0012\]/);
      await page.close();
    },

    async "the keyboard alone goes from signing in to a failed node's raw output"() {
      const page = await browser.newPage();
      await page.goto('/');
      await page.locator('#token:focus').waitFor();
      await page.keyboard.type('wrong\n');
      assert.match(await page.getByRole('alert').innerText(), /refused the token/);
      await page.locator('#token:focus').waitFor();
      await page.keyboard.type(`${token}\n`);
      await page.waitForURL('/ui');

      const tabTo = async (label: RegExp) => {
        for (let presses = 0; !label.test(await focused(page)); presses++) {
          assert.ok(presses < 30, `Tab does not reach ${label}`);
          await page.keyboard.press('Tab');
        }
      };
      await tabTo(/^gpu0001: pass$/);
      for (const [key, label] of [
        ['ArrowRight', 'gpu0002: pass'],
        ['ArrowDown', 'gpu0004: pass'],
        ['Home', 'gpu0001: pass'],
        ['N', 'gpu0003: fail'],
        ['Home', 'gpu0001: pass'],
        ['n', 'gpu0003: fail'],
      ]) {
        await page.keyboard.press(key);
        assert.equal(await focused(page), label);
      }
      assert.equal(await page.locator('a.tile[tabindex="0"]').count(), 1);
      await page.keyboard.press('Enter');
      await page.waitForURL('/ui/nodes/gpu0003');
      assert.match(
        await page.locator('#findings').innerText(),
        /rail\.bandwidth[\s\S]*mlx5_9:1[\s\S]*Required\s+42\.5 GB\/s/,
      );
      assert.match(await page.locator('#history').innerText(), new RegExp(runId));
      await tabTo(/^attempt \d/);
      await page.keyboard.press('Enter');
      await page.waitForURL(/attempts/);
      assert.match(await page.locator('pre').first().innerText(), /via NET\/IB\/0\/GDRDMA/);
      await page.close();
    },

    async 'filters work with no script, and every status has a sign of its own'() {
      const page = await browser.signedIn(token, { javaScriptEnabled: false });
      assert.deepEqual(unique((await page.locator('a.tile').allInnerTexts()).map((text) => text[0])), [
        '✓',
        '✕',
        '≠',
        '?',
      ]);
      await page.getByRole('link', { name: '4 fail' }).click();
      await page.waitForURL(/status=fail/);
      await page.getByLabel('Nodes').fill('gpu[0001-0008]');
      await page.keyboard.press('Enter');
      await page.waitForURL(/find=/);
      assert.deepEqual(await page.locator('a.tile').allInnerTexts(), ['✕ gpu0003', '✕ gpu0006']);
      await page.close();
    },

    async 'with racks imported, the grid is by rack, or by leaf if asked'() {
      const places = range(16).map((at) => ({ node: nodeName(at + 1), rack: `R${at >> 3}`, leaf: `leaf${at >> 2}` }));
      await post('/v1/topology', { places });
      const page = await browser.signedIn(token);
      assert.deepEqual(await page.locator('.group .name').allInnerTexts(), ['R0', 'R1']);
      await page.goto('/ui?by=leaf');
      assert.equal(await page.locator('.group').count(), 4);
      await page.close();
    },

    async "the demo's link signs in, and a session ends with its token or at signing out"() {
      const made = await post('/v1/tokens', { role: 'read' });
      const page = await browser.newPage();
      await page.goto(`/ui/sign-in?next=//elsewhere.invalid#token=${made.token}`, { waitUntil: 'commit' });
      await page.waitForURL('/ui');
      assert.equal((await page.request.get('/v1/nodes')).status(), 401);
      await client.call('DELETE', `/v1/tokens/${made.id}`, z.unknown());
      await page.waitForURL(/sign-in/);
      // In the tab that is already there, and on to a page that no longer changes.
      const next = await post('/v1/tokens', { role: 'read' });
      await page.locator('#token').waitFor();
      await page.evaluate((hash) => Object.assign(location, { hash }), `token=${next.token}`);
      await page.waitForURL('/ui');
      await page.goto(`/ui/runs/${runId}/attempts/0.0`);
      await client.call('DELETE', `/v1/tokens/${next.id}`, z.unknown());
      await page.waitForURL(/sign-in/);
      await page.close();

      const other = await browser.signedIn(token);
      await other.getByRole('button', { name: 'Sign out' }).click();
      await other.waitForURL(/sign-in/);
      await other.goto(`/ui/runs/${runId}/report`);
      await other.getByLabel('Token').waitFor();
      await other.close();
    },

    async 'the printed report gives the verdict on its first page, and has every section'() {
      const page = await browser.signedIn(token);
      const file = sandbox.write('report.html', await (await page.request.get('/ui/deliveries/po-17/report')).text());
      await page.goto(pathToFileURL(file).href);
      await page.pdf({ path: join(sandbox.dir, 'report.pdf'), format: 'A4' });
      const [first, ...rest] = (await succeeds('pdftotext', ['-layout', 'report.pdf', '-'])).split('\f');
      assert.match(first, /Simulated[\s\S]*Not accepted[\s\S]*4 nodes failed[\s\S]*never appeared: gpu0017/);
      assert.match(
        rest.join(),
        /^\s*Parts to repair[\s\S]*Measurements[\s\S]*Pairs[\s\S]*message size[\s\S]*Inventory[\s\S]*Not tested[\s\S]*Waivers[\s\S]*rails\.minShare\s+0\.85/,
      );
      await page.close();
    },

    async 'axe finds nothing serious on any page, light or dark, and a phone needs no scrolling sideways'() {
      const expiresAt = new Date(Date.now() + DAY_MS).toISOString();
      const waiver = await post('/v1/waivers', {
        nodes: 'gpu0003',
        codes: ['rail'],
        author: 'Site operations',
        reason: 'cable on order',
        expiresAt,
      });
      await post('/v1/maintenance', { nodes: 'gpu0010', until: expiresAt, note: 'firmware' });
      const [, attempt] = /attempt (\S+):/.exec((await client.nodes())[2].findings[0].evidence[0]);
      const paths = {
        fleet: '/ui',
        fabric: '/ui/fabric',
        repairs: '/ui/repairs',
        node: '/ui/nodes/gpu0006',
        'held-up': '/ui/nodes/gpu0013',
        attempt: `/ui/runs/${runId}/attempts/${attempt}`,
        runs: '/ui/runs',
        run: `/ui/runs/${runId}`,
        deliveries: '/ui/deliveries',
        delivery: '/ui/deliveries/po-17',
        absent: '/ui/nodes/gpu0017',
        report: '/ui/deliveries/po-17/report',
        ticket: '/ui/nodes/gpu0009/report',
      };
      const faults = [];
      for (const [width, colorScheme] of [
        [1280, 'light'],
        [390, 'dark'],
        ...(pictures
          ? [
              [1280, 'dark'],
              [390, 'light'],
            ]
          : []),
      ]) {
        const page = await browser.signedIn(fleet.adminToken, { viewport: { width, height: 800 }, colorScheme });
        for (const [name, path] of Object.entries(paths)) {
          await saveScreenshots(page, pictures, { [`${name}-${width}-${colorScheme}`]: path });
          await page.evaluate(axe.source);
          const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ['violations'] }));
          const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
          const small = await page.evaluate(() => {
            const controls = [...document.querySelectorAll('button, select, input, .button')].filter((each) =>
              each.checkVisibility(),
            );
            const wide = [document.documentElement, ...document.querySelectorAll('.cards, .overview .scroll')].filter(
              (each) => each.scrollWidth > each.clientWidth,
            );
            return innerWidth > 640
              ? []
              : [...controls.filter((each) => each.offsetHeight < 44), ...wide].map((each) =>
                  each.outerHTML.slice(0, 60),
                );
          });
          faults.push(
            ...[...serious.map(({ id, nodes }) => `${id} ${nodes[0].html}`), ...small].map(
              (fault) => `${name} at ${width}: ${fault}`,
            ),
          );
        }
        await page.close();
      }
      await client.call('DELETE', `/v1/waivers/${waiver.id}`, z.unknown());
      assert.deepEqual(faults, []);
    },

    async 'markup in tool output and notes stays text on every page'() {
      edits.gpu0001 = withHostileText;
      const { run } = await post('/v1/nodes/gpu0001/repaired', { note: HOSTILE });
      await ended(run.id);
      await client.call('PATCH', '/v1/deliveries/po-17', z.unknown(), { description: HOSTILE });
      const page = await browser.signedIn(token);
      const ofRun = ['', '/report', '/attempts/0.0'].map((path) => `/ui/runs/${run.id}${path}`);
      for (const path of [
        '/ui',
        '/ui/nodes/gpu0001',
        '/ui/deliveries/po-17',
        '/ui/deliveries/po-17/report',
        ...ofRun,
        `/ui/nodes/${encodeURIComponent(HOSTILE)}`,
      ]) {
        await page.goto(path);
        assert.ok((await page.locator('main').textContent()).includes('<img src=x onerror='), path);
        assert.equal(await page.locator('img').count(), 0, path);
      }
      await page.close();
      assert.deepEqual(browser.complaints, []);
    },

    async 'promtool accepts the metrics, the alert rules and the queries of the Grafana file'() {
      const input = await (
        await fetch(`${fleet.url}/metrics`, { headers: { authorization: `Bearer ${token}` } })
      ).text();
      assert.match(input, /^gpugate_fabric_findings\{code="fabric.uplink",leaf="leaf3",rail="1"/m);
      await succeeds('promtool', ['check', 'metrics'], { input });
      await succeeds('promtool', ['check', 'rules', resolve('server/deploy/monitoring/alerts.yaml')]);
      await succeeds('promtool', ['test', 'rules', resolve('test/fixtures/alerts.test.yaml')]);
      const { panels } = JSON.parse(readFileSync('server/deploy/monitoring/grafana.json', 'utf8'));
      const rules = panels.map(({ id, targets: [{ expr }] }) => ({ record: `panel${id}`, expr }));
      await succeeds('promtool', [
        'check',
        'rules',
        sandbox.write('panels.yaml', { groups: [{ name: 'grafana', rules }] }),
      ]);
    },

    async 'the example script refuses one delivery and signs another, whose bundle openssl verifies'() {
      const env = {
        PATH: process.env.PATH,
        GPUGATE_URL: fleet.url,
        GPUGATE_TOKEN: fleet.adminToken,
        AGREE_PROVISIONAL: '1',
        SIGN_AS: 'Purchasing',
      };
      const script = resolve('docs/accept-delivery.sh');
      const rows = vendorCsvOf(8).split('\r\n');
      const accept = (name, nodes, own = env) =>
        tool(
          script,
          [name, sandbox.write('list.csv', [0, ...nodes].map((row) => rows[row]).join('\n')), 'site.json', '160'],
          { env: own },
        );
      sandbox.write('site.json', { name: 'site', extends: 'h800-sxm' });

      const refused = await accept('bad', [5, 6, 7]);
      assert.deepEqual([refused.code, /1 node failed: gpu0006/.test(refused.output)], [1, true], refused.output);
      assert.equal((await accept('good', [5, 7, 8], { ...env, GPUGATE_TOKEN: 'wrong' })).code, 2);
      assert.deepEqual(await accept('good', [5, 7, 8]), { code: 0, output: 'good: signed\n' });
      assert.match((await accept('good', [5, 7])).output, /keeps the terms that it has/);

      await succeeds('tar', ['xzf', 'good.tar.gz']);
      const cwd = join(sandbox.dir, 'gpugate-good');
      copyFileSync(join(dataDir, 'ca.pem'), join(cwd, 'ca.pem'));
      const commands = readFileSync(join(cwd, 'README.txt'), 'utf8')
        .match(/^ {2}(openssl|jq) .*/gm)
        .join('\n');
      assert.match(
        await succeeds('bash', ['-eo', 'pipefail', '-c', commands], { cwd }),
        /signer.pem: OK[\s\S]*Verified OK/,
      );
    },

    async 'over HTTPS, a failure appears by itself, a repair on the page clears it, and a removed node is said to be gone'() {
      await succeeds(
        'openssl',
        'req -x509 -newkey rsa:2048 -nodes -subj /CN=rig -keyout site.key -out site.pem'.split(' '),
      );
      const [keyPem, certificatePem] = ['site.key', 'site.pem'].map((file) =>
        readFileSync(join(sandbox.dir, file), 'utf8'),
      );
      const server = await fleet.restartServer({ tls: { keyPem, certificatePem } });
      const secure = await openBrowserOn(server.url);
      try {
        const page = await secure.signedIn(fleet.adminToken, { ignoreHTTPSErrors: true, timezoneId: 'Asia/Shanghai' });
        assert.deepEqual(
          (await page.context().cookies()).map((cookie) => cookie.secure),
          [true],
        );
        await page.getByLabel('gpu0002: pass').waitFor();
        kernel.follower.onLines('4,9,9000000000,-;NVRM: Xid (PCI:0000:15:00): 79, pid=1\n');
        await page.getByLabel('gpu0002: fail').click();
        await page.getByText('Retest, repair, waive').click();
        await page.getByLabel('What was done').fill('reseated GPU 0');
        await page.getByRole('button', { name: 'Record the repair' }).click();
        await page.locator('.headline', { hasText: 'Passed' }).waitFor();
        assert.match(await page.locator('#history').innerText(), /reseated GPU 0 \(admin token/);

        await fleet.stopAgent(2);
        server.forgetAgent('gpu0002');
        await page.getByText('No agent has joined as gpu0002').waitFor();

        await page.goto('/ui');
        await page.context().setOffline(true);
        await page.getByText(/The server does not answer\. This page is from \d\d:\d\d UTC/).waitFor();
        const [hours] = /\d\d(?=:)/.exec(await page.locator('#stale').innerText());
        assert.ok((new Date().getUTCHours() - Number(hours) + 24) % 24 <= 1, hours);
        assert.deepEqual(secure.complaints, []);
      } finally {
        await secure.close();
      }
    },
  },
  async () => {
    await browser.close();
    await fleet.close();
    await sandbox.close();
  },
);
