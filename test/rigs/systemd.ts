// The packages in minimal Debians with no Node.js, each under a real systemd. Needs root, debootstrap,
// systemd-container and nftables. GPUGATE_DEBIAN_ROOT names an image to use again.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Cases, runCases, until, verdictsOf } from './cases.ts';
import { boot, createCgroup, debootstrap } from './containers.ts';
import { createNetwork, isolate } from './network.ts';

if (!process.env.RIG_FOLDER) {
  const folder = mkdtempSync(join(tmpdir(), 'gpugate-rig-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const packaging = [
    'scripts/run-ts.mjs',
    'scripts/package/main.ts',
    '--fast',
    '--only=agent,server',
    `--output=${folder}/mnt`,
  ];
  execFileSync(process.execPath, packaging, { stdio: 'inherit' });
  if (!process.env.GPUGATE_DEBIAN_ROOT) debootstrap(join(folder, 'image'));
  Object.assign(process.env, { RIG_FOLDER: folder, RIG_CGROUP: createCgroup() });
}
isolate();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const { RIG_FOLDER, RIG_CGROUP, GPUGATE_DEBIAN_ROOT = `${RIG_FOLDER}/image` } = process.env;
const NAMES = ['head', 'n1', 'n2'];
const network = createNetwork(NAMES);
const machines = await Promise.all(
  NAMES.map((name) => boot(name, GPUGATE_DEBIAN_ROOT, RIG_CGROUP, `${RIG_FOLDER}/mnt`)),
);
const [head, n1, n2] = machines;
const profile = { name: 'tcp-only', gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 0.05 } };
writeFileSync(`${RIG_FOLDER}/mnt/profile.json`, JSON.stringify(profile));

const SETUP_SERVER = `gpugate setup server --tls-name ${network.addressOf('head')}`;
const SETUP_AGENT = `gpugate setup agent --server https://${network.addressOf('head')}:7400 --join-token-file /mnt/join.token`;
const AS_ADMIN = '. /etc/gpugate/client.sh;';
const SLOW = { seconds: 120, everyMs: 200 };

const admin = (line: string) => head.sh(`${AS_ADMIN} ${line}`);
const property = (machine, daemon: string, name: string) =>
  machine.sh(`systemctl show --value -p ${name} gpugate-${daemon}`);

function assertRunPasses() {
  const { code, stdout, stderr } = head.attempt(`${AS_ADMIN} gpugate run --all --profile /mnt/profile.json --json`);
  assert.ok(stdout, stderr);
  assert.deepEqual([verdictsOf(JSON.parse(stdout)), code], [{ head: 'pass', n1: 'pass', n2: 'pass' }, 0]);
}

async function assertComesBack(machine, daemon: string, signal: string) {
  const pid = property(machine, daemon, 'MainPID');
  machine.sh(`kill -${signal} ${pid}`);
  const isBack = () =>
    ![pid, '0'].includes(property(machine, daemon, 'MainPID')) && /^List/.test(property(machine, daemon, 'StatusText'));
  await until(`the ${daemon} is back`, isBack, SLOW);
}

