import { STYLE } from '../style.ts';

export const DASHBOARD_STYLE = `${STYLE}
.top { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 18px; padding: 8px max(24px, calc(50% - 656px)); background: #17212b; color: #fff; }
.top a { color: #fff; text-decoration: none; }
.top :focus-visible { outline-color: #fff; }
.top nav { display: flex; flex-wrap: wrap; gap: 4px; margin-right: auto; }
.top nav a { padding: 5px 10px; border-radius: 5px; }
.top nav a:hover, .top nav a[aria-current] { background: #374452; }
.top nav a[aria-current] { font-weight: 700; }
.top button { background: none; color: #fff; border-color: #7d8791; }
.brand { font-size: 16px; font-weight: 700; }
.skip { position: absolute; left: -999px; padding: 8px; background: var(--paper); }
.skip:focus { left: 0; z-index: 1; }
input, select, button, .button { height: 30px; padding: 0 10px; border: 1px solid #7d8791; border-radius: 5px; background: var(--paper); color: var(--ink); font: inherit; font-size: 13px; }
button, .button { cursor: pointer; }
.button { display: inline-flex; align-items: center; text-decoration: none; }
.primary { background: var(--ink); border-color: var(--ink); color: var(--paper); }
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
.readout { min-height: 30px; margin: 0; padding: 6px 0; background: var(--paper); overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
a.tile { scroll-margin: 40px; }
progress { width: min(100%, 520px); height: 24px; accent-color: #6558c4; }
pre.raw { max-height: 60vh; overflow: auto; white-space: pre; }
.sign-in { max-width: 400px; margin: 12vh auto; }
.sign-in input { display: block; width: 100%; height: 36px; margin: 4px 0 12px; }
#stale { position: sticky; top: 0; z-index: 2; margin: 0; padding: 6px 24px; background: #ffd766; color: #17212b; font-weight: 600; }
#stale:empty { display: none; }
#main:focus { outline: none; }
.stages { display: flex; flex-wrap: wrap; gap: 2px 28px; margin: 6px 0 0; padding-left: 20px; color: var(--soft); font-size: 12px; }
.stages [aria-current] { color: var(--ink); font-weight: 700; }
#actions form { margin: 0; padding: 8px 0; border-top: 1px solid var(--rule); }
#actions input[type=number] { width: 72px; }
.fabric th[scope=row] { width: 16%; min-width: 110px; border: 0; vertical-align: middle; }
.fabric th[scope=col] { padding: 5px 4px; text-align: center; }
.fabric td { min-width: 92px; padding: 6px 4px; border: 0; background: linear-gradient(var(--rule), var(--rule)) center / 2px 100% no-repeat; font-size: 12px; text-align: center; vertical-align: top; }
.leaf { padding: 4px 6px; border: 1px solid var(--edge); border-radius: 4px; background: var(--fill); color: var(--text); }
.leaf strong { display: block; }
.port { display: block; padding: 4px 0; background: var(--paper); font-weight: 700; }
@media (max-width: 640px) {
  main { padding: 16px 12px; }
  .top { padding: 4px 12px; gap: 0 12px; }
  .top nav { order: 1; width: 100%; gap: 0; justify-content: space-between; }
  .top nav a { padding: 12px 8px; }
  .top form { margin-left: auto; }
  input, select, button, .button, .sign-in input { height: 44px; max-width: 100%; font-size: 16px; }
  .filters label { display: grid; min-width: 0; }
  .filters input, .filters select { margin: 0; }
  .row.filters { align-items: end; }
  .chip .badge, .named .tile { padding-block: 10px; }
  summary { padding-block: 10px; }
  .readout { display: none; }
}
@media print { .top, .filters, .button, .readout, #actions { display: none; } }
`;
