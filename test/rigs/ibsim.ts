// The far end of a cable, read with the real smpquery and perfquery from a subnet that ibsim simulates and opensm manages.
// Needs root, iproute2, ibsim-utils, opensm and infiniband-diags.

import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { simulate } from '../support/in-process.ts';
import { createSandbox } from '../support/processes.ts';
import { runCases, until } from './cases.ts';
import { isolate } from './network.ts';

const NODES = ['gpu0001', 'gpu0002', 'gpu0003', 'gpu0004'];
const SWITCH = 'MF0;leaf-7:MQM9700/U1';
const switchPortOf = (node: string) => 11 + NODES.indexOf(node);

isolate();
const sandbox = createSandbox();
const library = execFileSync('find', ['/usr/lib', '-name', 'libumad2sim.so'], { encoding: 'utf8' }).trim();
const on = (node: string) => ({
  cwd: sandbox.dir,
  env: { ...process.env, SIM_HOST: node, LD_PRELOAD: library, OSM_TMP_DIR: '.', OSM_CACHE_DIR: '.' },
});
const ask = (node: string, program: string, args: string[]) =>
  spawnSync(program, args, { ...on(node), encoding: 'utf8' });

sandbox.write(
  'subnet.net',
  [
    ...NODES.map((node) => `Hca 1 "${node}"\n[1] "${SWITCH}"[${switchPortOf(node)}]\n`),
    `Switch 16 "${SWITCH}"\n${NODES.map((node) => `[${switchPortOf(node)}] "${node}"[1]\n`).join('')}`,
  ].join('\n'),
);
const ibsim = spawn('ibsim', ['-s', 'subnet.net'], { cwd: sandbox.dir, stdio: ['pipe', 'ignore', 'ignore'] });
await until('ibsim answers', () => ask(NODES[0], 'smpquery', ['-D', 'nodeinfo', '0']).status === 0, { everyMs: 200 });
const opensm = spawn('opensm', ['-f', 'osm.log', '-s', '2'], { ...on(NODES[0]), stdio: 'ignore' });
await until('the subnet is up', () => /Active/.test(ask(NODES[3], 'smpquery', ['-D', 'portinfo', '0', '1']).stdout), {
  everyMs: 200,
});

/** A simulated fleet with a slow port, whose every adapter is the one that ibsim gives its node. */
async function slowPortRun(isAnswered: boolean) {
  const asked = new Set();
  const wrapHost = (host, node) => ({
    ...host,
    async run(command) {
      if (!['smpquery', 'perfquery'].includes(command.program)) return host.run(command);
      asked.add(node);
      const adapter = isAnswered ? 'ibsim0' : 'absent';
      const { status, stdout, stderr } = ask(node, command.program, command.args.with(1, adapter));
      return { value: { exitCode: status, stdout, stderr } };
    },
  });
  const faults = [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }];
  const run = await simulate({ nodes: 4, faults }, { wrapHost });
  assert.deepEqual([run.notPassed, [...asked]], [{ gpu0002: 'fail rail.bandwidth' }, ['gpu0002']]);
  return run.node(2).findings[0];
}

await runCases(
  {
    async "a blamed port's finding names its switch port, with that port's errors and waits"() {
      for (const count of ['SymbolErrorCounter=500', 'PortXmitWait=123456'])
        ibsim.stdin.write(`PerformanceSet "${SWITCH}"[12] PortCounters.${count}\n`);
      ibsim.stdin.write(`PerformanceSet "${SWITCH}"[13] PortCounters.PortRcvErrors=7\n`);
      const { farEnd, evidence } = await slowPortRun(true);
      console.log(`  ${evidence.at(-1)}`);
      assert.equal(farEnd, `port 12 of ${SWITCH}`);
      assert.match(evidence.at(-1), /: SymbolErrorCounter 500, PortXmitWait 123456 since/);
    },

    async 'a switch that cannot be asked changes no verdict'() {
      assert.doesNotMatch((await slowPortRun(false)).evidence.join(), /perfquery/);
    },
  },
  async () => {
    opensm.kill('SIGKILL');
    ibsim.kill('SIGKILL');
    await sandbox.close();
  },
);
