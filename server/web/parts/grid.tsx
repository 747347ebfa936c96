import { groupBy, naturalOrder, range, unique } from '../../../shared/collections.ts';
import { DELIVERY_STATUSES } from '../../../shared/delivery.ts';
import { oneLine } from '../../../shared/text.ts';
import { STATUSES } from '../../../shared/verdict.ts';
import { Badge, badgeOf, type Links, type ShownState } from './basics.tsx';

/** Up to this many nodes, each tile has room for its name. */
const MAX_NAMED_TILES = 64;
/** Nodes whose place is unknown are shown in blocks of this many. */
const BLOCK_NODES = 32;

export interface Tile {
  name: string;
  state: ShownState;
  /** Such as a waiver. Where the state is good, this shows in its place. */
  mark?: ShownState;
  /** Its rack or leaf. */
  group: string | null;
  reason?: string;
  /** Left out by a filter. It keeps its place, so that the grid keeps its shape. */
  hidden?: boolean;
}

function blocksOf(tiles: readonly Tile[]): [string, Tile[]][] {
  const placed = [
    ...groupBy(
      tiles.filter(({ group }) => group),
      ({ group }) => group ?? '',
    ),
  ].sort(([a], [b]) => naturalOrder(a, b));
  const rest = tiles.filter(({ group }) => !group);
  const blocks = range(Math.ceil(rest.length / BLOCK_NODES)).map((block) =>
    rest.slice(block * BLOCK_NODES, (block + 1) * BLOCK_NODES),
  );
  const titleFor = (block: Tile[]) =>
    placed.length > 0 && blocks.length === 1
      ? 'place unknown'
      : blocks.length === 1
        ? 'nodes'
        : `from ${block[0]?.name}`;
  return [...placed, ...blocks.map((block): [string, Tile[]] => [titleFor(block), block])];
}

export function Grid({ tiles: all, links }: { tiles: readonly Tile[]; links?: Links }) {
  // A few nodes found in a large fleet are better named than placed.
  const shown = all.filter(({ hidden }) => !hidden);
  const tiles = all.length > MAX_NAMED_TILES && shown.length <= MAX_NAMED_TILES ? shown : all;
  const isNamed = tiles.length <= MAX_NAMED_TILES;
  const tileOf = ({ name, state, mark, reason, hidden }: Tile) => {
    if (hidden)
      return (
        <span class="tile off" aria-hidden="true">
          {isNamed && name}
        </span>
      );
    const { tone, sign } = badgeOf(mark && badgeOf(state).tone === 'good' ? mark : state);
    const word = [state, ...(mark ? [mark] : [])].map((each) => badgeOf(each).word).join(', ');
    const title = `${name}: ${word}${reason ? `. ${oneLine(reason, 160)}` : ''}`;
    const face = isNamed ? `${sign} ${name}` : sign;
    return links && state !== 'missing' ? (
      <a class={`tile ${tone}`} href={links.node(name)} title={title} aria-label={`${name}: ${word}`}>
        {face}
      </a>
    ) : (
      <span class={`tile ${tone}`} role="img" title={title}>
        {face}
      </span>
    );
  };
  return (
    <div class={`grid ${isNamed ? 'named' : 'dense'}`}>
      {blocksOf(tiles)
        .filter(([, own]) => own.some(({ hidden }) => !hidden))
        .map(([group, own]) => (
          <div class="group">
            <p class="name">{group}</p>
            <div class="tiles">{own.map(tileOf)}</div>
          </div>
        ))}
    </div>
  );
}

/** How many there are of each kind, which is also the grid's legend. */
export function Counts({ tiles }: { tiles: readonly Tile[] }) {
  const counts = groupBy(tiles, ({ state }) => state);
  const order = unique<ShownState>([...DELIVERY_STATUSES, ...STATUSES]);
  return (
    <p class="counts">
      {order.map((state) => counts.has(state) && <Badge state={state} count={counts.get(state)?.length} />)}
      {[...groupBy(tiles, ({ mark }) => mark)].map(([mark, own]) => mark && <Badge state={mark} count={own.length} />)}
    </p>
  );
}
