#pragma once

#include <string_view>

namespace oarlock {

// The page's style sheet. It names no font or image that would have to be loaded.
inline constexpr std::string_view kStyle = R"(
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --ink: #1b2330; --soft: #5b6676; --rule: #e1e5eb;
  --s0: #2563c9; --s1: #d9730d; --s2: #12917a; --s3: #9b4dca;
  --good: #14693a; --good-back: #dcf3e4; --warn: #82520a; --warn-back: #fdf2d7;
  --bad: #a82222; --bad-back: #fde5e3;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12161c; --card: #1b212a; --ink: #e5e9ef; --soft: #9ba6b6; --rule: #2e3744;
    --s0: #6ea3f7; --s1: #f0a04b; --s2: #43c6ac; --s3: #c792ea;
    --good: #86dca6; --good-back: #173524; --warn: #f2cd7d; --warn-back: #382c12;
    --bad: #f7a19b; --bad-back: #411c1b;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1120px; margin: 0 auto; padding: 32px 24px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere;
}
h1 { margin: 0; font-size: 28px; line-height: 1.25; }
h2 { margin: 36px 0 10px; font-size: 19px; }
nav { display: flex; flex-wrap: wrap; gap: 4px 18px; padding: 4px 0 14px; border-bottom: 1px solid var(--rule); }
nav a { color: var(--s0); text-decoration: none; }
footer { margin-top: 36px; color: var(--soft); font-size: 13px; }
small { display: block; color: var(--soft); font-size: 12px; font-weight: 400; line-height: 1.35; }
i { color: var(--soft); }
.note { max-width: 86ch; margin: 8px 0 12px; color: var(--soft); font-size: 14px; }
figure .note { margin-bottom: 0; font-size: 13px; }
.missing { margin: 12px 0; padding: 12px 16px; border: 1px dashed var(--soft); border-radius: 10px; color: var(--soft); }
.badge, .flag, .banner, .warnings li { background: var(--warn-back); color: var(--warn); }
.badge, .flag { padding: 3px 10px; border-radius: 99px; font-size: 13px; font-weight: 600; vertical-align: middle; white-space: nowrap; }
.flag { margin-left: 8px; padding: 1px 8px; font-size: 11px; }
.finished { background: var(--good-back); color: var(--good); }
.failed { background: var(--bad-back); color: var(--bad); }
.banner, .warnings li { margin: 8px 0; padding: 10px 16px; border-radius: 10px; }
.warnings { margin: 12px 0; padding: 0; list-style: none; font-size: 14px; }

figure, .tiles div, pre { min-width: 0; margin: 0; padding: 14px 16px; background: var(--card); border: 1px solid var(--rule); border-radius: 10px; }
section > figure { margin: 12px 0; }
figcaption { margin-bottom: 6px; font-size: 14px; font-weight: 600; }
pre { white-space: pre-wrap; }
pre, code { font: 12.5px/1.55 ui-monospace, monospace; }
.tiles, .cards { display: grid; gap: 12px; margin: 12px 0; }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(320px, 100%), 1fr)); }
.cards.wide { grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); align-items: start; }
.cards:not(.wide):not(:has(figure:nth-child(3))) { grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr)); }
dt { color: var(--soft); font-size: 13px; }
dd { margin: 0; font-size: 23px; font-weight: 600; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; }
th, td { padding: 5px 0 5px 14px; text-align: right; white-space: nowrap; }
th { color: var(--soft); font-size: 12.5px; font-weight: 500; }
td { border-top: 1px solid var(--rule); }
th:first-child, td:first-child { min-width: 6.5em; padding-left: 0; text-align: left; white-space: normal; }
.ranking td:first-child { width: 26%; }
.ranking td:nth-child(2) { width: 46%; }
.ranking td:nth-child(n+3) small { display: inline; margin-left: 6px; }
.bar { display: block; width: 100%; height: 16px; }
.bar rect { fill: var(--s0); }
.faint rect { fill: var(--soft); opacity: .45; }
.bar line { stroke: var(--ink); stroke-width: 1.5; }

.s0 { color: var(--s0); } .s1 { color: var(--s1); } .s2 { color: var(--s2); } .s3 { color: var(--s3); }
.chart { display: block; width: 100%; }
.chart text { fill: var(--soft); font-size: 13px; }
.chart polyline { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round; }
.chart polygon { fill: currentColor; opacity: .16; }
.chart circle { fill: currentColor; }
.grid { stroke: var(--rule); }
.axis { stroke: var(--soft); }
.ideal { stroke: var(--soft); stroke-dasharray: 4 4; }
.mark { stroke: var(--s1); stroke-dasharray: 4 3; }
.whisker { stroke: var(--s0); stroke-width: 1.5; opacity: .6; }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; font-size: 13px; }
.legend b { display: inline-block; width: 12px; height: 3px; margin-right: 5px; background: currentColor; vertical-align: middle; }

@media (max-width: 720px) {
  body { padding: 20px 12px; }
  figure, .tiles div, pre { padding: 12px; }
  dd { font-size: 20px; }
  table { font-size: 13px; }
  th, td { padding-left: 8px; }
  .ranking th { white-space: normal; overflow-wrap: normal; }
  .ranking td:first-child { width: 38%; }
  .ranking td:nth-child(n+3) small { display: block; margin-left: 0; }
}
@media print { nav { display: none; } figure, .tiles div { break-inside: avoid; } }
)";

}  // namespace oarlock
