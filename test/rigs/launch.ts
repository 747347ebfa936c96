// `gpugate launch` as an ordinary user, under a real Slurm and a real sshd, on four nodes in network namespaces.
// Needs root, slurmctld, slurmd, slurm-client, munge, openssh-server, openssh-client, iproute2, iperf3 and ping.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type Cases, processesOf, runCases, until, verdictsOf } from './cases.ts';
import { createNetwork, isolate } from './network.ts';
import { startSlurm } from './slurm-cluster.ts';

isolate();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const NODES = ['n1', 'n2', 'n3', 'n4'];
const ALL_PASS = Object.fromEntries(NODES.map((node) => [node, 'pass']));
const [HOME, SHARED, HEAD_ONLY] = ['/run/home', '/run/shared', '/run/head-only'];
const AS_USER = ['setpriv', '--reuid=4242', '--regid=4242', '--clear-groups'];
const sh = (script: string) => execFileSync('sh', ['-ec', script], { encoding: 'utf8' });

const plain = createNetwork(NODES);
const network = {
  ...plain,
  launcherOf: (node: string) => [
    ...plain.launcherOf(node),
    ...[
      'sh',
      '-ec',
      `mount -n -t tmpfs none ${HEAD_ONLY}; echo 0 9999 >/proc/sys/net/ipv4/ping_group_range; exec "$@"`,
      'sh',
    ],
  ],
};

mkdirSync(`${HOME}/.ssh`, { recursive: true });
const files = {
  '.ssh/config': `${[...NODES, 'n5'].map((node, at) => `Host ${node}\n  HostName 10.77.0.${11 + at}`).join('\n')}
Host *\n  StrictHostKeyChecking accept-new\n`,
  'base.yaml': 'name: base\ngpus: {count: 0}\nrdma: {ports: 0}\ntcp: {minGbps: 0.05}\nhost: {kernelLog: true}\n',
  'site.yaml': 'name: site\nextends: base.yaml\n',
  // The machine's own kernel log may be open to anyone.
  'agent.yaml': `hostRoot: ${HOME}/root\n`,
};
for (const [name, text] of Object.entries(files)) writeFileSync(`${HOME}/${name}`, text);
sh(`mkdir ${SHARED} ${HEAD_ONLY} /run/sshd ${HOME}/root ${HOME}/root/sys ${HOME}/root/proc
  for folder in ${SHARED} ${HEAD_ONLY}; do mount -n --bind . $folder; done
  (cat /etc/passwd; echo 'renter:*:4242:4242::${HOME}:/bin/sh') >/run/passwd; mount -n --bind /run/passwd /etc/passwd
  mount -n -t tmpfs none /tmp
  for key in /run/host_key ${HOME}/.ssh/id_ed25519; do ssh-keygen -q -t ed25519 -N '' -f $key; done
  cp ${HOME}/.ssh/id_ed25519.pub ${HOME}/.ssh/authorized_keys; chown -R 4242:4242 ${HOME}`);
const slurm = await startSlurm('/run/slurm', NODES, network, []);
for (const node of NODES) {
  const [program, ...args] = network.launcherOf(node);
  const settings = ['-f/dev/null', '-h/run/host_key', '-oPidFile=none'];
  spawn(program, [...args, '/usr/sbin/sshd', '-D', ...settings], { stdio: 'ignore' }).unref();
}