const CASES: Cases = {
  async 'the packages install where there is no Node.js, start and join'() {
    for (const machine of machines) assert.notEqual(machine.attempt('command -v node || command -v cc').code, 0);
    head.sh('dpkg -i /mnt/gpugate-server_*.deb /mnt/gpugate-agent_*.deb');
    n1.sh('dpkg -i /mnt/gpugate-agent_*.deb');
    n2.sh('tar -C /opt -xf /mnt/gpugate-agent-*.tar.gz && ln -s /opt/gpugate-agent/bin/gpugate /usr/bin/');
    head.sh(`${SETUP_SERVER} --dry-run && test ! -e /etc/gpugate`);
    assert.match(head.sh(SETUP_SERVER), /Listening on https:/);
    admin('gpugate token create --role join > /mnt/join.token');
    for (const machine of machines) assert.match(machine.sh(SETUP_AGENT), /Listed as /);
    assert.equal(head.sh(`stat -c %U /proc/${property(head, 'server', 'MainPID')}`), 'gpugate');
    assert.equal(property(n2, 'agent', 'LimitMEMLOCK'), 'infinity');
  },

  async 'the units verify, and the server is well confined'() {
    for (const [machine, daemon] of [
      [head, 'server'],
      [n1, 'agent'],
      [n2, 'agent'],
    ] as const) {
      const verify = `systemd-analyze verify --recursive-errors=no ${property(machine, daemon, 'FragmentPath')}`;
      assert.deepEqual(machine.attempt(verify), { code: 0, stdout: '', stderr: '' });
    }
    console.log(' ', head.sh('systemd-analyze security --threshold=20 gpugate-server').split('\n').at(-1));
    console.log(' ', head.sh('systemd-analyze security gpugate-agent').split('\n').at(-1));
  },

  async 'a run finishes, and its bundle verifies'() {
    assertRunPasses();
    admin('gpugate report latest --format bundle --output /root/bundle.tar.gz && gpugate verify /root/bundle.tar.gz');
  },

  async 'setup again changes nothing, and restarts nothing'() {
    for (const [machine, daemon, setup] of [
      [head, 'server', SETUP_SERVER],
      [n2, 'agent', SETUP_AGENT],
    ] as const) {
      const pid = property(machine, daemon, 'MainPID');
      assert.doesNotMatch(machine.sh(setup), /^wrote/m);
      assert.equal(property(machine, daemon, 'MainPID'), pid);
    }
  },

  async 'a new join token restarts only an agent that has been removed'() {
    admin('gpugate remove n2 && gpugate token create --role join > /mnt/join.token');
    assert.deepEqual(
      [n1, n2].map((machine) => /systemctl restart/.test(machine.sh(SETUP_AGENT))),
      [false, true],
    );
  },

  async 'setup tells a removed node so, though its agent still runs'() {
    admin('gpugate remove n1');
    const { code, stderr } = n1.attempt(SETUP_AGENT);
    assert.deepEqual([code, /n1 was removed/.test(stderr)], [2, true], stderr);
    admin('gpugate token create --role join > /mnt/join.token');
    assert.match(n1.sh(SETUP_AGENT), /Listed as n1/);
  },

  async 'both come back after kill -9'() {
    await assertComesBack(head, 'server', 'KILL');
    await Promise.all([n1, n2].map((machine) => assertComesBack(machine, 'agent', 'KILL')));
    assertRunPasses();
  },

  async 'the watchdog leaves a live agent alone, and replaces a frozen one'() {
    const dropIn = '/etc/systemd/system/gpugate-agent.service.d';
    const reload = 'systemctl daemon-reload && systemctl restart gpugate-agent';
    n1.sh(
      `mkdir ${dropIn} && printf '[Service]\\nWatchdogSec=9\\nWatchdogSignal=SIGKILL\\n' > ${dropIn}/short.conf && ${reload}`,
    );
    const pid = property(n1, 'agent', 'MainPID');
    const fedAt = new Set();
    await until(
      'it has been fed five times',
      () => fedAt.add(property(n1, 'agent', 'WatchdogTimestampMonotonic')).size > 5,
      SLOW,
    );
    assert.equal(property(n1, 'agent', 'MainPID'), pid);
    await assertComesBack(n1, 'agent', 'STOP');
    n1.sh(`rm -r ${dropIn} && ${reload}`);
  },

  async 'the journal holds plain lines with priorities, and no token'() {
    head.attempt(`${AS_ADMIN} GPUGATE_TOKEN=gg_read_0123456789abcdef0123 gpugate status`);
    const journal = (flags = '') => head.sh(`journalctl -t gpugate-server -o cat ${flags}`);
    await until('the refusal is logged', () => /^a token was refused from=\S+ cause="/m.test(journal('-p warning')));
    assert.match(journal(), /^agent reached node=n1 host=10\.77\.0\.12 port=7401$/m);
    assert.doesNotMatch(journal(), /^\{|gg_\w+_[0-9a-f]/m);
    assert.doesNotMatch(journal('-p warning'), /agent reached/);
  },

  async 'doctor finds nothing, and then a firewall, a missing tool and a revoked prolog token, each on its own node'() {
    const doctor = () =>
      JSON.parse(head.attempt(`${AS_ADMIN} gpugate doctor --json`).stdout)
        .ailments.map(({ node, code }) => `${node} ${code}`)
        .sort();
    for (const [machine, name] of [
      [n1, 'n1'],
      [n2, 'n2'],
    ] as const) {
      admin(`gpugate token create --role read > /mnt/${name}.token`);
      machine.sh(`gpugate setup slurm --token-file /mnt/${name}.token`);
    }
    assert.deepEqual(doctor(), []);

    const nft = (rules: string) => execFileSync('ip', ['netns', 'exec', 'n2', 'nft', rules]);
    nft(
      'table inet rig { chain in { type filter hook input priority 0; tcp flags & (syn|ack) == syn tcp dport != 7401 drop; }; }',
    );
    admin('gpugate token revoke $(cat /mnt/n1.token)');
    head.sh('mv /usr/bin/iperf3 /root/');
    try {
      console.log(head.attempt(`${AS_ADMIN} gpugate doctor`).stdout.replace(/^/gm, '  '));
      assert.deepEqual(doctor(), ['head tool.missing', 'n1 slurm.token', 'n2 ports.inbound']);
    } finally {
      nft('delete table inet rig');
      head.sh('mv /root/iperf3 /usr/bin/');
    }
  },

  async "root's backup of the live server is restored for the server's own user"() {
    head.sh('gpugate backup --output /root/backup.tar.gz && systemctl stop gpugate-server && rm -r /var/lib/gpugate');
    head.sh('gpugate restore /root/backup.tar.gz && systemctl start gpugate-server');
    admin('gpugate status && gpugate doctor head,n2 && gpugate token create --role read');
  },

  async "a reimaged node joins only with an administrator's consent"() {
    n2.sh('systemctl stop gpugate-agent && rm -r /var/lib/gpugate-agent');
    const { code, stderr } = n2.attempt(SETUP_AGENT);
    assert.deepEqual([code, /gpugate remove n2/.test(stderr)], [2, true], stderr);
    admin('gpugate remove n2');
    assert.match(n2.sh(SETUP_AGENT), /Listed as n2/);
  },

  async "an upgrade restarts the agent, a removal stops it, and the agent's package says what it lacks"() {
    const { code, stderr } = n1.attempt('gpugate demo');
    assert.deepEqual([code, stderr], [2, 'gpugate: this command is in the gpugate-server package\n']);
    const pid = property(n1, 'agent', 'MainPID');
    n1.sh('dpkg -i /mnt/gpugate-agent_*.deb');
    assert.deepEqual(
      [property(n1, 'agent', 'MainPID') === pid, property(n1, 'agent', 'ActiveState')],
      [false, 'active'],
    );
    n1.sh('dpkg --purge gpugate-agent && test -e /var/lib/gpugate-agent/agent.key && ! command -v gpugate');
    assert.equal(property(n1, 'agent', 'ActiveState'), 'inactive');
  },

  async "the agent's RPM needs no more than Red Hat 8 has, and installs, upgrades and goes like the .deb"() {
    const rpm = '/mnt/gpugate-agent-*.el8.*.rpm';
    // Debian's libraries are not in rpm's database.
    n1.sh(`rpm --install --nodeps ${rpm} && rpm --verify --nodeps gpugate-agent`);
    assert.match(n1.sh(SETUP_AGENT), /Listed as n1/);
    const pid = property(n1, 'agent', 'MainPID');
    n1.sh(`rpm --upgrade --force --nodeps ${rpm}`);
    assert.deepEqual(
      [property(n1, 'agent', 'MainPID') === pid, property(n1, 'agent', 'ActiveState')],
      [false, 'active'],
    );
    n1.sh('rpm --erase gpugate-agent && test ! -e /opt/gpugate-agent && ! command -v gpugate');
    assert.equal(property(n1, 'agent', 'ActiveState'), 'inactive');
  },

  async "the server's tar.gz runs from any folder, with its data elsewhere, on port 443"() {
    n1.sh('mkdir "/srv/a b" && tar -C "/srv/a b" -xf /mnt/gpugate-server-*.tar.gz');
    const gpugate = '"/srv/a b/gpugate-server/bin/gpugate"';
    assert.match(
      n1.sh(`${gpugate} setup server --data-dir "/srv/gate data" --listen 127.0.0.1:443`),
      /Listening on http:/,
    );
    n1.sh(`${gpugate} backup --output /root/backup && systemctl stop gpugate-server && rm -r "/srv/gate data"`);
    n1.sh(`${gpugate} restore /root/backup && ${gpugate} setup server`);
    assert.match(n1.sh(`${AS_ADMIN} ${gpugate} token list`), /admin +active/);
    assert.equal(JSON.parse(n1.attempt(`${gpugate} demo --json`).stdout).state, 'done');
  },
};

await runCases(CASES, async () => {});
