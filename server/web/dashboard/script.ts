/** Every page works without it. It keeps pages current, and makes the grid one stop for Tab, with arrow keys inside. */
export const DASHBOARD_SCRIPT = `
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A link may carry a token after its #, which a browser never sends.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) history.replaceState(null, '', location.pathname + location.search);
  const field = document.querySelector('#token');
  if (!token || !field) return;
  field.value = token;
  field.form.submit();
}
takeToken();
addEventListener('hashchange', takeToken);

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
  const key = event.key === 'N' ? 'n' : event.key;
  if (!Object.hasOwn(moves, key)) return;
  event.preventDefault();
  moves[key]()?.focus();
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
    const opened = new Set(all('details[open] > summary', region).map(({ textContent }) => textContent));
    region.replaceChildren(...fresh.childNodes);
    for (const summary of all('summary', region)) if (opened.has(summary.textContent)) summary.parentNode.open = true;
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
      // Signed out, or what the page shows has been removed.
      if (response.redirected || response.status === 404) return location.reload();
      if (!response.ok) throw new Error();
      update(new DOMParser().parseFromString(await response.text(), 'text/html'));
      updatedAt = new Date();
      stale.textContent = '';
    }
  } catch {
    stale.textContent = 'The server does not answer. This page is from ' + updatedAt.toISOString().slice(11, 16) + ' UTC.';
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
