import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { serverConfigSchema } from '../../server/config.ts';
import { range } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { DRIVER } from '../../sim/nvidia-smi.ts';
import { statFile } from '../../sim/procfs.ts';
import { nodeName } from '../../sim/scenario.ts';
import { DAY_MS, EVENTUALLY, manualClock } from './clock.ts';
import { fleetOf } from './fleet.ts';

const LONG_AGO_MS = 40 * DAY_MS;

/** What a test can do to one simulated machine while its agent runs. */
function changeableMachine(name, clock) {
  const followers = new Set<{ onLines(lines: string): void }>();
  const machine = {
    boots: 0,
    bootedAtMs: clock.nowMs() - 5_000_000,
    kernelLines: [],
    /** Replaces files, by path. */
    files: {},
    /** Edits what nvidia-smi prints. */
    editGpus: (xml) => xml,
    slurm: { job: false, reason: null, reachable: true },
    hasSlurm: false,

    xid(code, gpu = '15') {
      const uptimeUs = (clock.nowMs() - machine.bootedAtMs) * 1000 + machine.kernelLines.length;
      const line = `4,${machine.kernelLines.length + 5},${uptimeUs},-;NVRM: Xid (PCI:0000:${gpu}:00): ${code}, pid=1\n`;
      machine.kernelLines.push(line);
      for (const follower of followers) follower.onLines(line);
    },
    loseGpu() {
      const { editGpus } = machine;
      machine.editGpus = (xml) => editGpus(xml).replace(/\t<gpu id=.*?<\/gpu>\n/s, '');
    },
    setDriver(version) {
      machine.editGpus = (xml) => xml.replaceAll(DRIVER, version);
      machine.driver = version;
    },
    setPort(device, state) {
      machine.files[`/sys/class/infiniband/${device}/ports/1/state`] = state === 'up' ? '4: ACTIVE' : '1: DOWN';
    },
    boot() {
      Object.assign(machine, { boots: machine.boots + 1, bootedAtMs: clock.nowMs(), kernelLines: [] });
    },
  };

  function scontrol([verb, ...args]) {
    const { slurm } = machine;
    if (!slurm.reachable) return { exitCode: 1, stdout: '', stderr: 'Unable to contact slurm controller' };
    if (verb === 'update') slurm.reason = args.find((arg) => arg.startsWith('Reason='))?.slice(7) ?? null;
    const state = (slurm.job ? 'ALLOCATED' : 'IDLE') + (slurm.reason ? '+DRAIN' : '');
    const reason = slurm.reason ? `   Reason=${slurm.reason} [root@2027-01-01T00:00:00]\n` : '';
    return {
      exitCode: 0,
      stdout: `NodeName=${name}\n   CPUAlloc=${slurm.job ? 8 : 0}\n   State=${state} Weight=1\n${reason}`,
      stderr: '',
    };
  }

  const wrap = (host) => ({
    ...host,
    clock,
    kernelTime: () => ({
      bootId: `${name}-${machine.boots}`,
      uptimeSeconds: (clock.nowMs() - machine.bootedAtMs) / 1000,
    }),
    followKernelLog(follower) {
      followers.add(follower);
      return () => followers.delete(follower);
    },
    files: {
      ...host.files,
      resolve: (path) => (machine.hasSlurm && path.endsWith('slurm.conf') ? { value: path } : host.files.resolve(path)),
      list: (path) => (machine.hasSlurm && path === '/proc' ? { value: ['1', '900', '901'] } : host.files.list(path)),
      async read(path) {
        const text =
          {
            '/dev/kmsg': () => `5,0,0,-;Linux version 5.15.0\n${machine.kernelLines.join('')}`,
            '/proc/uptime': () => `${(clock.nowMs() - machine.bootedAtMs) / 1000} 0`,
            '/proc/sys/kernel/random/boot_id': () => `${name}-${machine.boots}`,
            '/proc/901/stat': () => statFile(901, 'slurmd'),
          }[path]?.() ?? machine.files[path];
        return text === undefined ? withDriver(await host.files.read(path)) : { value: Buffer.from(text) };
      },
    },
    async run(command) {
      if (command.program === 'scontrol' && machine.hasSlurm) return { value: scontrol(command.args) };
      const result = await host.run(command);
      if (!result.value) return result;
      const edit =
        command.args[0] === '-q' ? machine.editGpus : (text) => text.replaceAll(DRIVER, machine.driver ?? DRIVER);
      return { value: { ...result.value, stdout: edit(result.value.stdout) } };
    },
  });
  const withDriver = (read) =>
    machine.driver && read.value?.includes(DRIVER)
      ? { value: Buffer.from(String(read.value).replace(DRIVER, machine.driver)) }
      : read;
  return Object.assign(machine, { wrap });
}

