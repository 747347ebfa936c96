import { setImmediate as nextTurn } from 'node:timers/promises';
import { createRoute } from '@hono/zod-openapi';
import { Gauge, Registry } from 'prom-client';
import type { MeasureInfo } from '../engine/model/digest.ts';
import { runsBehind } from '../engine/verdict/record.ts';
import { type Api, needs, type Services, TOKEN_PROBLEMS, text } from '../http/api.ts';
import { Refusal } from '../refusal.ts';
import { type LatestFigures, latestFiguresOf } from '../report/figures.ts';
import { FLEET_SERIES, NODE_SERIES, type NodeState, type Sample } from './series.ts';

/** prom-client renders a registry whole, and a scrape must not keep a node's failure from its agent for long. */
const NODES_PER_TURN = 512;

function createMetrics(services: Services): () => Promise<string> {
  const { fleet, runs, store, reporter, log } = services;
  const figuresByNode = new Map<string, { key: string; figures: LatestFigures }>();
  const tried = new Set<string>();

  function statesNow(): NodeState[] {
    const sections = new Map<string, MeasureInfo[] | null>();
    const measuresOf = (id: string) => {
      if (!sections.has(id))
        sections.set(id, store.acceptance.digests.has(id) ? store.acceptance.digests.section(id, 'measures') : null);
      return sections.get(id) ?? null;
    };
    const states: NodeState[] = [];
    for (const name of fleet.names()) {
      const behind = runsBehind(fleet.recordOf(name)).filter(measuresOf);
      const cached = figuresByNode.get(name);
      const figures =
        cached?.key === behind.join()
          ? cached.figures
          : latestFiguresOf(store, name, behind, (id) => measuresOf(id) ?? []);
      figuresByNode.set(name, { key: behind.join(), figures });
      states.push({ verdict: fleet.verdictOf(name), figures, agentAgeSeconds: fleet.presence.ageSecondsOf(name) });
    }

    // Runs that an earlier version stored show at a later scrape.
    const lacking = [...sections].flatMap(([id, measures]) => (measures || tried.has(id) ? [] : id));
    for (const id of lacking) tried.add(id);
    reporter
      .digest(lacking)
      .catch(
        (error: unknown) =>
          error instanceof Refusal || log.error({ err: error }, 'the figures of an earlier run could not be read'),
      );
    return states;
  }

  function textOf(
    { name, help }: { name: string; help: string },
    labelNames: string[],
    samples: Sample[],
  ): Promise<string> {
    const registry = new Registry();
    if (store.simulated) registry.setDefaultLabels({ simulated: 'true' });
    const gauge = new Gauge({ name, help, labelNames, registers: [registry] });
    // To Prometheus, an empty label is no label.
    for (const [labels, value] of samples)
      gauge.set(Object.fromEntries(Object.entries(labels).filter(([, text]) => text)), value);
    return registry.metrics();
  }

  return async () => {
    const nodes = statesNow();
    const fabric = services.changes.fabricFindings();
    const state = { nodes, fabric, cap: fleet.denialCap(), activeRuns: runs.activeCount() };
    const texts: string[] = [];
    for (const series of FLEET_SERIES) texts.push(await textOf(series, series.labels, series.samplesOf(state)));
    for (const series of NODE_SERIES) {
      for (let from = 0; from === 0 || from < nodes.length; from += NODES_PER_TURN) {
        await nextTurn();
        const samples = nodes
          .slice(from, from + NODES_PER_TURN)
          .flatMap((node) =>
            series.samplesOf(node).map(([labels, value]): Sample => [{ node: node.verdict.name, ...labels }, value]),
          );
        const text = await textOf(series, ['node', ...series.labels], samples);
        texts.push(from === 0 ? text : text.replace(/^# HELP .*\n# TYPE .*\n/, ''));
      }
    }
    return texts.join('');
  };
}

export function addMetrics(app: Api, services: Services): void {
  const metrics = createMetrics(services);
  app.openapi(
    createRoute({
      method: 'get',
      path: '/metrics',
      summary: 'Metrics for Prometheus',
      ...needs(services.tokens, 'read'),
      responses: { 200: text("Prometheus's text format"), ...TOKEN_PROBLEMS },
    }),
    async (c) => c.text(await metrics(), 200, { 'content-type': Registry.PROMETHEUS_CONTENT_TYPE }),
  );
}
