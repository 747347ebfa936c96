import { execFile, spawnSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { uptime } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRealHost } from '../../agent/host/real-host.ts';
import { tryHooks } from '../../agent/slurm.ts';
import { TryHooksResponse_Result as Result } from '../../shared/gen/gpugate/v1/doctor.ts';
import { HOOKS_FOLDER } from '../../shared/slurm-hooks.ts';
import { installHooks } from '../support/hooks.ts';
import { writeTool } from '../support/host-root.ts';
import { scratchDir } from '../support/scratch.ts';

const TOKEN = 'gg_read_secret';
const BOOT_ID = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
const withCurl = test.skipIf(spawnSync('curl', ['--version']).error);
const says =
  (text, status = 'pass') =>
  (response) =>
    response.writeHead(200, { 'gpugate-status': status }).end(text);

/** The hooks before a server that misbehaves to order. test/rigs/slurm.ts has them under the real Slurm. */
async function hooksOf() {
  const dir = scratchDir();
  const state = { respond: says('allow\n'), freed: 0, stderr: '' };
  const listening = (server, ...address) => {
    onTestFinished(() => void server.close().closeAllConnections());
    return new Promise((resolve) => server.listen(...address, () => resolve(server)));
  };
  const server = await listening(
    createServer((request, response) => {
      const isRight = request.url === '/v1/nodes/n1/gate' && request.headers.authorization === `Bearer ${TOKEN}`;
      return isRight ? state.respond(response) : response.writeHead(401).end();
    }),
    0,
    '127.0.0.1',
  );
  const hooks = installHooks(dir, TOKEN, {
    GPUGATE_URL: `http://127.0.0.1:${server.address().port}`,
    GPUGATE_AGENT_DIR: dir,
  });
  const write = (name, text) => writeFileSync(join(dir, name), text);
  const setNode = (state, reason?) =>
    write(
      'node',
      `NodeName=n1\n   State=${state} Weight=1\n${reason ? `   Reason=${reason} [root@2027-01-01T00:00:00]\n` : ''}`,
    );
  setNode('IDLE');
  writeTool(
    join(dir, 'bin'),
    'scontrol',
    `if [ $1 = show ]; then cat ${dir}/node; else echo "$3 $4" >>${dir}/updates; fi`,
  );
  writeTool(join(dir, 'bin'), 'squeue', 'echo gpugate-nccl-tests');

  const run = (script, env = {}) =>
    new Promise((resolve) => {
      write('updates', '');
      const child = execFile(
        script,
        { env: { SLURMD_NODENAME: 'n1', SLURM_JOB_ID: '7', ...env } },
        (_error, _stdout, stderr) => {
          state.stderr = stderr;
          resolve([child.exitCode, readFileSync(join(dir, 'updates'), 'utf8').trim()]);
        },
      );
    });
  const lease = () =>
    listening(
      createServer((_, response) => response.end(String(++state.freed))),
      join(dir, 'lease.sock'),
    );
  return { ...hooks, dir, state, write, setNode, run, lease };
}

withCurl('the prolog drains on deny, with a reason that is only text', async () => {
  const { run, prolog, state } = await hooksOf();
  expect(await run(prolog)).toEqual([0, '']);
  state.respond = says(`deny site: "$(reboot)" <b>'x'; \`y\`\\ ${'z'.repeat(200)}\n`);
  expect(await run(prolog)).toEqual([1, `State=DRAIN Reason=gpugate: ${'site: (reboot) bx y '.padEnd(120, 'z')}`]);
});

withCurl.each([
  ['is slow', () => {}, 'does not answer'],
  ['hangs up', (response) => response.destroy(), 'does not answer'],
  ['refuses the token', (response) => response.writeHead(401).end('allow\n'), 'refuses the token'],
  ['is broken', (response) => response.writeHead(500).end('deny all\n'), 'answered HTTP/1.1 500'],
  ['answers nonsense', says('<html>\nallow\n'), 'makes no sense'],
  ['answers at length', says('deny x\n'.repeat(1e6)), 'makes no sense'],
])('if the server %s, the prolog logs it and uses the saved answer', async (_, respond, cause) => {
  const { run, prolog, state, write } = await hooksOf();
  state.respond = respond;
  expect(await run(prolog)).toEqual([0, '']);
  expect(state.stderr).toContain(cause);
  write('gate', 'deny gpu.count: 7\n');
  expect(await run(prolog)).toEqual([1, 'State=DRAIN Reason=gpugate: gpu.count: 7']);
});

withCurl('failing closed refuses jobs in an outage, and leaves idle nodes in service', async () => {
  const { run, prolog, healthCheck, configure, write } = await hooksOf();
  configure({ GPUGATE_ON_OUTAGE: 'deny' });
  write('token', 'gg_read_other\n');
  expect(await run(prolog)).toEqual([1, 'State=DRAIN Reason=gpugate: failing closed: the server refuses the token']);
  expect(await run(healthCheck)).toEqual([0, '']);
});

