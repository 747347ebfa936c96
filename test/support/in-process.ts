import { createAgent } from '../../agent/agent.ts';
import { agentConfigSchema } from '../../agent/config.ts';
import { PROBES } from '../../agent/probes/index.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { roundsIn } from '../../server/engine/model/run.ts';
import { applyJudgement, EMPTY_RECORD } from '../../server/engine/verdict/record.ts';
import { verdictOf } from '../../server/engine/verdict/status.ts';
import { resolveProfile } from '../../server/profiles/resolve.ts';
import { driveRun } from '../../server/runs/runner.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { AgentError } from '../../shared/agent-api.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { nodeName, nodeNumbers, scenarioSchema, storageOf, topologyOf } from '../../sim/scenario.ts';
import { manualClock } from './clock.ts';

export const profileOf = (data) => resolveProfile(objectSource({ name: 'test', ...data }, 'test'));

const USUAL_KINDS = PROBES.filter(({ when }) => when === 'always').map(({ kind }) => kind);
/** These hold the ports' counters, which are all that a run changes in a simulated machine. */
const CHANGING_KINDS = ['rdma', 'roce'];
const factsByMachine = new Map();

/** Probes are half of a run's cost, and a machine that a test has not changed shows the same in every test. */
function remembering(probe, machine) {
  const key = JSON.stringify(machine);
  const known = factsByMachine.get(key) ?? new Map();
  factsByMachine.set(key, known);
  return async ({ kinds }) => {
    const wanted = kinds.length > 0 ? kinds : USUAL_KINDS;
    const unknown = wanted.filter((kind) => CHANGING_KINDS.includes(kind) || !known.has(kind));
    const { facts } = unknown.length > 0 ? await probe({ kinds: unknown }) : { facts: [] };
    for (const fact of facts) known.set(fact.kind, fact);
    return { facts: PROBES.filter(({ kind }) => wanted.includes(kind)).map(({ kind }) => known.get(kind)) };
  };
}

/** The whole pipeline on simulated machines, without gRPC or a store. Pass a result's `records` on to run again. */
export async function simulate(scenarioData, options = {}) {
  const {
    profile = null,
    plan = 'standard',
    scope = 'fleet',
    knowsTopology = true,
    records: former = new Map(),
    clock = manualClock(),
    config = {},
    editMachine = (machine) => machine,
    wrapHost = (host) => host,
    wrapAgent = (agent) => agent,
    signal = new AbortController().signal,
    journal,
    options: runOptions = {},
  } = options;
  const scenario = scenarioSchema.parse(scenarioData);
  const fabric = createSimFabric(scenario);
  const agents = new Map(
    nodeNumbers(scenario).map((number) => {
      const name = nodeName(number);
      const machine = machineOf(scenario, number);
      const usual = createSimHost(editMachine(machine), fabric, clock);
      const host = wrapHost(usual, name);
      const agent = createAgent({
        name,
        host,
        config: agentConfigSchema.parse({ storage: storageOf(scenario), ...config }),
      });
      agent.setAddress(machine.address);
      if (!options.editMachine && host.files === usual.files && host.run === usual.run) {
        const faults = scenario.faults.filter(({ node }) => node === number);
        agent.probe = remembering(agent.probe, [machine, faults, config, storageOf(scenario)]);
      }
      return [name, wrapAgent(agent, name)];
    }),
  );
  fabric.loseAgent = (name) => {
    agents.get(name).close?.();
    const gone = () => Promise.reject(new AgentError('unreachable', 'cannot reach the agent'));
    agents.set(name, new Proxy({}, { get: () => gone }));
  };
  const recordOf = (node) => former.get(node) ?? EMPTY_RECORD;
  const spec = freezeSpec({
    ...runOptions,
    nodes: [...agents.keys()],
    plan,
    scope,
    profile: profile && profileOf(profile),
    topology: knowsTopology ? topologyOf(scenario) : {},
    recordOf,
  });
  const attempts = await driveRun({
    spec,
    lease: { holder: 'test', epoch: 1 },
    agentOf: (node) => agents.get(node),
    clock,
    signal,
    journal,
  });

  const judgement = judgeRun(CATALOGUE, spec, attempts);
  const end = { run: 'test', atMs: clock.nowMs(), cancelled: signal.aborted };
  const records = new Map(
    judgement.nodes.map((judged) => [judged.node, applyJudgement(CATALOGUE, recordOf(judged.node), judged, end)]),
  );
  const context = { simulated: true, scope, catalogue: CATALOGUE, gateRequires: 'not-failed' };
  const verdictNow = (name) =>
    verdictOf(name, records.get(name) ?? recordOf(name), { ...context, nowMs: clock.nowMs() });
  const nodes = spec.nodes.map(verdictNow);
  return {
    spec,
    attempts,
    records,
    nodes,
    fabric: judgement.fabric,
    pairRounds: roundsIn(attempts, 'pairs', 'retest'),
    node: (number: number) => verdictNow(nodeName(number)),
    /** Every node that did not pass, as "status code code". */
    notPassed: Object.fromEntries(
      nodes
        .filter(({ status }) => status !== 'pass')
        .map(({ name, status, findings }) => [
          name,
          [status, ...findings.filter((f) => f.severity !== 'warn').map((f) => f.code)].join(' '),
        ]),
    ),
  };
}

/** For `wrapHost`: changes one node's GPU workers. */
export const onWorkersOf = (node: string, edit) => (host, name) =>
  name !== node
    ? host
    : {
        ...host,
        startWorker(env) {
          const worker = host.startWorker(env);
          return { ...worker, request: (request, call) => edit(request, call, worker) };
        },
      };
