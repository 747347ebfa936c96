// The packaged agent's memory and CPU: idle and connected, then over 10,000 calls.
// --dist measures `node dist/gpugate.js`. --nvidia-smi FILE gives it a saved `nvidia-smi -q -x`, which is ten times as long.

import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { createDialler } from '../../server/fleet/remote-agent.ts';
import { range } from '../../shared/collections.ts';
import { median } from '../../shared/stats.ts';
import { until } from '../rigs/cases.ts';
import { writeHostRoot } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';

const MAX_IDLE_MIB = 80;
const MAX_IDLE_SHARE = 0.005;
const MAX_GROWTH_MIB = 3;
const CALLS = 10_000;
const STEP = 1000;
const { values } = parseArgs({
  options: {
    dist: { type: 'boolean' },
    'nvidia-smi': { type: 'string' },
    'idle-seconds': { type: 'string', default: '120' },
  },
});
const idleMs = Number(values['idle-seconds']) * 1000;

const sandbox = createSandbox();
const server = await sandbox.startServer();
let command = [process.execPath, resolve('dist/gpugate.js')];
if (!values.dist) {
  execFileSync(process.execPath, [
    'scripts/run-ts.mjs',
    'scripts/package/main.ts',
    '--fast',
    '--only=agent',
    `--output=${sandbox.dir}`,
  ]);
  execFileSync('sh', ['-c', 'tar -xf gpugate-agent-*.tar.gz'], { cwd: sandbox.dir });
  command = [join(sandbox.dir, 'gpugate-agent/bin/gpugate')];
}
// Eight GPUs, eight ports and a large node's kernel threads, as files for the agent to read.
const node = writeHostRoot(join(sandbox.dir, 'root'));
for (const pid of range(2000).map((index) => 10_000 + index)) {
  mkdirSync(join(sandbox.dir, `root/proc/${pid}`));
  writeFileSync(
    join(sandbox.dir, `root/proc/${pid}/stat`),
    `${pid} (kworker/${pid}) I 2 0 0 0 -1 69238880 ${'0 '.repeat(43)}`,
  );
}
if (values['nvidia-smi'])
  writeFileSync(join(sandbox.dir, 'root/output/nvidia-smi -q -x'), readFileSync(values['nvidia-smi']));
const env = { PATH: `${node.env.PATH}:${process.env.PATH}` };
const child = spawn(command[0], [...command.slice(1), ...server.agentArgs('n1'), ...node.flags], {
  cwd: sandbox.dir,
  env,
});
process.once('exit', () => child.kill());
let log = '';
child.stderr.on('data', (chunk) => (log += chunk));
await until('the agent is listed', () => log.includes('listed by the server'), { seconds: 60 });

const proc = (file: string) => readFileSync(`/proc/${child.pid}/${file}`, 'utf8');
const residentMiB = () => Number(/VmRSS:\s+(\d+)/.exec(proc('status'))?.[1]) / 1024;
/** Its own, and that of the tools that it ran. A tick is 10 ms. */
function cpuMs() {
  const [user, system, toolsUser, toolsSystem] = proc('stat').split(') ')[1].split(' ').slice(11, 15).map(Number);
  return { all: (user + system + toolsUser + toolsSystem) * 10, tools: (toolsUser + toolsSystem) * 10 };
}

async function idle() {
  await delay(20_000);
  const startCpuMs = cpuMs();
  const samples = [];
  for (let elapsedMs = 0; elapsedMs < idleMs; elapsedMs += 1000) samples.push(await delay(1000).then(residentMiB));
  return {
    peakMiB: Math.max(...samples),
    share: (cpuMs().all - startCpuMs.all) / idleMs,
    toolsShare: (cpuMs().tools - startCpuMs.tools) / idleMs,
  };
}

const before = await idle();

const client = readFileSync(join(sandbox.dir, 'server/grpc-client.pem'), 'utf8');
const dial = createDialler(readFileSync(server.env.GPUGATE_CA, 'utf8'), { keyPem: client, certificatePem: client });
const agent = dial('n1', { host: '127.0.0.1', port: Number(/"port":(\d+)/.exec(log)?.[1]) });
const curve = [];
for (let done = 0; done < CALLS; done += STEP) {
  const samples = [];
  for (let call = 0; call < STEP; call += 10) {
    const lease = { holder: `bench-${done + call}`, epoch: 1 };
    await agent.acquireLease({ lease, lifetimeMs: 60_000 });
    for (let each = 0; each < 3; each++) {
      await agent.renewLease({ lease, lifetimeMs: 60_000 });
      await agent.describe();
    }
    await agent.probe({ kinds: call % 200 === 0 ? ['gpus', 'nvlink'] : ['routes'] });
    await agent.probe({ kinds: call % 100 === 0 ? ['rdma', 'pci', 'host', 'bootLog'] : ['interfaces'] });
    await agent.releaseLease({ lease });
    samples.push(residentMiB());
  }
  curve.push(median(samples));
}
agent.close();
const after = await idle();
// The first calls load and compile code, so the halves that are compared come after them.
const growthMiB = median(curve.slice(-4)) - median(curve.slice(2, 6));

for (const [when, { peakMiB, share, toolsShare }] of Object.entries({ before, after }))
  console.log(
    `idle ${when} the calls: at most ${peakMiB.toFixed(1)} MiB, ${(share * 100).toFixed(2)}% of a core (${(toolsShare * 100).toFixed(2)} in tools)`,
  );
console.log(
  `MiB in each ${STEP} calls: ${curve.map((each) => each.toFixed(1)).join(' ')} (growth ${growthMiB.toFixed(1)})`,
);
const met =
  [before, after].every(({ peakMiB, share }) => peakMiB < MAX_IDLE_MIB && share < MAX_IDLE_SHARE) &&
  growthMiB < MAX_GROWTH_MIB;
console.log(
  met
    ? 'within the targets'
    : `MISSED: ${MAX_IDLE_MIB} MiB, ${MAX_IDLE_SHARE * 100}% of a core, growth under ${MAX_GROWTH_MIB} MiB`,
);
await sandbox.close();
process.exit(met ? 0 : 1);