withCurl('a fault that the server has not heard of outranks its allow, and a stale denial does not', async () => {
  const { run, prolog, write } = await hooksOf();
  write('gate', 'deny old\n');
  expect(await run(prolog)).toEqual([0, '']);
  write('gate', 'deny kernel: Xid 79\nunreported an-earlier-boot\n');
  expect(await run(prolog)).toEqual([0, '']);
  write('gate', `deny kernel: Xid 79\nunreported ${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')}`);
  expect(await run(prolog)).toEqual([1, 'State=DRAIN Reason=gpugate: kernel: Xid 79']);
});

/** The server denies, so exit 0 means that the prolog did not ask it. */
async function confirmedHooksOf() {
  const hooks = await hooksOf();
  hooks.state.respond = says('deny x\n');
  hooks.write('gate', 'allow\n');
  const confirm = ({ node = 'n1', boot = BOOT_ID, ageSeconds = 0 } = {}) =>
    hooks.write('confirmed', `${node} ${boot} ${Math.floor(uptime()) - ageSeconds}\n`);
  confirm();
  return { ...hooks, confirm, asks: async () => (await hooks.run(hooks.prolog))[0] === 1 };
}

withCurl('a confirmed allow spares the query, and the prolog then starts no process', async () => {
  const { run, prolog, configure, dir, state } = await confirmedHooksOf();
  // exec keeps the process, and with it the count of page faults in the children that it has waited for.
  writeTool(dir, 'next', 'read -r _ _ _ _ _ _ _ _ _ _ faults _ </proc/$$/stat; echo $faults >&2');
  configure({ GPUGATE_NEXT_PROLOG: join(dir, 'next') });
  expect([await run(prolog), state.stderr]).toEqual([[0, ''], '0\n']);
  state.respond = says('allow\n');
  configure({ GPUGATE_NEXT_PROLOG: join(dir, 'next'), GPUGATE_ASK: 'always' });
  await run(prolog);
  expect(Number(state.stderr)).toBeGreaterThan(0);
});

withCurl('the prolog asks unless the confirmation is recent, of this boot and node, and of an allow', async () => {
  const { asks, confirm, write, state } = await confirmedHooksOf();
  confirm({ ageSeconds: 5 });
  expect(await asks()).toBe(false);
  for (const other of [{ ageSeconds: 15 }, { ageSeconds: -60 }, { boot: 'earlier' }, { node: 'n2' }]) {
    confirm(other);
    expect(await asks(), JSON.stringify(other)).toBe(true);
  }
  for (const text of ['', '\n1 ', `n1 ${BOOT_ID}\n`, `n1 ${BOOT_ID} 1+(\n`, `n1 ${BOOT_ID} ${'9'.repeat(40)}\n`]) {
    write('confirmed', text);
    expect([await asks(), state.stderr], text).toEqual([true, 'gpugate: drained n1: x\n']);
  }
  confirm();
  write('gate', 'deny y\n');
  expect(await asks()).toBe(true);
});

withCurl('a confirmation spares neither the health check, nor a site that fails closed or always asks', async () => {
  const { asks, configure, run, healthCheck, state, lease } = await confirmedHooksOf();
  expect(await run(healthCheck)).toEqual([0, 'State=DRAIN Reason=gpugate: x']);
  for (const settings of [{ GPUGATE_ON_OUTAGE: 'deny' }, { GPUGATE_ASK: 'always' }, { GPUGATE_ASK: 'Always' }]) {
    configure(settings);
    expect(await asks(), JSON.stringify(settings)).toBe(true);
  }
  expect(state.stderr).toContain('must be when-stale or always');
  configure();
  await lease();
  expect([await asks(), state.freed]).toEqual([false, 1]);
});

withCurl('broken settings drain nothing, and those saved on other systems work', async () => {
  const { run, prolog, write, dir, state } = await hooksOf();
  state.respond = says('deny x\n');
  write('token', `${TOKEN}\r\n`);
  const settings = readFileSync(join(dir, 'settings'), 'utf8');
  for (const text of [
    settings.replaceAll('\n', '\r\n'),
    `# ours\n${settings}`.replaceAll('\n', '\r'),
    settings.trimEnd(),
  ]) {
    write('settings', text);
    expect([await run(prolog), state.stderr]).toEqual([
      [1, 'State=DRAIN Reason=gpugate: x'],
      'gpugate: drained n1: x\n',
    ]);
  }
  write('settings', `${settings}GPUGATE_ON_OUTAGE=Deny\n`);
  await run(prolog);
  expect(state.stderr).toContain('must be saved or deny');
  write('settings', settings.replace('GPUGATE_URL=', "GPUGATE_URL='"));
  expect(await run(prolog)).toEqual([0, '']);
  expect(state.stderr).toContain('cannot be read in full');
  rmSync(join(dir, 'settings'));
  expect(await run(prolog)).toEqual([0, '']);
});

