import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from './cases.ts';

/** What a small Debian server has. There is no Node.js, and no compiler. */
const PACKAGES = 'systemd,dbus,iperf3,iputils-ping,iproute2,curl,rpm';

export function debootstrap(root: string, release = 'bookworm', packages = PACKAGES): void {
  const uris = execFileSync('apt-get', ['indextargets', '--format', '$(RELEASE) $(REPO_URI)'], { encoding: 'utf8' });
  const mirror = /^bookworm (https?:\S+\/debian)\/?$/m.exec(uris)?.slice(1) ?? [];
  const { status, stdout, stderr } = spawnSync(
    'debootstrap',
    ['--variant=minbase', `--include=${packages}`, release, root, ...mirror],
    { encoding: 'utf8' },
  );
  assert.equal(status, 0, `${stdout?.slice(-2000)}${stderr}`);
}

/** A cgroup below this process's own, for the containers' systemds to manage. It is removed when this process ends. */
export function createCgroup(): string {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync('/proc/mounts', 'utf8'))?.[1];
  assert.ok(mount, 'systemd needs a cgroup2 mount');
  const own = join(mount, /^0::(.*)/m.exec(readFileSync('/proc/self/cgroup', 'utf8'))?.[1] ?? '');
  const cgroup = mkdtempSync(join(existsSync(own) ? own : mount, 'gpugate-rig-'));
  process.once('exit', () => spawnSync('find', [cgroup, '-depth', '-type', 'd', '-delete']));
  return cgroup;
}

/** Boots a copy of the image in the network namespace of that name. Only for a rig that `isolate` cleans up after. */
export async function boot(name: string, image: string, cgroup: string, sharedFolder: string) {
  const root = join(tmpdir(), `root-${name}`);
  execFileSync('cp', ['-a', image, root]);
  writeFileSync(join(root, 'etc/hostname'), `${name}\n`);
  writeFileSync(join(root, 'etc/machine-id'), `${randomBytes(16).toString('hex')}\n`);
  mkdirSync(join(cgroup, name));
  const nspawn = `systemd-nspawn -D ${root} -b -q --register=no --keep-unit --console=pipe --link-journal=no --resolv-conf=off
    --timezone=off --hostname=${name} --machine=${name} --network-namespace-path=/run/netns/${name} --bind=${sharedFolder}:/mnt`;
  const script = `echo 0 > ${cgroup}/${name}/cgroup.procs && exec unshare -m -C -p -f --mount-proc sh -c '
    mount -t cgroup2 none /sys/fs/cgroup && exec ${nspawn.replace(/\s+/g, ' ')}'`;
  const child = spawn('sh', ['-c', script], {
    stdio: ['ignore', 'ignore', 'inherit'],
    env: { PATH: process.env.PATH },
  });

  let pid = '';
  const attempt = (line: string) => {
    const env = { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', HOME: '/root' };
    const { status, stdout, stderr } = spawnSync('nsenter', ['-t', pid, '-a', 'bash', '-c', line], {
      encoding: 'utf8',
      env,
    });
    return { code: status, stdout: stdout.trim(), stderr };
  };
  await until(
    `${name} has booted`,
    () => {
      assert.equal(child.exitCode, null, 'systemd-nspawn has ended');
      const procs = join(cgroup, name, 'payload/init.scope/cgroup.procs');
      pid = existsSync(procs) ? readFileSync(procs, 'utf8').split('\n')[0] : '';
      return pid && /running|degraded/.test(attempt('systemctl is-system-running').stdout);
    },
    { seconds: 120, everyMs: 200 },
  );

  return {
    attempt,
    sh(line: string): string {
      const { code, stdout, stderr } = attempt(line);
      assert.equal(code, 0, `${name}: ${line}\n${stdout}\n${stderr}`);
      return stdout;
    },
  };
}
