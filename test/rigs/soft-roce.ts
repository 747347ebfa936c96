// Real perftest through real agents, over soft-RoCE in an emulated machine with no NIC. The cases are in soft-roce-guest.ts.
// Needs Debian on x86-64, with qemu-system-x86, busybox-static, cpio, kmod, iproute2, perftest and ibverbs-providers.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { build } from 'esbuild';

const WORK = resolve('build/soft-roce');
const KERNEL = join(WORK, 'kernel');
const GUEST = resolve('build/test-rigs-soft-roce-guest.mjs');
/** rdma_rxe asks for crc32 only at run time, so it is not among its dependencies. */
const MODULES = ['virtio_pci', '9pnet_virtio', '9p', 'veth', 'crc32_generic', 'rdma_rxe'];
const DEADLINE_MS = 600_000;

const output = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, encoding: 'utf8' });
const quoted = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;

function emptyFolder(path: string) {
  rmSync(path, { recursive: true, force: true });
  mkdirSync(path, { recursive: true });
  return path;
}

/** Keeps the image of Debian's kernel, and the few modules that are needed, numbered in the order to load them. */
function fetchKernel() {
  const dir = emptyFolder(join(WORK, 'download'));
  const name = /Depends: (linux-image-\S+)/.exec(output(dir, 'apt-cache', 'depends', 'linux-image-amd64'))?.[1];
  assert.ok(name, 'apt knows no linux-image-amd64: run apt-get update');
  console.log(`Fetching ${name}`);
  output(dir, 'apt-get', '-o', 'APT::Sandbox::User=root', 'download', name);
  output(dir, 'dpkg-deb', '-x', readdirSync(dir)[0], '.');
  const [version] = readdirSync(join(dir, 'lib/modules'));
  output(dir, 'depmod', '-b', dir, version);
  const plan = output(dir, 'modprobe', '-d', dir, '-S', version, '--show-depends', '-a', ...MODULES);
  const files = new Set([...plan.matchAll(/^insmod (.+\.ko)/gm)].map(([, file]) => file));

  const kept = emptyFolder(join(dir, 'kept'));
  copyFileSync(join(dir, `boot/vmlinuz-${version}`), join(kept, 'vmlinuz'));
  for (const [index, file] of [...files].entries()) copyFileSync(file, join(kept, `${100 + index}-${basename(file)}`));
  renameSync(kept, KERNEL);
  rmSync(dir, { recursive: true });
}

/** It only mounts this machine's root, read-only, and runs the guest's script in it. */
function buildInitrd() {
  const dir = emptyFolder(join(WORK, 'initrd'));
  for (const file of readdirSync(KERNEL).filter((name) => name.endsWith('.ko')))
    copyFileSync(join(KERNEL, file), join(dir, file));
  copyFileSync('/bin/busybox', join(dir, 'busybox'));
  const init = `#!/busybox sh
/busybox mkdir -p /bin /host && /busybox --install -s /bin
for module in /*.ko; do insmod $module; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
ulimit -l unlimited
PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run chroot /host ${quoted(process.execPath)} ${quoted(GUEST)}
poweroff -f
`;
  writeFileSync(join(dir, 'init'), init, { mode: 0o755 });
  const archive = join(WORK, 'initrd.cpio');
  execFileSync('cpio', ['-o', '-H', 'newc', '--quiet', '-O', archive], {
    cwd: dir,
    input: readdirSync(dir).join('\n'),
  });
  return archive;
}

if (!existsSync(KERNEL)) fetchKernel();
// With its packages inside, since finding hundreds of files over 9p is slow. Native code and protos stay beside theirs.
await build({
  entryPoints: ['test/rigs/soft-roce-guest.ts'],
  outfile: GUEST,
  bundle: true,
  format: 'esm',
  platform: 'node',
  external: ['better-sqlite3', 'koffi', '@grpc/*', 'grpc-health-check'],
  banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
});

const qemu = spawn(
  'qemu-system-x86_64',
  [
    ...'-accel tcg -cpu Nehalem -smp 2 -m 1536 -nodefaults -nic none -display none -serial stdio -no-reboot'.split(' '),
    ...['-kernel', join(KERNEL, 'vmlinuz'), '-initrd', buildInitrd()],
    // perftest times the TSC against the system clock, and an emulated timer is too slow to read for that.
    ...['-append', 'console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off tsc=reliable clocksource=tsc'],
    ...['-virtfs', 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'],
  ],
  { stdio: ['ignore', 'pipe', 'inherit'], timeout: DEADLINE_MS, killSignal: 'SIGKILL' },
);
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => qemu.kill('SIGKILL'));

let summary: string | undefined;
createInterface({ input: qemu.stdout }).on('line', (line) => {
  if (/^\d+ passed, \d+ failed$/.test(line)) summary = line;
  else console.log(line);
});
await once(qemu, 'close');
console.log(summary ?? 'the guest ended before its cases did\n0 passed, 1 failed');
process.exit(summary?.endsWith(' 0 failed') ? 0 : 1);