/** A fleet with live health, on one clock that the test moves. It starts in the past, so that its certificates stay valid. */
export async function liveFleetOf(
  scenario,
  { config = {}, slurm = false, wrapHost = (host) => host, ...options } = {},
) {
  const clock = manualClock(Date.now() - LONG_AGO_MS);
  const machines = new Map(
    range(scenario.nodes).map((index) => {
      const name = nodeName(index + 1);
      return [name, Object.assign(changeableMachine(name, clock), { hasSlurm: slurm })];
    }),
  );
  const fleet = await fleetOf(scenario, {
    clock,
    polls: true,
    config: serverConfigSchema.parse(config),
    wrapHost: (host, name) => wrapHost(machines.get(name).wrap(host), name),
    ...options,
  });
  let { server } = fleet;
  const machine = (number) => machines.get(nodeName(number));
  const node = (number) => server.fleet.verdictOf(nodeName(number));
  const eventually = (check) => vi.waitFor(check, EVENTUALLY);

  /** Moves time on, and waits until the server has judged every node that is up in its present boot. */
  async function pass(ms) {
    clock.advance(ms);
    await eventually(() => {
      for (const [name, { boots, bootedAtMs }] of machines) {
        const { presence, decisions, recordOf } = server.fleet;
        if (presence.silenceOf(name)) continue;
        expect(presence.ageSecondsOf(name)).toBeLessThan(10);
        if (clock.nowMs() - bootedAtMs >= 300_000 && !decisions.maintenanceOf(name))
          expect(recordOf(name).bootId).toBe(`${name}-${boots}`);
      }
    });
  }

  const savedGate = (number) => readFileSync(join(fleet.dataDir, 'agents', nodeName(number), 'gate'), 'utf8').trim();
  await eventually(() => range(scenario.nodes).map((index) => savedGate(index + 1)));
  await pass(0);

  return {
    ...fleet,
    clock,
    machine,
    node,
    pass,
    eventually,
    savedGate,
    all: compressHostlist(machines.keys()),
    statuses: () => range(scenario.nodes).map((index) => node(index + 1).status),
    denied: () => [...machines.keys()].filter((name) => server.fleet.verdictOf(name).gate === 'deny'),
    becomes: (number, expected) => eventually(() => expect(node(number)).toMatchObject(expected)),
    /** For what takes an unknown number of timers. */
    ticking: (check, stepMs = 15_000) =>
      eventually(async () => {
        try {
          return await check();
        } catch (error) {
          clock.advance(stepMs);
          throw error;
        }
      }),
    /** As a job's prolog does. Gives the agent's answer, or null if nothing holds the node. */
    free: (number) =>
      new Promise((resolve) => {
        const socketPath = join(fleet.dataDir, 'agents', nodeName(number), 'lease.sock');
        request({ socketPath, method: 'POST', path: '/free' }, ({ statusCode }) => resolve(statusCode))
          .on('error', () => resolve(null))
          .end();
      }),
    maintain: (nodes, forMs) =>
      fleet.call('POST', '/v1/maintenance', { nodes, until: forMs && new Date(clock.nowMs() + forMs).toISOString() }),
    async reboot(number) {
      await fleet.stopAgent(number);
      machine(number).boot();
      await fleet.startAgent(number);
    },
    stopServer: () => server.close(),
    async restartServer(changes?) {
      server = await fleet.restartServer(changes);
      return server;
    },
  };
}
