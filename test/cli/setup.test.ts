import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { setupAgent } from '../../cli/commands/setup-agent.ts';
import { setupServer } from '../../cli/commands/setup-server.ts';
import { setupSlurm } from '../../cli/commands/setup-slurm.ts';
import { openAuthority } from '../../server/auth/authority.ts';
import { systemClock } from '../../shared/clock.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { caPinOf } from '../../shared/enrolment.ts';
import { HOOKS_FOLDER, parseHookSettings } from '../../shared/slurm-hooks.ts';
import { scratchDir } from '../support/scratch.ts';

const JOIN_TOKEN = `gg_join_${'1'.repeat(48)}_${'2'.repeat(64)}`;
const READ_TOKEN = `gg_read_${'3'.repeat(48)}`;
const SERVER = 'https://head:7400';

function setUp() {
  const dir = scratchDir();
  const root = join(dir, 'root');
  const output = vi.spyOn(process.stdout, 'write').mockImplementation(() => true);
  onTestFinished(() => output.mockRestore());
  const write = (path, text) => {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
    return join(dir, path);
  };
  return {
    root,
    write,
    joinTokenFile: write('join.token', `${JOIN_TOKEN}\r\n`),
    read: (path) => readFileSync(join(root, path), 'utf8'),
    modeOf: (path) => statSync(join(root, path)).mode & 0o777,
    async setup(command, flags = {}) {
      output.mockClear();
      await command({ root, ...flags });
      return output.mock.calls.map(([text]) => text).join('');
    },
  };
}

test('a dry run shows the files but no secret, and writes nothing', async () => {
  const { root, setup, joinTokenFile } = setUp();
  const printed = await setup(setupAgent, { server: SERVER, joinTokenFile, dryRun: true });
  expect(printed).toContain(`server: ${SERVER}`);
  expect(printed).toContain('would run systemctl restart gpugate-agent.service');
  expect([printed.includes(JOIN_TOKEN), existsSync(root)]).toEqual([false, false]);
});

