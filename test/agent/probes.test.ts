import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createAgent } from '../../agent/agent.ts';
import { agentConfigSchema, defaultAgentConfig } from '../../agent/config.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeFacts } from '../../server/engine/judge/inspect.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { builtInProfile } from '../../server/profiles/resolve.ts';
import { driveRun } from '../../server/runs/runner.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { openFacts, rawTextOf } from '../../shared/facts/envelope.ts';
import { distinctFindings } from '../../shared/finding.ts';
import { EVENTUALLY, manualClock } from '../support/clock.ts';
import { corpusText, hasCorpus } from '../support/corpus.ts';
import { writeHostRoot, writeTool } from '../support/host-root.ts';
import { isRunning, scratchDir } from '../support/scratch.ts';

function agentAt(root, clock = manualClock()) {
  const host = createRealHost({ root, clock });
  const agent = createAgent({ name: 'n', host, config: defaultAgentConfig() });
  return { host, agent, probe: async (...kinds) => openFacts((await agent.probe({ kinds })).facts) };
}

test('[long] a nvidia-smi that never returns gives one finding, an error and later a failure, while the other probes finish', async () => {
  const root = scratchDir();
  vi.stubEnv('PATH', writeHostRoot(root).env.PATH);
  onTestFinished(() => vi.unstubAllEnvs());
  const started = join(root, 'started');
  writeTool(join(root, 'bin'), 'nvidia-smi', `echo $$ >> ${started}; exec /bin/sleep 1000`);
  const pids = () => (existsSync(started) ? readFileSync(started, 'utf8').split('\n').filter(Boolean).map(Number) : []);

  // Only nvidia-smi's deadline is on this clock, so nothing else can time out.
  const clock = manualClock();
  const timed = createRealHost({ root, clock });
  const untimed = createRealHost({ root, clock: manualClock() });
  const host = { ...untimed, run: (command) => (command.program === 'nvidia-smi' ? timed : untimed).run(command) };
  const agent = createAgent({ name: 'n', host, config: defaultAgentConfig() });
  const spec = freezeSpec({ nodes: ['n'], plan: 'standard', scope: 'node', profile: null });

  for (const [index, severity] of ['error', 'error', 'fail'].entries()) {
    const running = driveRun({
      spec,
      lease: { holder: 'a', epoch: 1 },
      agentOf: () => agent,
      clock,
      signal: new AbortController().signal,
    });
    await vi.waitUntil(() => pids().length > index, EVENTUALLY);
    expect(openFacts((await agent.probe({ kinds: ['rdma'] })).facts).rdma.value.ports).toHaveLength(10);
    clock.advance(40_000);
    const [{ outcomes }] = judgeRun(CATALOGUE, spec, await running).nodes;
    expect(distinctFindings(outcomes.flatMap(({ findings }) => findings))).toMatchObject([
      { code: 'gpu.driver-stuck', severity },
    ]);
    expect(outcomes.filter(({ check }) => check === 'rdma.port').map(({ result }) => result)).toEqual(
      Array(8).fill('pass'),
    );
    expect(pids()).toHaveLength(index + 1);
    await vi.waitUntil(() => !pids().some(isRunning), EVENTUALLY);
  }
});

test('a counter that cannot be read is not read again', async () => {
  const root = scratchDir();
  const counter = '/sys/counters/symbol_error';
  mkdirSync(root + counter, { recursive: true });
  const { host } = agentAt(root);
  expect((await host.files.read(counter)).error.cause).toBe('unreadable');
  rmSync(root + counter, { recursive: true });
  writeFileSync(root + counter, '0');
  expect((await host.files.read(counter)).error.cause).toBe('unreadable');
});

test('on the real machine, the probes read its own CPUs, memory, limits and mounts', async () => {
  const { host, processes, mounts } = await agentAt('/').probe('host', 'processes', 'mounts');
  expect([host.value.cpu.count > 0, host.value.memoryGiB > 0, processes.value.agentMemlock.bytes !== null]).toEqual([
    true,
    true,
    true,
  ]);
  expect(mounts.value.mounts.find(({ path }) => path === '/').freeGiB).toBeGreaterThan(0);
});

describe.skipIf(!hasCorpus)("real machines' sysfs", () => {
  test.each([
    ['h100-9-devices-with-bond.txt', 'h100-sxm', []],
    ['a100-healthy.json', 'a100-sxm', []],
    ['a100-degraded-rate.json', 'a100-sxm', ['rdma.rate']],
    ['a100-port-stuck-in-init.json', 'a100-sxm', ['rdma.subnet-manager']],
  ])('%s under %s fails %j', async (file, profile, codes) => {
    const root = scratchDir();
    const text = corpusText({ file: `sysfs/${file}` });
    const files = file.endsWith('.json')
      ? Object.entries(JSON.parse(text))
      : text.split('\n').map((line) => /^(\S+): (.*)/.exec(line)?.slice(1) ?? []);
    for (const [path, content] of files.filter(([path]) => path?.includes('/infiniband/'))) {
      const target = join(root, 'sys/class', path.slice(path.indexOf('/infiniband/')));
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, content);
    }
    const findings = judgeFacts(CATALOGUE, await agentAt(root).probe('rdma'), builtInProfile(profile));
    expect([...new Set(findings.filter(({ severity }) => severity !== 'warn').map(({ code }) => code))]).toEqual(codes);
  });
});

test("a site check's arguments stay out of the facts and the raw output", async () => {
  const config = agentConfigSchema.parse({
    siteChecks: [{ name: 'db', command: ['sh', '-c', 'echo CRITICAL; exit 2', 'hunter2'] }],
  });
  const { facts } = await createAgent({ name: 'n', host: createRealHost({ root: '/' }), config }).probe({
    kinds: ['siteChecks'],
  });
  expect(openFacts(facts).siteChecks.value.checks).toMatchObject([{ exitCode: 2, output: 'CRITICAL' }]);
  expect(facts[0].json + rawTextOf(facts[0])).not.toContain('hunter2');
});

test("an arm64 CPU, which has no model name, is known by its maker's and its design's numbers", async () => {
  const root = scratchDir();
  mkdirSync(join(root, 'proc'));
  writeFileSync(
    join(root, 'proc/cpuinfo'),
    'processor\t: 0\nFeatures\t: fp asimd sve2\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd4f\n',
  );
  const { host } = await agentAt(root).probe('host');
  expect(host.value).toMatchObject({ cpu: { model: 'arm64 implementer 0x41 part 0xd4f' }, virtual: null });
});