withCurl.each([
  ['deny x', 'fail', 'IDLE', null, 'State=DRAIN Reason=gpugate: x'],
  ['deny x', 'fail', 'IDLE', 'bad fan', 'State=DRAIN Reason=gpugate: x'],
  ['deny x', 'fail', 'IDLE+NOT_RESPONDING', 'gpugate: x', 'State=DRAIN Reason=gpugate: x'],
  ['allow', 'pass', 'IDLE+NOT_RESPONDING', 'gpugate: x', ''],
  ['deny x', 'fail', 'IDLE+DRAIN', 'gpugate: x', ''],
  ['deny x', 'fail', 'IDLE+DRAIN', 'bad fan', ''],
  ['deny x', 'fail', 'DOWN', 'Not responding', ''],
  ['allow', 'pass', 'IDLE+DRAIN', 'gpugate: x', 'State=UNDRAIN'],
  ['allow', 'pass', 'IDLE+DRAIN', 'ask about gpugate: x', ''],
  ['allow', 'pass', 'IDLE+DRAIN', 'gpugate rolling run 1', ''],
  ['allow', 'fail', 'IDLE+DRAIN', 'gpugate: x', ''],
  ['allow', 'inconclusive', 'IDLE+DRAIN', 'gpugate: x', 'State=UNDRAIN'],
  ['allow', 'pass', 'IDLE+DRAIN', 'Prolog error', ''],
  ['allow', 'unknown', 'IDLE+DRAIN', 'gpugate: failing closed: x', 'State=UNDRAIN'],
  ['allow', 'unknown', 'IDLE+DRAIN', 'gpugate: x', ''],
  ['nonsense', 'pass', 'IDLE+DRAIN', 'gpugate: x', ''],
])(
  'the health check, told %s of a node with status %s that is %s (%s), does "%s"',
  async (answer, status, nodeState, reason, update) => {
    const { run, healthCheck, state, setNode } = await hooksOf();
    state.respond = says(`${answer}\n`, status);
    setNode(nodeState, reason);
    expect(await run(healthCheck)).toEqual([0, update]);
  },
);

withCurl("nothing is changed while Slurm's state cannot be read, and a site's own hooks still run", async () => {
  const { run, prolog, healthCheck, state, write, configure, dir } = await hooksOf();
  writeTool(dir, 'next', 'exit 9');
  configure({ GPUGATE_NEXT_PROLOG: join(dir, 'next'), GPUGATE_NEXT_HEALTH_CHECK: join(dir, 'next') });
  expect(await run(prolog)).toEqual([9, '']);
  state.respond = says('deny x\n');
  write('node', '');
  expect([await run(prolog), await run(healthCheck)]).toEqual([
    [1, ''],
    [9, ''],
  ]);
});

withCurl("only the agent's own job, under a lease, passes the gate and leaves the lease alone", async () => {
  const { run, prolog, state, lease } = await hooksOf();
  const exitFor = async (env) => (await run(prolog, env))[0];
  state.respond = says('deny x\n');
  expect(await exitFor({ SLURM_JOB_UID: '0' })).toBe(1);
  await lease();
  expect(await exitFor({ SLURM_JOB_UID: '0' })).toBe(0);
  expect(await exitFor({ SLURM_JOB_UID: '1000' })).toBe(1);
  expect(await exitFor({ SLURM_JOB_UID: '0', SLURM_JOB_NAME: 'train' })).toBe(1);
  expect(state.freed).toBe(0);
  state.respond = says('allow\n');
  expect([await exitFor({ SLURM_JOB_UID: '1000' }), state.freed]).toEqual([0, 1]);
});

withCurl("Slurm's own reason is ours to lift only after a prolog that could not set one", async () => {
  const { run, prolog, healthCheck, state, write, setNode } = await hooksOf();
  state.respond = says('deny x\n');
  write('node', '');
  expect(await run(prolog)).toEqual([1, '']);
  state.respond = says('allow\n');
  for (const [nodeState, reason, update] of [
    ['IDLE+DRAIN', 'Prolog error', 'State=UNDRAIN'],
    ['IDLE', null, ''],
    ['IDLE+DRAIN', 'Prolog error', ''],
  ]) {
    setNode(nodeState, reason);
    expect(await run(healthCheck)).toEqual([0, update]);
  }
});

withCurl('a trial of the hooks tells a refused token from any other problem', async () => {
  const { dir, state, write } = await hooksOf();
  const real = createRealHost({ root: '/' });
  const here = (path) => (path === HOOKS_FOLDER ? dir : path);
  const host = {
    ...real,
    files: { ...real.files, list: (path) => real.files.list(here(path)) },
    run: (command) => real.run({ ...command, args: command.args.map(here) }),
  };
  const trial = () => tryHooks({ name: 'n1', host });
  const refused = (cause) => ({ result: Result.RESULT_TOKEN_REFUSED, cause });
  const answering = (status) => {
    state.respond = (response) => response.writeHead(status).end();
    return trial();
  };

  expect(await trial()).toEqual({ result: Result.RESULT_WORKING, cause: '' });
  expect(await answering(500)).toEqual({ result: Result.RESULT_BROKEN, cause: expect.stringContaining('500') });
  expect(await answering(403)).toEqual(refused('the server refuses the token'));
  expect(await answering(429)).toEqual(refused(expect.stringContaining('429')));
  write('token', 'gg_read_wrong\n');
  expect(await trial()).toEqual(refused('the server refuses the token'));
  write('token', '');
  expect(await trial()).toEqual(refused(`${dir}/token holds no token`));
});
