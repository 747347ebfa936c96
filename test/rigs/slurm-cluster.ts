import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { until } from './cases.ts';
import type { createNetwork } from './network.ts';
import { HEAD_ADDRESS } from './network.ts';

const NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];

/** munged, slurmctld on the head, and a slurmd in each node's namespace. They end with the rig's pid namespace. */
export async function startSlurm(
  dir: string,
  nodes: string[],
  network: ReturnType<typeof createNetwork>,
  settings: string[],
) {
  const conf = join(dir, 'slurm.conf');
  const env = { ...process.env, SLURM_CONF: conf };
  for (const folder of ['state', ...nodes.flatMap((node) => [`spool-${node}`, `tmp-${node}`])])
    mkdirSync(join(dir, folder), { recursive: true });
  writeFileSync(join(dir, 'munge.key'), randomBytes(128), { mode: 0o600 });
  // `ip netns exec` hides the cgroup mount, which only the v1 plugin can do without.
  writeFileSync(join(dir, 'cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  writeFileSync(
    conf,
    `ClusterName=rig
SlurmctldHost=${hostname().split('.')[0]}(${HEAD_ADDRESS})
SlurmUser=root
AuthInfo=socket=${dir}/munge.sock,cred_expire=10
StateSaveLocation=${dir}/state
SlurmdSpoolDir=${dir}/spool-%n
SlurmctldPidFile=${dir}/slurmctld.pid
SlurmdPidFile=${dir}/%n.pid
TmpFS=${dir}/tmp-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,nohold_on_prolog_fail
MailProg=/bin/true
${nodes.map((node) => `NodeName=${node} NodeAddr=${network.addressOf(node)} CPUs=2`).join('\n')}
PartitionName=all Nodes=ALL Default=YES State=UP
${settings.join('\n')}
`,
  );

  function startDaemon(name: string, [program, ...args]: string[]) {
    const log = openSync(join(dir, `${name}.log`), 'w');
    spawn(program, args, { env, stdio: ['ignore', log, log] }).unref();
  }
  const run = ([program, ...args]: string[]) =>
    new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
      const child = execFile(program, args, { env, cwd: '/', timeout: 180_000 }, (_, stdout, stderr) =>
        resolve({ code: child.exitCode, stdout: stdout.trim(), stderr }),
      );
    });

  /** By node: its state, and after a colon its reason, if it has one. */
  async function states(): Promise<Record<string, string>> {
    // A star marks a node that was just undrained, until its next ping. Slurm 24.11 leaves it its reason.
    const rows = (await run(['sinfo', '-hN', '-o', '%N %T:%E'])).stdout
      .replaceAll('*:', ':')
      .replace(/ (idle|mixed|allocated)-?:.*/g, ' $1')
      .split('\n');
    return Object.fromEntries(rows.map((row) => /^(\S*) ?(.*?)(?::none)?$/.exec(row).slice(1)));
  }

  const files = ['key-file=munge.key', 'socket=munge.sock', 'pid-file=munge.pid', 'seed-file=munge.seed'];
  startDaemon('munged', ['munged', '-F', '-f', ...files.map((flag) => `--${flag.replace('=', `=${dir}/`)}`)]);
  await until('munged listens', () => existsSync(join(dir, 'munge.sock')));
  startDaemon('slurmctld', ['slurmctld', '-D', '-c']);
  for (const node of nodes) startDaemon(node, [...network.launcherOf(node), 'slurmd', '-D', '-N', node]);
  const isUp = async () => Object.values(await states()).filter((state) => state === 'idle').length === nodes.length;
  await until('every node is idle', isUp, { seconds: 60, everyMs: 200 });

  return {
    conf,
    states,
    asRoot: (...command: string[]) => run(command),
    asUser: (...command: string[]) => run([...NOBODY, ...command]),
    logOf: (daemon: string) => readFileSync(join(dir, `${daemon}.log`), 'utf8'),
  };
}
