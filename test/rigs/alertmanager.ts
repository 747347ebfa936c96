// Notifications into a real Alertmanager, all on loopback. Needs prometheus-alertmanager, and no root.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { createSandbox } from '../support/processes.ts';
import { type Cases, runCases, until } from './cases.ts';

const sandbox = createSandbox();
const listening = (server) => once(server.listen(0, '127.0.0.1'), 'listening').then(() => server.address().port);

/** What Alertmanager passes on. */
const heard: string[] = [];
const pagerPort = await listening(
  createServer(async (request, response) => {
    for (const { status, labels } of (await json(request)).alerts)
      heard.push(`${labels.alertname} ${labels.node} ${status}`);
    response.end();
  }),
);
const spare = createServer();
const address = `127.0.0.1:${await listening(spare)}`;
spare.close();

const routes = sandbox.write('alertmanager.yml', {
  route: { receiver: 'pager', group_by: ['node'], group_wait: '0s', group_interval: '1s' },
  receivers: [{ name: 'pager', webhook_configs: [{ url: `http://127.0.0.1:${pagerPort}`, send_resolved: true }] }],
});
let alertmanager = null;
function startAlertmanager() {
  const flags = {
    'config.file': routes,
    'storage.path': sandbox.dir,
    'web.listen-address': address,
    'cluster.listen-address': '',
  };
  alertmanager = spawn(
    'prometheus-alertmanager',
    Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    { stdio: 'ignore' },
  );
}

const config = sandbox.write('server.yaml', { notify: [{ url: `http://${address}`, format: 'alertmanager' }] });
let server = await sandbox.startServer('127.0.0.1:0', '--config', config);
const root = join(sandbox.dir, 'root');
for (const folder of ['dev', 'sys', 'proc']) mkdirSync(join(root, folder), { recursive: true });
writeFileSync(join(root, 'dev/kmsg'), '5,0,0,-;Linux version 6.1.0\n');
await server.startAgent('n1', ['--host-root', root]);
const hears = (what: string) => until(what, () => heard.includes(what), { seconds: 90, everyMs: 100 });

const CASES: Cases = {
  async "a failure arrives, though Alertmanager was down across the server's restart"() {
    appendFileSync(join(root, 'dev/kmsg'), '4,1,5000000,-;NVRM: Xid (PCI:0000:1b:00): 79, pid=1\n');
    await server.printed(/a notification was not taken/);
    await server.stop('SIGKILL');
    server = await sandbox.startServer(new URL(server.url).host, '--config', config);
    startAlertmanager();
    await hears('GpugateNodeFailed n1 firing');
  },

  async 'so does its resolution'() {
    const terms = ['--code', 'kernel', '--author', 'a', '--reason', 'r', '--expires', '1d'];
    assert.equal((await server.cli('waiver', 'create', 'n1', ...terms)).code, 0);
    await hears('GpugateNodeFailed n1 resolved');
  },

  async 'and a sample'() {
    assert.equal((await server.cli('notify', 'test')).code, 0);
    await hears('GpugateNodeFailed gpugate-test firing');
  },
};

await runCases(CASES, async () => {
  alertmanager?.kill('SIGKILL');
  await sandbox.close();
});
