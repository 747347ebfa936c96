import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { REPORT_FORMATS } from '../../shared/reports.ts';
import { restOf } from '../support/fleet.ts';
import { createSandbox } from '../support/processes.ts';

test('[long] no token or key reaches a log, an error, the audit log, a report or a bundle', async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const server = await sandbox.startServer('127.0.0.1:0', '--log-level', 'debug');
  const password = 'a-password-on-a-command-line';
  const config = sandbox.write('agent.yaml', {
    siteChecks: [
      { name: 'environment', command: ['/usr/bin/env'] },
      { name: 'database', command: ['/bin/true', password] },
    ],
  });
  const agentEnv = { PATH: '/no-tools', ...server.env, GPUGATE_LOG: 'debug' };
  const agent = await server.startAgent('n1', ['--host-root', sandbox.dir, '--config', config], agentEnv);
  const { call, get, run } = restOf({ url: server.url, adminToken: server.token });

  const { token: revoked, id: tokenId } = (await call('POST', '/v1/tokens', { role: 'read' })).body;
  await call('DELETE', `/v1/tokens/${tokenId}`);
  await call('GET', '/v1/nodes', undefined, { authorization: `Bearer ${revoked}` });
  const { id } = await run({
    nodes: 'n1',
    plan: 'quick',
    profile: { name: 'plain', gpus: { count: 0 }, rdma: { ports: 0 } },
  });
  const download = async (format) => {
    const response = await fetch(`${server.url}/v1/runs/${id}/report?format=${format}`, {
      headers: { authorization: `Bearer ${server.token}` },
    });
    expect(response.status).toBe(200);
    const bytes = Buffer.from(await response.arrayBuffer());
    return [format, (format === 'bundle' ? gunzipSync(bytes) : bytes).toString()];
  };
  const outputs = {
    ...Object.fromEntries(await Promise.all(REPORT_FORMATS.map(download))),
    audit: JSON.stringify(await get('/v1/audit')),
    metrics: await get('/metrics'),
    'a token typed as a file': (await sandbox.run([...server.agentArgs('n2'), '--join-token-file', server.token]))
      .stderr,
    "the agent's log": (await agent.stop()).stderr,
    "the server's log": (await server.stop()).stderr,
  };
  expect(outputs.bundle).toContain('PATH=/no-tools');

  const read = (name) => readFileSync(join(sandbox.dir, name), 'utf8');
  const secrets = [
    ...[server.token, revoked, read('join.token')].map((token) => token.split('_')[2].slice(0, 48)),
    ...['server/ca.key', 'n1/agent.key'].map((name) => read(name).split('\n')[2]),
    'PRIVATE KEY',
    password,
  ];
  const leaks = Object.entries(outputs).flatMap(([where, text]) =>
    secrets.filter((secret) => text.includes(secret)).map((secret) => `${where}: ${secret}`),
  );
  expect(leaks).toEqual([]);
});
