import { raw } from 'hono/html';
import type { Child } from 'hono/jsx';
import type { Services } from '../../http/api.ts';
import { sentence } from '../format.ts';
import { Section } from '../parts/basics.tsx';
import { Counts, Grid, type Tile } from '../parts/grid.tsx';
import { ICON } from '../style.ts';

const part = encodeURIComponent;

export const LINKS = {
  node: (name: string) => `/ui/nodes/${part(name)}`,
  run: (id: string) => `/ui/runs/${part(id)}`,
  delivery: (name: string) => `/ui/deliveries/${part(name)}`,
  attempt: (run: string, attempt: string, node?: string | null) =>
    `/ui/runs/${part(run)}/attempts/${part(attempt)}${node ? `?node=${part(node)}` : ''}`,
};

const TABS = {
  Fleet: '/ui',
  Fabric: '/ui/fabric',
  Repairs: '/ui/repairs',
  Runs: '/ui/runs',
  Deliveries: '/ui/deliveries',
};

export interface View {
  title: string;
  tab?: keyof typeof TABS;
  /** How often its live regions are fetched again. 0 is never. */
  refreshMs?: number;
  body: Child;
}

/** `session` is null before signing in, when the page must give nothing away. */
export const pageIn = (
  { title, tab, refreshMs = 15_000, body }: View,
  session: { simulated: boolean } | null,
): string =>
  `<!doctype html>\n${(
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>{`${title} · gpugate`}</title>
        <link rel="icon" href={ICON} />
        <link rel="stylesheet" href="/ui/style.css" />
        {raw('<script type="module" src="/ui/script.js"></script>')}
      </head>
      <body data-refresh-ms={refreshMs}>
        <a class="skip" href="#main">
          Skip to the content
        </a>
        <header class="top">
          <span class="brand">gpugate</span>
          {session && (
            <nav aria-label="Pages">
              {Object.entries(TABS).map(([name, href]) => (
                <a href={href} aria-current={name === tab ? 'page' : undefined}>
                  {name}
                </a>
              ))}
            </nav>
          )}
          {session?.simulated && <span class="badge stale">simulated hardware</span>}
          {session && (
            <form method="post" action="/ui/sign-out">
              <button type="submit">Sign out</button>
            </form>
          )}
        </header>
        <p id="stale" role="status" />
        <main id="main" tabindex={-1}>
          {body}
        </main>
      </body>
    </html>
  )}`;

/** A region that is replaced when the server's differs. */
export const Live = ({ id, children }: { id: string; children?: Child }) => (
  <div id={`live-${id}`} data-live="">
    {children}
  </div>
);

export const GridHelp = () => (
  <p class="readout note">
    In the grid, the arrow keys move, N finds the next node that needs attention, and Enter opens one.
  </p>
);

/** A larger grid would push the faults off the screen. */
export const MAX_GRID_FIRST = 1024;

export function NodesSection({ tiles, children }: { tiles: readonly Tile[]; children?: Child }) {
  const grid = (
    <div>
      <Grid tiles={tiles} links={LINKS} />
      <GridHelp />
    </div>
  );
  return (
    <Section id="nodes" title="Nodes">
      <Counts tiles={tiles} />
      {tiles.length > MAX_GRID_FIRST ? (
        <details>
          <summary>Every node, by leaf</summary>
          {grid}
        </details>
      ) : (
        grid
      )}
      {children}
    </Section>
  );
}

export function ReportLinks({ path, isOfNode }: { path: string; isOfNode?: boolean }) {
  const names = isOfNode
    ? { html: 'Report', bundle: 'Signed bundle' }
    : { html: 'Report', csv: 'CSV', junit: 'JUnit', json: 'JSON', bundle: 'Signed bundle' };
  return (
    <p class="row">
      {Object.entries(names).map(([format, name]) => (
        <a class={format === 'html' ? 'button primary' : 'button'} href={`${path}/report?format=${format}`}>
          {name}
        </a>
      ))}
    </p>
  );
}

export const signInView = (next: string, refusal?: string): View => ({
  title: 'Sign in',
  refreshMs: 0,
  body: (
    <form class="sign-in" method="post" action="/ui/sign-in">
      <h1>Sign in</h1>
      {refusal && (
        <p class="banner bad" role="alert">
          {sentence(refusal)}.
        </p>
      )}
      <input type="hidden" name="next" value={next} />
      <label for="token">Token</label>
      <input id="token" name="token" type="password" autocomplete="current-password" required autofocus />
      <button class="primary" type="submit">
        Sign in
      </button>
      <p class="note">
        An administrator makes one with <code>gpugate token create --role read</code>.
      </p>
    </form>
  ),
});

/** `node` is the one on which an action was refused. */
export const problemView = (message: string, node?: string): View => ({
  title: node ? 'Not done' : 'Not shown',
  refreshMs: 0,
  body: (
    <div>
      <h1>{node ? 'Nothing was changed' : 'This page cannot be shown'}</h1>
      <p class="banner none">{sentence(message)}.</p>
      <a href={node ? LINKS.node(node) : '/ui'}>Back to {node ?? 'the fleet'}</a>
    </div>
  ),
});

/** A node's rack, and the leaf of its first rail. */
export function placeOfNode({ store }: Services, node: string): { rack: string | null; leaf: string | null } {
  const layout = store.topology.current();
  const place = Object.hasOwn(layout, node) ? layout[node] : undefined;
  return { rack: place?.rack ?? null, leaf: place?.rails[0]?.leaf ?? null };
}
