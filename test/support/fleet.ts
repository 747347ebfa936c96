import { onTestFinished, vi } from 'vitest';
import { serverConfigSchema } from '../../server/config.ts';
import { createLog } from '../../shared/log.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { EVENTUALLY } from './clock.ts';
import { scratchDir } from './scratch.ts';

export const silent = createLog('silent');

/** Asked more often, the server spends as much on answering as on the run. */
const RUN_POLL_MS = 50;

export function restOf({ url, adminToken }) {
  async function call(method: string, path: string, body?, headers = {}) {
    const response = await fetch(url + path, {
      method,
      headers: {
        authorization: `Bearer ${adminToken}`,
        'content-type': 'application/json',
        connection: 'close',
        ...headers,
      },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    const type = response.headers.get('content-type') ?? '';
    return {
      status: response.status,
      type,
      body: type.includes('json') ? await response.json() : await response.text(),
    };
  }
  const get = async (path: string) => (await call('GET', path)).body;
  const whenRun = (id, condition, timeout = EVENTUALLY.timeout) =>
    vi.waitUntil(async () => [await get(`/v1/runs/${id}`)].find(condition), { interval: RUN_POLL_MS, timeout });
  const ended = (id, timeout?) => whenRun(id, ({ state }) => state !== 'running', timeout);
  return {
    call,
    get,
    whenRun,
    ended,
    run: async (request) => ended((await call('POST', '/v1/runs', request)).body.id),
  };
}

/** A real server and real agents in this process, for the length of one test. A thread for each run would take a second to start. */
export async function fleetOf(scenario, options = {}) {
  const dataDir = scratchDir();
  const parsed = scenarioSchema.parse(scenario);
  const fleet = await startSimFleet(parsed, {
    dataDir,
    log: silent,
    runThreads: false,
    ...options,
    config: { ...serverConfigSchema.parse({}), ...options.config },
  });
  onTestFinished(fleet.close);
  return { ...fleet, ...restOf(fleet), dataDir, faults: parsed.faults };
}

/** For `wrapHost`: holds every pair's collectives until `open` is called. */
export function pairGate() {
  const workers = [];
  let held = 0;
  let open: (value?: unknown) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const wrapHost = (host) => ({
    ...host,
    startWorker(env) {
      const worker = host.startWorker(env);
      workers.push(worker);
      async function request(message, call) {
        if (message.ranks === 2) {
          held++;
          await Promise.race([opened, new Promise((resolve) => call.signal.addEventListener('abort', resolve))]);
        }
        return worker.request(message, call);
      }
      return { ...worker, request };
    },
  });
  return {
    wrapHost,
    open: () => open(),
    whenHolding: (count) => vi.waitUntil(() => held >= count, EVENTUALLY),
    liveWorkers: () => workers.filter((worker) => worker.isAlive()).length,
  };
}
