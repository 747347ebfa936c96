export const ICON = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="3" fill="#17212b"/><path d="M4 8.5l3 3 5-7" fill="none" stroke="#fff" stroke-width="2"/></svg>',
)}`;

/** Shared by the report and the dashboard. What is well is pale, so that what is not stands out. */
export const STYLE = `
:root { --ink: #17212b; --soft: #55616e; --rule: #d9dee4; --wash: #f5f7f9; --link: #0b57b0; --red: #b3261e; --paper: #fff; color-scheme: light; }
.good { --fill: #dff0e5; --text: #17603a; --edge: #2e8555; --pale: #f0f8f3; }
.bad { --fill: #b3261e; --text: #fff; --edge: #b3261e; --pale: #fdf1f0; }
.doubt { --fill: #ffd766; --text: #4a3500; --edge: #b98600; --pale: #fff9e6; }
.stale { --fill: #d9d5f7; --text: #372b8c; --edge: #6558c4; --pale: #f4f3fd; }
.none { --fill: #eceff2; --text: #48525c; --edge: #7d8791; --pale: #f5f7f9; }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e4e9ee; --soft: #a3afbb; --rule: #333d48; --wash: #1c242d; --link: #84b8f7; --red: #ff8d85; --paper: #11171d; color-scheme: dark; }
  .good { --fill: #183626; --text: #9bdcb4; --edge: #4fae79; --pale: #14241b; }
  .bad { --fill: #c9352c; --edge: #f0665d; --pale: #2e1817; }
  .doubt { --fill: #e5b93f; --text: #2b1f00; --edge: #e5b93f; --pale: #29220e; }
  .stale { --fill: #352e6e; --text: #d9d5f7; --edge: #9a8ff0; --pale: #1e1b36; }
  .none { --fill: #29323c; --text: #c5ced7; --edge: #8a949e; --pale: #1c242d; }
}
* { box-sizing: border-box; }
body { margin: 0; color: var(--ink); background: var(--paper); font: 14px/1.45 system-ui, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif; }
main { max-width: 1360px; margin: 0 auto; padding: 20px 24px 64px; }
main.report { max-width: 1040px; padding-top: 36px; }
h1 { font-size: 24px; line-height: 1.2; margin: 0 0 12px; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 32px 0 8px; padding-bottom: 5px; border-bottom: 1px solid var(--rule); }
h3 { font-size: 13px; margin: 12px 0 4px; }
p { margin: 6px 0; }
a { color: var(--link); }
:focus-visible { outline: 3px solid var(--link); outline-offset: 1px; }
code, pre, td.mono { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; font-size: 12px; }
code { overflow-wrap: anywhere; }
.prose { white-space: pre-wrap; }
pre { margin: 6px 0; padding: 10px 12px; background: var(--wash); border-radius: 6px; white-space: pre-wrap; overflow-wrap: anywhere; }
summary { cursor: pointer; font-weight: 600; margin: 10px 0 4px; }
.note, figcaption, .legend { color: var(--soft); font-size: 12px; font-weight: 400; }
.kicker { color: var(--soft); font-size: 12px; letter-spacing: .06em; text-transform: uppercase; }
.notice { padding: 6px 12px; border: 1px dashed var(--soft); border-radius: 6px; font-weight: 600; }
.bad-text { color: var(--red); }

.badge { display: inline-block; padding: 1px 8px; border-radius: 10px; background: var(--fill); color: var(--text); font-size: 12px; font-weight: 600; white-space: nowrap; }
.counts { display: flex; flex-wrap: wrap; gap: 6px; margin: 18px 0 10px; }
.banner { margin: 14px 0; padding: 12px 18px; border-left: 6px solid var(--edge); border-radius: 6px; background: var(--pale); overflow-wrap: anywhere; }
.banner ul { margin: 6px 0 0; padding-left: 20px; }
.headline { margin: 0; font-size: 20px; font-weight: 700; }
.sign { color: var(--edge); }
.facts { display: flex; flex-wrap: wrap; gap: 8px 28px; margin: 12px 0; }
.facts dt { color: var(--soft); font-size: 11px; }
.facts dd { margin: 0; overflow-wrap: anywhere; }

.scroll { overflow-x: auto; margin: 8px 0 14px; }
table { width: 100%; border-collapse: collapse; font-size: 13px; }
th { color: var(--soft); font-size: 11px; font-weight: 600; text-align: left; border-bottom: 1px solid var(--soft); }
th, td { padding: 5px 16px 5px 0; vertical-align: baseline; }
td { border-bottom: 1px solid var(--rule); overflow-wrap: break-word; }
.tight { width: 1%; white-space: nowrap; }
td.wide { width: 40%; }
td.hosts { width: 16%; min-width: 130px; overflow-wrap: anywhere; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
td.number { white-space: nowrap; }
.serials td.mono { font-size: 10.5px; }
.readings { display: flex; flex-wrap: wrap; gap: 2px 20px; }

.grid { display: grid; gap: 10px; grid-template-columns: repeat(auto-fill, minmax(228px, 1fr)); }
.grid.dense { grid-template-columns: repeat(auto-fill, minmax(144px, 1fr)); gap: 8px; }
.group { padding: 5px 7px 7px; border: 1px solid var(--rule); border-radius: 6px; break-inside: avoid; }
.group .name { margin: 0 0 4px; font-weight: 700; color: var(--soft); font-size: 11px; overflow-wrap: anywhere; }
.tiles { display: grid; gap: 3px; grid-template-columns: repeat(2, minmax(0, 1fr)); }
.dense .tiles { gap: 2px; grid-template-columns: repeat(8, minmax(0, 1fr)); }
.tile { padding: 5px 7px; border-radius: 3px; background: var(--fill); color: var(--text); font-size: 12px; text-decoration: none; overflow-wrap: anywhere; }
.tile.bad, .tile.doubt { font-weight: 700; }
.dense .tile { height: 17px; padding: 0; font-size: 11px; line-height: 17px; text-align: center; }
.tile.off { color: var(--soft); box-shadow: inset 0 0 0 1px var(--rule); }
a.tile:hover, a.tile:focus { position: relative; outline: 2px solid var(--ink); outline-offset: 1px; }

.finding { margin: 10px 0; padding: 8px 14px; border: 1px solid var(--rule); border-left: 4px solid var(--edge); border-radius: 6px; break-inside: avoid; overflow-wrap: anywhere; }
.finding header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 10px; }
.finding header .note { margin-left: auto; }
.finding h3 { margin: 0; font-size: 15px; }
.finding .facts { margin: 6px 0; }
.evidence { margin: 4px 0 0; padding: 0; list-style: none; color: var(--soft); font-size: 12px; }

figure { margin: 0; min-width: 0; break-inside: avoid; }
figure svg { display: block; width: 100%; }
svg text { fill: var(--soft); font-size: 10px; }
.charts { display: grid; gap: 8px 28px; grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)); }
.charts figure { display: grid; grid-row: span 3; grid-template-rows: subgrid; row-gap: 0; }
.charts h3 { align-self: end; font-size: 12px; }
.heatmaps { display: grid; gap: 4px 24px; grid-template-columns: repeat(auto-fill, minmax(max(230px, 21%), 1fr)); }
.bar { fill: #6f93b8; }
.bar.bad { fill: var(--red); }
.axis { stroke: var(--soft); }
.rule { stroke: var(--rule); }
.limit path { stroke: var(--ink); stroke-width: 1.3; }
.limit text { fill: var(--ink); }
.limit.soft path { stroke: var(--soft); stroke-width: 1; stroke-dasharray: 3 3; }
.limit.soft text { fill: var(--soft); }
.mark { fill: var(--ink); stroke: var(--paper); stroke-width: .8; }
.plot { fill: var(--wash); }
.shade0 { fill: #a9cde6; } .shade1 { fill: #6f9cc4; } .shade2 { fill: #c27c00; } .shade3 { fill: #9c1a13; }
.cross { fill: none; stroke: #fff; stroke-width: 1; pointer-events: none; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 16px; }
.legend svg { display: inline-block; width: 11px; height: 11px; margin-right: 5px; vertical-align: -1px; }
.legend svg.stroke { width: 26px; }
.sweep { display: grid; gap: 0 24px; grid-template-columns: repeat(auto-fit, minmax(max(300px, 40%), 1fr)); }
.sweep > div > svg { max-width: 520px; }
.sweep h3 { grid-column: 1 / -1; }
.terms table { font-size: 12px; }
.terms th, .terms td { padding-block: 2px; }
.sweep table { font-size: 12px; }
.sweep th, .sweep td { padding: 3px 0 3px 8px; vertical-align: bottom; }
.band { fill: #6f93b8; opacity: .12; }
.line { fill: none; stroke: var(--ink); stroke-width: 1.6; }
.line1 { stroke: #0b6fc2; stroke-dasharray: 7 3; } .line2 { stroke: #c26100; stroke-dasharray: 2 3; }
.line3 { stroke: #2e8555; stroke-dasharray: 9 3 2 3; } .line4 { stroke: #8a3ab9; stroke-dasharray: 4 6; }
.line5 { stroke: #b3261e; stroke-dasharray: 12 4; } .line6 { stroke: #7d8791; stroke-width: 3; stroke-dasharray: 1 5; }
.profile td, .figures td { padding-top: 3px; padding-bottom: 3px; }
.figures .measure { width: 32%; min-width: 180px; }
.figures .limits { width: 22%; padding-right: 0; }
.overview td { padding-block: 3px; }
.overview .measure { min-width: 200px; }
.overview .limits { min-width: 150px; }
.strip { width: 160px; height: 14px; vertical-align: middle; }
.trend { fill: none; stroke: #6f93b8; stroke-width: 1.2; }
.trend.sinking { stroke: var(--red); stroke-width: 2.2; }
.fault summary { margin: 0; font-weight: 400; }

@media screen and (max-width: 640px) {
  .cards thead { position: absolute; left: -9999px; }
  .cards tr { display: flex; flex-wrap: wrap; gap: 2px 18px; padding: 8px 0; border-bottom: 1px solid var(--rule); }
  .cards td, .cards td:is(.tight, .hosts, .wide) { width: auto; min-width: 0; padding: 0; border: 0; white-space: normal; overflow-wrap: anywhere; }
  .cards td:empty { display: none; }
  .overview tr { display: flex; flex-wrap: wrap; padding: 4px 0; border-bottom: 1px solid var(--rule); }
  .overview tr :is(th, td) { padding: 0; border: 0; }
  .overview tr .measure { flex: 1 0 70%; width: 70%; }
  .overview tr :is(.limits, .hosts) { width: 100%; }
  .overview tr > :is(:nth-child(2), :nth-child(4), th:nth-child(n + 5)) { display: none; }
  .cards td::before { content: attr(data-title); display: block; color: var(--soft); font: 11px system-ui, sans-serif; }
}

@media print {
  * { print-color-adjust: exact; -webkit-print-color-adjust: exact; }
  main, main.report { max-width: none; padding: 0; zoom: .76; }
  h2, h3, summary, .note, .legend, thead { break-after: avoid; }
  tr, .together { break-inside: avoid; }
  .page { break-after: page; }
  .scroll { overflow: visible; }
  .grid { grid-template-columns: repeat(4, 1fr); }
  .grid.dense { grid-template-columns: repeat(6, 1fr); }
  .charts { grid-template-columns: repeat(3, 1fr); }
  .heatmaps { grid-template-columns: repeat(4, 1fr); }
}
`;

/** A footer on every sheet, so that a loose one can be placed. The title is made of names, and anything else is dropped. */
export const printStyleOf = (title: string): string => `
@page {
  margin: 14mm 14mm 16mm;
  @bottom-left { content: "${title.replace(/[^\w .()-]/g, '')}"; font: 8pt sans-serif; color: #55616e; }
  @bottom-right { content: "Page " counter(page) " of " counter(pages); font: 8pt sans-serif; color: #55616e; }
}
`;