function start(args: string[], { copy = SHARED, within = [] } = {}) {
  const [program, ...rest] = [...AS_USER, ...within, process.execPath, `${copy}/dist/gpugate.js`, ...args];
  const child = spawn(program, rest, { cwd: HOME, env: { PATH: process.env.PATH, HOME, SLURM_CONF: slurm.conf } });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].on('data', (chunk) => {
      output[stream] += chunk;
    });
  return { child, output, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

const USUAL = ['launch', '--json', '--profile', 'site.yaml', '--agent-config', 'agent.yaml'];

async function launch(args: string[], where = {}) {
  const beganAtMs = performance.now();
  const { code, stdout, stderr } = await start([...USUAL, ...args], where).ended;
  assert.ok(stdout, stderr);
  const run = JSON.parse(stdout);
  const runMs = Date.parse(run.endedAt) - Date.parse(run.startedAt);
  console.log(
    `  the run took ${(runMs / 1000).toFixed(1)} s, and all else ${((performance.now() - beganAtMs - runMs) / 1000).toFixed(1)} s`,
  );
  await nothingIsLeft();
  return { code, run, verdicts: verdictsOf(run) };
}

function usersProcesses() {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const isLive = /^State:\s+[^Z][\s\S]*^Uid:\s+4242/m.test(readFileSync(`/proc/${Number(pid)}/status`, 'utf8'));
      return isLive ? readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ') : [];
    } catch {
      return [];
    }
  });
}

async function nothingIsLeft(isLeft = (_process: string) => true) {
  const left = async () => [
    ...usersProcesses().filter(isLeft),
    ...readdirSync('/tmp').filter((name) => name.startsWith('gpugate')),
    ...[(await slurm.asRoot('squeue', '-h')).stdout].filter(Boolean),
  ];
  await until('nothing is left', async () => (await left()).length === 0, { seconds: 60, everyMs: 200 }).catch(
    async () => assert.deepEqual(await left(), []),
  );
}

async function inMidRun(via: string, ...flags: string[]) {
  const launched = start([...USUAL, 'n[1-4]', '--via', via, ...flags]);
  await until('a transfer is under way', () => processesOf(/^iperf3$/).length > 0, { seconds: 90, everyMs: 50 });
  assert.doesNotMatch(usersProcesses().join(), /gg_/, 'no token is on a command line');
  return launched;
}

const shape = (mbps?: number) => ['host', 'switch'].map((end) => network.setEnd('n3', end, { mbps }));

