import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, chmodSync, mkdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRestClient } from '../../shared/rest-client.ts';
import { nodeSchema, type Run, runSchema } from '../../shared/verdict.ts';
import { createSandbox } from '../support/processes.ts';
import { processesOf, until } from './cases.ts';
import { createNetwork, HEAD_ADDRESS, isolate } from './network.ts';

const TCP_PROFILE = { name: 'tcp-only', gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 0.05 } };
const PORT = 7400;

/** A server and agents in network namespaces, which can be stopped and started again. Each node's kernel log is a file. */
export async function startTcpFleet(
  nodes: string[],
  agentConfigOf = async (_network, _dir: string) => ({}),
  prepare = (_dir: string) => {},
) {
  isolate();
  // The first process of a pid namespace ignores signals that it does not handle.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
  const network = createNetwork(nodes);
  const sandbox = createSandbox();
  chmodSync(sandbox.dir, 0o755);
  prepare(sandbox.dir);
  const usualConfig = sandbox.write('agent.json', await agentConfigOf(network, sandbox.dir));
  const listen = `${HEAD_ADDRESS}:${PORT}`;
  const first = await sandbox.startServer(listen);
  const call = createRestClient({ ...first, caPem: readFileSync(first.env.GPUGATE_CA, 'utf8') });
  const rootOf = (node: string) => join(sandbox.dir, `root-${node}`);
  const agents = new Map();

  async function startAgent(node: string, config = usualConfig) {
    const flags = [
      '--listen',
      `${network.addressOf(node)}:${PORT + 1}`,
      '--host-root',
      rootOf(node),
      '--config',
      config,
    ];
    agents.set(node, await first.startAgent(node, flags, {}, network.launcherOf(node)));
  }

  function boot(node: string) {
    writeFileSync(join(rootOf(node), 'dev/kmsg'), '5,0,0,-;Linux version 6.1.0\n');
    writeFileSync(join(rootOf(node), 'proc/sys/kernel/random/boot_id'), randomUUID());
  }

  for (const node of nodes) {
    for (const folder of ['dev', 'sys', 'proc/sys/kernel/random'])
      mkdirSync(join(rootOf(node), folder), { recursive: true });
    boot(node);
  }
  await Promise.all(nodes.map((node) => startAgent(node)));

  const runOf = (id: string) => call('GET', `/v1/runs/${id}`, runSchema);
  const fleet = {
    network,
    sandbox,
    agents,
    call,
    startAgent,
    runOf,
    boot,
    async gateOf(node: string) {
      const flags = ['-sS', '--cacert', first.env.GPUGATE_CA, '-H', `Authorization: Bearer ${first.token}`];
      return execFileSync('curl', [...flags, `${first.url}/v1/nodes/${node}/gate`], { encoding: 'utf8' });
    },
    cli: first.cli,
    url: first.url,
    server: first as Pick<typeof first, 'pid' | 'stop' | 'printed'>,
    nodeOf: (node: string) => call('GET', `/v1/nodes/${node}`, nodeSchema),
    startRun: (request = {}, headers = {}) =>
      call('POST', '/v1/runs', runSchema, { nodes, profile: TCP_PROFILE, ...request }, headers),
    async ended({ id }: Pick<Run, 'id'>, seconds = 180): Promise<Run> {
      await until('the run has ended', async () => (await runOf(id)).state !== 'running', { seconds, everyMs: 200 });
      return runOf(id);
    },
    async startServer() {
      fleet.server = sandbox.start(['server', '--data-dir', 'server', '--listen', listen]);
      await fleet.server.printed(/"url":/);
    },
    logXid: (node: string, code: number) =>
      appendFileSync(
        join(rootOf(node), 'dev/kmsg'),
        `4,1,${Date.now()},-;NVRM: Xid (PCI:0000:1b:00): ${code}, pid=1\n`,
      ),

    /** The ping and iperf3 processes, on one node or on all. */
    toolsOn(node?: string) {
      const namespaceOf = (pid: number) => {
        try {
          return readlinkSync(`/proc/${pid}/ns/net`);
        } catch {
          return null;
        }
      };
      return processesOf(/^(iperf3|ping)$/).filter(
        ({ pid }) => !node || namespaceOf(pid) === namespaceOf(agents.get(node).pid),
      );
    },
  };
  return fleet;
}
