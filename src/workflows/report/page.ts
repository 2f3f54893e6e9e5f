import type { Table } from './table.ts'

/** Text that is already HTML. Anything else that goes into a page is escaped. */
export class Markup {
  readonly text: string

  constructor (text: string) {
    this.text = text
  }
}

type Content = Markup | string | number | Content[]

function render (content: Content): string {
  if (content instanceof Markup) return content.text
  if (Array.isArray(content)) return content.map(render).join('')
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

export function html (literals: TemplateStringsArray, ...values: Content[]): Markup {
  return new Markup(String.raw({ raw: literals }, ...values.map(render)))
}

const STYLE = new Markup(`
:root { color-scheme: light dark; --rule: #8884; --faint: #777f88 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
p { color: var(--faint); margin: .3rem 0; overflow-wrap: anywhere }
section { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid var(--rule) }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 0 2.5rem }
svg { width: 100%; font-size: 12px } svg text { fill: currentColor } .grid { stroke: var(--rule) }
.key { margin-right: 1rem; font-size: 13px; display: inline-block }
.key svg { width: 34px; margin-right: .35em; vertical-align: -1px } polyline { fill: none; stroke-width: 2 }
.bars { display: grid; grid-template-columns: fit-content(45%) 1fr auto; gap: 6px 8px; align-items: center }
.bars span { font-size: 13px; line-height: 1.2; text-align: right; overflow-wrap: anywhere }
.bar { display: flex; background: #8882 } .bar i { font: 12px/19px system-ui; height: 19px; text-align: center }
pre { white-space: pre-wrap; overflow-wrap: anywhere } details { margin-top: 2rem }`)

/** A page that needs no other file and runs no script. */
export function page (title: string, subtitle: string, content: Content, settings: object): string {
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${STYLE}</style>
<h1>${title}</h1>
<p>${subtitle}</p>
${content}
<details><summary>Settings</summary><pre>${JSON.stringify(settings, null, 2)}</pre></details>
</html>
`.text
}

export function plots (charts: Content[]): Markup {
  return html`<div class="plots">${charts}</div>\n`
}

/** Tables with no rows are left out. */
export function tablesAsHtml (tables: Table[]): Markup[] {
  return tables.filter(({ rows }) => rows.length > 0).map(({ title, head, rows }) => html`<section><h2>${title}</h2>
<table><tr>${head.map((cell) => html`<th>${cell}</th>`)}</tr>
${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>\n`)}</table></section>\n`)
}