const CASES: Cases = {
  async "Slurm: with no copy of gpugate on them, healthy nodes are accepted, and the report's first page says what was not read"() {
    const { code, verdicts } = await launch(
      ['--via', 'slurm', '--nodes', '4', '--partition', 'all', '--output', 'r.tar.gz'],
      { copy: HEAD_ONLY },
    );
    assert.deepEqual([code, verdicts], [0, ALL_PASS]);
    assert.equal((await start(['verify', 'r.tar.gz', '--ca', 'r.ca.pem']).ended).code, 0);
    assert.match(
      sh(`tar xzOf ${HOME}/r.tar.gz --wildcards '*report.html'`),
      /Not checked, since only root can read them: the kernel log/,
    );
  },

  async 'Slurm: within an allocation a slow link is named; a later launch over ssh clears it, and a delivery is signed'() {
    shape(10);
    const slow = await launch(['--via', 'slurm', '--data-dir', 'kept'], {
      within: ['salloc', '--quiet', '-N4'],
    }).finally(shape);
    assert.deepEqual([slow.code, slow.verdicts], [1, { ...ALL_PASS, n3: 'fail tcp.bandwidth' }]);
    const mended = await launch(['n[1-4]', '--via', 'ssh', '--data-dir', 'kept']);
    assert.deepEqual([mended.code, mended.verdicts], [0, ALL_PASS]);

    const server = start(['server', '--data-dir', 'kept', '--listen', '127.0.0.1:7400']);
    await until('the server listens', () => /listening/.test(server.output.stdout + server.output.stderr));
    const within = [
      'env',
      'GPUGATE_URL=http://127.0.0.1:7400',
      `GPUGATE_TOKEN=${readFileSync(`${HOME}/kept/admin.token`, 'utf8').trim()}`,
    ];
    await start(['delivery', 'create', 'rented', '--nodes', 'n[1-4]', '--profile', 'site.yaml'], { within }).ended;
    const signed = await start(['delivery', 'sign', 'rented'], { within }).ended;
    server.child.kill();
    await server.ended;
    assert.equal(signed.code, 0, signed.stdout + signed.stderr);
  },

  async 'ssh: with no copy on the nodes a slow link is named, and a node that does not answer is told of'() {
    shape(10);
    const { code, run, verdicts } = await launch(['n[1-5]', '--via', 'ssh'], { copy: HEAD_ONLY }).finally(shape);
    assert.deepEqual([code, verdicts], [1, { ...ALL_PASS, n3: 'fail tcp.bandwidth', n5: 'untested' }]);
    assert.match(run.reasons[0], /^n5 not tested: ssh: connect to host/);
  },

  async "a kernel log that the user's own profile asks for prevents a pass"() {
    const { code, verdicts } = await launch(['n[1-2]', '--via', 'ssh', '--profile', 'base.yaml', '--plan', 'quick']);
    assert.deepEqual([code, verdicts.n1], [3, 'inconclusive probe.failed']);
  },

  async 'Ctrl-C cancels the run, and leaves nothing'() {
    for (const via of ['slurm', 'ssh']) {
      const { child, ended } = await inMidRun(via);
      child.kill('SIGINT');
      const { code, stdout } = await ended;
      assert.deepEqual([code, JSON.parse(stdout).state], [3, 'cancelled']);
      await nothingIsLeft();
    }
  },

  async 'a kill -9 leaves nothing, also while the job is still queued'() {
    for (const via of ['slurm', 'ssh']) {
      (await inMidRun(via)).child.kill('SIGKILL');
      await nothingIsLeft();
    }
    const { child } = start([...USUAL, 'n[1-4]', '--via', 'slurm', '--', '--begin=now+1hour']);
    await until('it is queued', async () => (await slurm.asRoot('squeue', '-h')).stdout, { everyMs: 200 });
    child.kill('SIGKILL');
    await nothingIsLeft();
  },

  async "the job's time limit leaves nothing, and accepts nobody"() {
    const { ended } = await inMidRun('slurm', '--time', '10', '--plan', 'burn-in', '--duration', '10m');
    const id = (await slurm.asRoot('squeue', '-ho', '%i')).stdout;
    await slurm.asRoot('scontrol', 'update', `JobId=${id}`, 'EndTime=now+1');
    assert.equal((await ended).code, 3);
    assert.match((await slurm.asRoot('scontrol', 'show', 'job', id)).stdout, /JobState=(TIMEOUT|COMPLETING)/);
    await nothingIsLeft();
  },

  async 'a connection that is cut leaves no agent on the nodes'() {
    const { child, ended } = await inMidRun('ssh');
    for (const node of NODES) sh(`ip link set to-${node} nomaster`);
    const isOnNode = (line: string) => /^\S*node .* launched-agent |^iperf3|^sh -c name=/.test(line);
    await until('the agents have ended', () => !usersProcesses().some(isOnNode), { seconds: 60, everyMs: 200 });
    for (const node of NODES) sh(`ip link set to-${node} master switch`);
    child.kill('SIGINT');
    assert.equal((await ended).code, 3);
    await nothingIsLeft();
  },

  async 'Slurm: a drained node and one that never starts are told of, and the rest are tested'() {
    await until(
      'the nodes are idle',
      async () => Object.values(await slurm.states()).every((state) => state === 'idle'),
      { everyMs: 200 },
    );
    await slurm.asRoot('scontrol', 'update', 'NodeName=n1', 'State=DRAIN', 'Reason=fan');
    const [{ pid }] = processesOf(/^slurmd$/).filter(({ args }) => args.includes('n4'));
    process.kill(pid, 'SIGSTOP');
    const launched = start([...USUAL, 'n[1-4]', '--via', 'slurm', '--start-timeout', '20s']);
    const { code, stdout, stderr } = await launched.ended.finally(() => process.kill(pid, 'SIGCONT'));
    assert.ok(stdout, stderr);
    assert.deepEqual([code, verdictsOf(JSON.parse(stdout))], [3, { ...ALL_PASS, n1: 'untested', n4: 'untested' }]);
    await nothingIsLeft();
  },
};

await runCases(CASES, async () => {});
