// Builds the arm64 packages and runs them under qemu-user. Needs npm's registry, qemu-user and g++-aarch64-linux-gnu,
// and no root. GPUGATE_ARM64_NODE names an unpacked linux-arm64 release of Node.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { VERSION } from '../../shared/version.ts';
import { writeHostRoot, writeTool } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';
import { type Cases, runCases } from './cases.ts';

const release = process.env.GPUGATE_ARM64_NODE;
if (!release) {
  console.error('Set GPUGATE_ARM64_NODE to the folder of an unpacked linux-arm64 release of Node.');
  process.exit(2);
}

const PACKAGE = ['scripts/run-ts.mjs', 'scripts/package/main.ts', '--fast', '--arch=arm64'];
// qemu's default CPU has pointer authentication, which is slow to emulate.
const QEMU = 'qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu';

/** The calls that the two architectures lay out most differently: a large struct by value, and a long list. */
const STAND_IN = `
#include <stdint.h>
typedef struct { unsigned char bytes[128]; } Id;
const char *ncclGetErrorString(int status) { return "wrong arguments"; }
int ncclGetVersion(int *version) { *version = 22705; return 0; }
int ncclGetUniqueId(Id *id) { for (int i = 0; i < 128; i++) id->bytes[i] = 255 - i; return 0; }
int ncclCommInitRank(void **comm, int ranks, Id id, int rank) {
  for (int i = 0; i < 128; i++) if (id.bytes[i] != 255 - i) return 1;
  return ranks != 72 || rank != 5;
}
int cublasGemmEx(void *handle, int ta, int tb, int m, int n, int k, float *alpha, uint64_t a, int at, int lda,
                 uint64_t b, int bt, int ldb, float *beta, uint64_t c, int ct, int ldc, int compute, int algorithm) {
  return !(k == 64 && *alpha == 0.5 && a == 1ul << 40 && at == 14 && lda == 64 && b == 1ul << 41 && bt == 14 &&
           ldb == 64 && *beta == 0 && c == 1ul << 42 && ct == 14 && ldc == 64 && compute == 68 && algorithm == -1);
}
#define OK(name) int name() { return 0; }
OK(ncclAllReduce) OK(ncclAllGather) OK(ncclReduceScatter) OK(ncclBroadcast) OK(ncclReduce) OK(ncclSend) OK(ncclRecv)
OK(ncclGroupStart) OK(ncclGroupEnd) OK(ncclCommGetAsyncError) OK(ncclCommAbort)
OK(cublasCreate_v2) OK(cublasSetStream_v2)
`;
const CALLS = `
import assert from 'node:assert/strict';
import { openCublas } from './agent/gpu/cublas.ts';
import { openNccl } from './agent/gpu/nccl.ts';
const nccl = openNccl(process.argv[2]);
nccl.connect(nccl.uniqueId(), 5, 72, 0n);
assert.throws(() => nccl.connect(nccl.uniqueId().fill(0, 127), 5, 72, 0n), /wrong arguments/);
openCublas([process.argv[2]], 0n)(64, 14, 0.5, 1n << 40n, 1n << 41n, 1n << 42n);
console.log(process.arch);
`;

const sandbox = createSandbox();
const output = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: 'utf8' }).trim();

/** Builds and unpacks a .deb, and puts a script that starts qemu in the place of its Node. */
function install(daemon: string) {
  const folder = join(sandbox.dir, `${daemon}-package`);
  execFileSync(process.execPath, [...PACKAGE, `--node=${release}`, `--only=${daemon}`, `--output=${folder}`], {
    stdio: 'inherit',
  });
  const deb = join(folder, `gpugate-${daemon}_${VERSION}_arm64.deb`);
  output('dpkg-deb', '--extract', deb, join(folder, 'root'));
  const home = join(folder, `root/opt/gpugate-${daemon}`);
  const binaries = readdirSync(home, { recursive: true, encoding: 'utf8' }).filter((file) => /[./]node$/.test(file));
  for (const file of binaries) assert.match(output('readelf', '--file-header', join(home, file)), /AArch64/, file);
  assert.equal(output('dpkg-deb', '--field', deb, 'Architecture'), 'arm64');
  console.log(`  ${binaries.join(', ')}\n  Depends: ${output('dpkg-deb', '--field', deb, 'Depends')}`);
  output('tar', '-C', folder, '-xf', join(folder, `gpugate-${daemon}-${VERSION}-linux-arm64.tar.gz`));
  output('diff', '--recursive', join(folder, `gpugate-${daemon}`), home);

  // The kernel cannot start an arm64 child, so the agent is told to start its workers through a script too.
  const [node, emulated] = [join(home, 'runtime/node.arm64'), join(folder, 'node')];
  renameSync(join(home, 'runtime/node'), node);
  writeTool(folder, 'node', `exec ${QEMU} "${node}" "$@"`);
  const preload = sandbox.write(`${daemon}.cjs`, `process.execPath = ${JSON.stringify(emulated)};`);
  writeTool(join(home, 'runtime'), 'node', `exec "${emulated}" --require "${preload}" "$@"`);
  // Drops the sandbox's own Node and gpugate from the command line.
  const launcher = ['/bin/sh', '-c', 'shift 2; exec "$0" "$@"', join(home, 'bin/gpugate')];
  const start = (args: string[], env = {}) => sandbox.start(args, env, launcher);
  return { home, emulated, launcher, start, run: (args: string[], env = {}) => start(args, env).ended };
}