test("setup keeps the site's keys and comments, and changes nothing the second time", async () => {
  const { setup, write, read, modeOf, joinTokenFile } = setUp();
  write(
    'root/etc/gpugate/agent.yaml',
    '# ours\r\nlisten: 10.0.0.1:9000 # management\r\nnccl:\r\n  library: /opt/libnccl.so.2\r\n',
  );
  await setup(setupAgent, { server: SERVER, joinTokenFile });
  expect(read('etc/gpugate/agent.yaml')).toMatch(/# ours\n.*# management\n/);
  expect(parse(read('etc/gpugate/agent.yaml'))).toEqual({
    listen: '10.0.0.1:9000',
    nccl: { library: '/opt/libnccl.so.2' },
    dataDir: '/var/lib/gpugate-agent',
    joinTokenFile: '/etc/gpugate/join.token',
    server: SERVER,
  });
  expect([read('etc/gpugate/join.token'), modeOf('etc/gpugate/join.token')]).toEqual([`${JOIN_TOKEN}\n`, 0o600]);
  for (const flags of [{ server: SERVER, joinTokenFile }, {}])
    expect(await setup(setupAgent, flags)).not.toMatch(/wrote|restart/);
});

test('setup keeps the spelling of what it does not change', async () => {
  const { setup, write, read, joinTokenFile } = setUp();
  const check = 'siteChecks:\n  - name: firmware\n    command: [ check, 007, 0x1F, 1e3, 12345678901234567890, True ]\n';
  write('root/etc/gpugate/agent.yaml', check);
  await setup(setupAgent, { server: SERVER, joinTokenFile });
  expect(read('etc/gpugate/agent.yaml')).toContain(check);
  expect(parse(read('etc/gpugate/agent.yaml')).server).toBe(SERVER);
});

test('a mistake is refused before anything is written', async () => {
  const { root, setup, write, joinTokenFile } = setUp();
  await expect(setup(setupAgent, { joinTokenFile })).rejects.toThrow('--server is required');
  await expect(setup(setupAgent, { server: 'http://head:7400', joinTokenFile })).rejects.toThrow('use https://');
  await expect(setup(setupAgent, { server: SERVER, joinTokenFile: write('read', READ_TOKEN) })).rejects.toThrow(
    '--role join',
  );
  await expect(setup(setupServer, { listen: '7400' })).rejects.toThrow('--listen');
  await expect(setup(setupSlurm, { server: SERVER, tokenFile: write('admin', 'gg_admin_00') })).rejects.toThrow(
    '--role read',
  );
  expect(existsSync(root)).toBe(false);
  write('root/srv/theirs', '');
  await expect(setup(setupServer, { dataDir: '/srv' })).rejects.toThrow('holds other files');
});

test("a node that has joined one server is not set up with another's token", async () => {
  const { root, setup, write, joinTokenFile } = setUp();
  const { caPem } = await openAuthority(openDataDir(scratchDir()), systemClock);
  const caFile = write('root/var/lib/gpugate-agent/ca.pem', caPem);
  await expect(setup(setupAgent, { server: SERVER, joinTokenFile })).rejects.toThrow(`to move it, delete ${caFile}`);
  expect(existsSync(join(root, 'etc'))).toBe(false);
  const own = write('own.token', JOIN_TOKEN.replace(/.{64}$/, caPinOf(caPem)));
  expect(await setup(setupAgent, { server: SERVER, joinTokenFile: own })).toContain('wrote');
});

test("the server's unit may write to a data directory elsewhere, whatever its name", async () => {
  const { setup, read } = setUp();
  await setup(setupServer, { dataDir: "/srv/100% o'clock" });
  expect(read('etc/systemd/system/gpugate-server.service.d/setup.conf')).toBe(
    `[Service]\nReadWritePaths="/srv/100%% o'clock"\n`,
  );
  expect(read('etc/gpugate/client.sh')).toContain(`cat '/srv/100% o'\\''clock/admin.token'`);
});

test("the hooks get the agent's server and folder, in settings that a shell and doctor read alike", async () => {
  const { root, setup, write, read, modeOf, joinTokenFile } = setUp();
  await setup(setupAgent, { server: SERVER, joinTokenFile, dataDir: '/data/agent' });
  write(`root${HOOKS_FOLDER}/settings`, 'GPUGATE_AGENT_DIR=/old\rexport GPUGATE_ON_OUTAGE="deny" # ours\r');
  const nextProlog = "/opt/it's a $prolog";
  await setup(setupSlurm, { tokenFile: write('read', READ_TOKEN), nextProlog, ask: 'always' });
  await expect(setup(setupSlurm, { ask: 'never' })).rejects.toThrow('--ask');
  const expected = {
    GPUGATE_URL: SERVER,
    GPUGATE_AGENT_DIR: '/data/agent',
    GPUGATE_ON_OUTAGE: 'deny',
    GPUGATE_ASK: 'always',
    GPUGATE_NEXT_PROLOG: nextProlog,
  };
  expect(parseHookSettings(read(`${HOOKS_FOLDER}/settings`))).toMatchObject(expected);
  const script = `. ./settings; printf '%s\\n' ${Object.keys(expected)
    .map((name) => `"$${name}"`)
    .join(' ')}`;
  expect(
    execFileSync('sh', ['-c', script], { cwd: join(root, HOOKS_FOLDER), encoding: 'utf8' })
      .trimEnd()
      .split('\n'),
  ).toEqual(Object.values(expected));
  expect(['prolog.sh', 'health-check.sh', 'token'].map((name) => modeOf(`${HOOKS_FOLDER}/${name}`))).toEqual([
    0o755, 0o755, 0o600,
  ]);
  expect(await setup(setupSlurm)).not.toContain('wrote');
});

test('a data directory is never abandoned, nor put where the sandbox hides it', async () => {
  const { setup, write, joinTokenFile } = setUp();
  await expect(setup(setupServer, { dataDir: '/home/gpugate' })).rejects.toThrow('sandbox hides /home/gpugate');
  await expect(setup(setupServer, { tlsCert: '/etc/c.pem', tlsKey: '/root/k.pem' })).rejects.toThrow(
    'hides /root/k.pem',
  );
  write('root/var/lib/gpugate/gpugate.db', '');
  write('root/var/lib/gpugate-agent/agent.key', '');
  await expect(setup(setupServer, { dataDir: '/srv/new' })).rejects.toThrow('move that folder to /srv/new');
  await expect(setup(setupAgent, { server: SERVER, joinTokenFile, dataDir: '/srv/a' })).rejects.toThrow(
    'move that folder',
  );
  write('root/srv/new/gpugate.db', '');
  expect(await setup(setupServer, { dataDir: '/srv/new' })).toContain('wrote');
});

test("setup respects the site's edited or masked unit, its modes and its links", async () => {
  const { root, setup, write, read, modeOf } = setUp();
  const [unit, config] = ['etc/systemd/system/gpugate-server.service', 'etc/gpugate/server.yaml'];
  await setup(setupServer);
  write(`root/${unit}`, `${read(unit)}# ours\n`);
  chmodSync(write('root/shared/server.yaml', ''), 0o640);
  rmSync(join(root, config));
  symlinkSync('../../shared/server.yaml', join(root, config));
  expect(await setup(setupServer, { listen: '0.0.0.0:9000' })).toContain('which the site has edited');
  expect([read(unit).endsWith('# ours\n'), read('shared/server.yaml').includes(':9000'), modeOf(config)]).toEqual([
    true,
    true,
    0o640,
  ]);

  rmSync(join(root, config));
  symlinkSync(write('outside.yaml', ''), join(root, config));
  await expect(setup(setupServer)).rejects.toThrow('is not a file under');
  rmSync(join(root, unit));
  symlinkSync('/dev/null', join(root, unit));
  await expect(setup(setupServer)).rejects.toThrow('is masked');
});
