import { STYLE } from '../style.ts';

export const DASHBOARD_STYLE = `${STYLE}
.top { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 18px; padding: 8px max(24px, calc(50% - 656px)); background: var(--ink); color: #fff; }
.top a { color: #fff; text-decoration: none; }
.top :focus-visible { outline-color: #fff; }
.top nav { display: flex; gap: 4px; margin-right: auto; }
.top nav a { padding: 5px 10px; border-radius: 5px; }
.top nav a:hover, .top nav a[aria-current] { background: #374452; }
.top nav a[aria-current] { font-weight: 700; }
.top button { background: none; color: #fff; border-color: #7d8791; }
.brand { font-size: 16px; font-weight: 700; }
.skip { position: absolute; left: -999px; padding: 8px; background: #fff; }
.skip:focus { left: 0; z-index: 1; }
input, select, button, .button { height: 30px; padding: 0 10px; border: 1px solid #7d8791; border-radius: 5px; background: #fff; color: var(--ink); font: inherit; font-size: 13px; }
button, .button { cursor: pointer; }
.button { display: inline-flex; align-items: center; text-decoration: none; }
.primary { background: var(--ink); border-color: var(--ink); color: #fff; }
.row { display: flex; flex-wrap: wrap; align-items: center; gap: 8px; margin: 10px 0; }
.title { display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between; gap: 0 16px; }
.title h1 { margin: 0; }
.filters label { color: var(--soft); font-size: 12px; }
.filters input, .filters select { margin: 0 6px; }
.chip { padding: 3px; border: 2px solid transparent; border-radius: 16px; text-decoration: none; }
.chip .badge { padding: 3px 11px; font-size: 13px; border-radius: 13px; }
.chip[aria-current] { border-color: var(--ink); }
.chips { gap: 0; margin-left: -5px; }
.readout.used { position: sticky; bottom: 0; color: var(--ink); }
.readout { min-height: 30px; margin: 0; padding: 6px 0; background: #fff; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
a.tile { scroll-margin: 40px; }
progress { width: min(100%, 520px); height: 24px; accent-color: #6558c4; }
pre.raw { max-height: 60vh; overflow: auto; white-space: pre; }
.sign-in { max-width: 400px; margin: 12vh auto; }
.sign-in input { display: block; width: 100%; height: 36px; margin: 4px 0 12px; }
#stale { position: sticky; top: 0; z-index: 2; margin: 0; padding: 6px 24px; background: #ffd766; font-weight: 600; }
#stale:empty { display: none; }
#main:focus { outline: none; }
@media (max-width: 640px) { main { padding: 16px 12px; } .top { padding: 8px 12px; } }
@media print { .top, .filters, .button, .readout { display: none; } }
`;

/** Every page works without it. It keeps pages current, and makes the grid one stop for Tab, with arrow keys inside. */
export const DASHBOARD_SCRIPT = `
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A link may carry a token after its #, which a browser never sends.
const token = new URLSearchParams(location.hash.slice(1)).get('token');
if (token) history.replaceState(null, '', location.pathname + location.search);
const field = document.querySelector('#token');
if (token && field) {
  field.value = token;
  field.form.submit();
}

function rove(chosen) {
  const tiles = all('a.tile');
  for (const tile of tiles) tile.tabIndex = tile === (chosen ?? tiles[0]) ? 0 : -1;
}

function nearest(from, direction) {
  const own = from.getBoundingClientRect();
  const costOf = (tile) => {
    const other = tile.getBoundingClientRect();
    const down = (other.top - own.top) * direction;
    return down > own.height / 2 ? down + 3 * Math.abs(other.left - own.left) : Infinity;
  };
  return all('a.tile').map((tile) => [costOf(tile), tile]).filter(([cost]) => cost < Infinity).sort((a, b) => a[0] - b[0])[0]?.[1];
}

document.addEventListener('keydown', (event) => {
  if (!event.target.matches('a.tile') || event.altKey || event.ctrlKey || event.metaKey) return;
  const tiles = all('a.tile');
  const at = tiles.indexOf(event.target);
  const moves = {
    ArrowLeft: () => tiles[at - 1],
    ArrowRight: () => tiles[at + 1],
    ArrowUp: () => nearest(event.target, -1),
    ArrowDown: () => nearest(event.target, 1),
    Home: () => tiles[0],
    End: () => tiles.at(-1),
    n: () => [...tiles.slice(at + 1), ...tiles].find((tile) => !tile.matches('.good')),
  };
  if (!Object.hasOwn(moves, event.key)) return;
  event.preventDefault();
  moves[event.key]()?.focus();
});

for (const type of ['focusin', 'mouseover']) {
  document.addEventListener(type, ({ target }) => {
    if (!target.matches?.('a.tile')) return;
    if (type === 'focusin') rove(target);
    const readout = document.querySelector('.readout');
    if (readout) Object.assign(readout, { textContent: target.title, className: 'readout note used' });
  });
}

// Only regions that the server renders differently are replaced, and the focus returns to the same link.
const shown = new Map(all('[data-live]').map((region) => [region.id, region.innerHTML]));
let updatedAt = new Date();

function update(page) {
  for (const fresh of all('[data-live]', page)) {
    const region = document.getElementById(fresh.id);
    if (!region || shown.get(fresh.id) === fresh.innerHTML) continue;
    shown.set(fresh.id, fresh.innerHTML);
    const focused = region.contains(document.activeElement) ? document.activeElement : null;
    const isSame = (link) => link.getAttribute('href') === focused.getAttribute('href') && link.matches('.tile') === focused.matches('.tile');
    region.replaceChildren(...fresh.childNodes);
    if (region.querySelector('a.tile')) rove();
    if (focused) all('a', region).find(isSame)?.focus({ preventScroll: true });
  }
  document.title = page.title;
  document.body.dataset.refreshMs = page.body.dataset.refreshMs ?? '';
}

async function refresh() {
  const stale = document.querySelector('#stale');
  try {
    if (!document.hidden) {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      if (response.redirected) return location.reload();
      if (!response.ok) throw new Error();
      update(new DOMParser().parseFromString(await response.text(), 'text/html'));
      updatedAt = new Date();
      stale.textContent = '';
    }
  } catch {
    stale.textContent = 'The server does not answer. This page is from ' + updatedAt.toLocaleTimeString() + '.';
  }
  schedule();
}

function schedule() {
  const delayMs = Number(document.body.dataset.refreshMs);
  if (delayMs > 0) setTimeout(refresh, delayMs);
}

rove();
schedule();
`;
