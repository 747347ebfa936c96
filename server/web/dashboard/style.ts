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