const agent = install('agent');
const host = writeHostRoot(join(sandbox.dir, 'host'));
// The launcher and the scripts need these. No other tool of this machine's may act on the simulated node's addresses.
for (const tool of ['readlink', 'qemu-aarch64'])
  symlinkSync(output('sh', '-c', `command -v ${tool}`), join(host.env.PATH, tool));
const standIn = join(sandbox.dir, 'stand-in.so');
output('aarch64-linux-gnu-gcc', '-shared', '-fPIC', '-o', standIn, sandbox.write('stand-in.c', STAND_IN));

const CASES: Cases = {
  async 'a Node that is absent, or is for another CPU, is refused'() {
    const refusal = (...flags: string[]) => {
      const args = [...PACKAGE, '--only=agent', `--output=${sandbox.dir}/refused`, ...flags];
      const { status, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
      assert.equal(status, 2, stderr);
      return stderr;
    };
    const other = join(sandbox.dir, 'other');
    assert.match(refusal(), /needs --node FOLDER/);
    assert.match(refusal(`--node=${other}`), /there is no .*bin\/node/);
    mkdirSync(join(other, 'include/node'), { recursive: true });
    sandbox.write('other/include/node/node_version.h', '');
    mkdirSync(join(other, 'bin'));
    output('cp', process.execPath, join(other, 'bin/node'));
    assert.match(refusal(`--node=${other}`), /not a Linux program for arm64/);
  },

  async 'the command starts, and its probes pass a healthy node'() {
    assert.match((await agent.run(['--version'])).stdout, new RegExp(VERSION));
    const { code, stdout, stderr } = await agent.run(['check', '--probes-only', ...host.flags], host.env);
    assert.equal(code, 0, stdout + stderr);
  },

  async 'the agent joins a native server, and its GPU worker loads koffi and finds no cuBLAS or CUDA'() {
    const server = await sandbox.startServer();
    const config = sandbox.write('agent.yaml', { nccl: { library: standIn } });
    // With an NCCL that loads, the worker gets as far as the driver.
    const joined = await server.startAgent('n1', [...host.flags, '--config', config], host.env, agent.launcher);
    const doctor = (await server.cli('doctor', 'n1')).stdout;
    assert.match(doctor, /libcublas was not found/);
    assert.doesNotMatch(doctor, /library\.nccl/);
    const run = await server.cli('run', 'n1', '--json');
    assert.match(run.stdout + run.stderr, /libcuda\.so\.1 cannot be loaded/);
    await Promise.all([joined.stop(), server.stop()]);
  },

  async "NCCL's unique id and cuBLAS's 19 arguments reach a C stand-in intact"() {
    const outfile = join(agent.home, 'dist/calls.js');
    const stdin = { contents: CALLS, resolveDir: process.cwd() };
    buildSync({ stdin, outfile, bundle: true, format: 'esm', platform: 'node', external: ['koffi'] });
    assert.equal(output(agent.emulated, outfile, standIn), 'arm64');
  },

  async "the server's package starts, and keeps a token in its SQLite across a restart"() {
    const { start } = install('server');
    const serve = async () => {
      const server = start(['server', '--data-dir', 'arm64-server', '--listen', '127.0.0.1:0']);
      const [, url] = await server.printed(/"url":"([^"]+)"/);
      return { ...server, url };
    };
    const first = await serve();
    const admin = output('cat', join(sandbox.dir, 'arm64-server/admin.token'));
    const made = await sandbox.run(['token', 'create', '--role', 'read'], {
      GPUGATE_URL: first.url,
      GPUGATE_TOKEN: admin,
    });
    assert.equal(made.code, 0, made.stderr);
    await first.stop();
    const second = await serve();
    const listed = await sandbox.run(['token', 'list'], { GPUGATE_URL: second.url, GPUGATE_TOKEN: admin });
    assert.match(listed.stdout, /read +active/, listed.stdout + listed.stderr);
  },
};

await runCases(CASES, sandbox.close);
