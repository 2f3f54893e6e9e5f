import { largest, sum } from '../statistics.ts'
import { MODES, type Mode } from '../wire.ts'
import { html, type Markup } from './page.ts'
import { figure, percent } from './table.ts'

export interface Series { name: string, points: Array<[x: number, y: number]> }
interface Axes { title: string, x: string, y: string }
interface Scale { ticks: number[], place: (value: number) => number }

// Okabe and Ito's palette, which stays distinct under colour blindness, then three dark shades of other hues.
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#999999', '#7b3fbf', '#8c6d1f', '#c2185b']
/** A line's dashes, and the shape of its marks around the origin. */
const PATTERNS = [
  { dashes: 'none', mark: 'm-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0' },
  { dashes: '7 4', mark: 'm-3-3h6v6h-6z' },
  { dashes: '2 3', mark: 'm0-4l4 7h-8z' }
] as const
const GOLDEN_ANGLE = 137.5
const WIDTH = 520
const HEIGHT = 280
const PLOT = { left: 62, right: WIDTH - 20, top: 10, bottom: HEIGHT - 42 }
const MOST_BINS = 12
/** A smaller part of a stacked bar has no room for its figure. */
const LEAST_LABELLED_SHARE = 0.13

/** No two series share one, however many there are. */
const colour = (index: number): string => COLOURS[index] ?? `hsl(${(index * GOLDEN_ANGLE) % 360} 60% 50%)`

/** From zero to a round number at or above `most`, in steps of 1, 2 or 5 times a power of ten. */
function scale (most: number, from: number, to: number, leastStep = 0): Scale {
  const top = most > 0 ? most : 1
  const power = 10 ** Math.floor(Math.log10(top / 5))
  const step = Math.max(leastStep, power * ([1, 2, 5].find((factor) => factor * power * 6 >= top) ?? 10))
  const count = Math.ceil(top / step)
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => Number((i * step).toPrecision(6))),
    place: (value) => Number((from + (to - from) * value / (count * step)).toFixed(1))
  }
}

function chart (title: string, drawing: Markup, keys: Array<[name: string, sample: Markup]>): Markup {
  const legend = keys.map(([name, sample]) => html`<span class="key"><svg viewBox="0 0 34 12">${sample}</svg>${name}</span>`)
  return html`<div><h2>${title}</h2>\n${drawing}\n${keys.length > 1 ? legend : ''}</div>\n`
}

function frame (axes: Axes, x: Scale, y: Scale): Markup {
  return html`${y.ticks.map((tick) => html`
<line class="grid" x1="${PLOT.left}" x2="${PLOT.right}" y1="${y.place(tick)}" y2="${y.place(tick)}"/>
<text x="${PLOT.left - 6}" y="${y.place(tick) + 4}" text-anchor="end">${tick}</text>`)}
${x.ticks.map((tick) => html`<text x="${x.place(tick)}" y="${PLOT.bottom + 17}" text-anchor="middle">${tick}</text>`)}
<text x="${(PLOT.left + PLOT.right) / 2}" y="${HEIGHT - 6}" text-anchor="middle">${axes.x}</text>
<text transform="translate(12 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)" text-anchor="middle">${axes.y}</text>`
}

/** Lines, dots or both. A chart with no point to show is left out. */
export function xyChart (axes: Axes, series: Series[], { lines = true, dots = true } = {}): Markup {
  const drawn = series.map(({ points }) => points.filter((point) => point.every(Number.isFinite)))
  const all = drawn.flat()
  if (all.length === 0) return html``
  const wholeSteps = all.every(([value]) => Number.isInteger(value))
  const x = scale(largest(all.map(([value]) => value)), PLOT.left, PLOT.right, wholeSteps ? 1 : 0)
  const y = scale(largest(all.map(([, value]) => value)), PLOT.bottom, PLOT.top)
  const draw = (index: number, line: Series['points'], marks = line): Markup => {
    const { dashes, mark } = PATTERNS[index % PATTERNS.length] ?? PATTERNS[0]
    const stroke = html`<polyline points="${line.join(' ')}" stroke="${colour(index)}" stroke-dasharray="${dashes}"/>`
    const shapes = html`<path fill="${colour(index)}" d="${marks.map((point) => `M${point}${mark}`)}"/>`
    return html`${lines ? stroke : ''}${dots ? shapes : ''}`
  }
  const shapes = drawn.map((points, i) => draw(i, points.map(([a, b]) => [x.place(a), y.place(b)])))
  return chart(axes.title,
    html`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${axes.title}">${frame(axes, x, y)}${shapes}</svg>`,
    series.map(({ name }, i) => [name, draw(i, [[0, 6], [34, 6]], [[17, 6]])]))
}

interface Bar { label: string, shares: number[], total: string }

/** Bars are HTML, so that a long label wraps and is never cut. */
function barChart (title: string, bars: Bar[], keys: readonly string[] = []): Markup {
  if (bars.length === 0) return html``
  const part = (share: number, i: number): Markup => {
    const inside = keys.length > 1 && share >= LEAST_LABELLED_SHARE ? `${Math.round(share * 100)}%` : ''
    const style = `width:${figure(share * 100)}%;background:${colour(i)};color:${i === 1 ? '#000' : '#fff'}`
    return html`<i style="${style}" title="${keys[i] ? `${keys[i]}: ${percent(share)}` : ''}">${inside}</i>`
  }
  const rows = bars.map(({ label, shares, total }) =>
    html`<span>${label}</span><span class="bar">${shares.map(part)}</span><span>${total}</span>\n`)
  return chart(title, html`<div class="bars">${rows}</div>`,
    keys.map((key, i) => [key, html`<rect x="22" width="12" height="12" fill="${colour(i)}"/>`]))
}

/** Every reply is in one bar. Those with no latent step have the first to themselves. */
export function latentLengthChart (title: string, lengths: number[]): Markup {
  const longest = largest(lengths)
  if (longest <= 0) return html``
  const width = 2 ** Math.ceil(Math.log2(Math.max(1, longest / MOST_BINS)))
  const counts = Array.from({ length: Math.ceil(longest / width) + 1 }, (_, bin) =>
    lengths.filter((length) => Math.ceil(length / width) === bin).length)
  return barChart(`${title}: ${lengths.length} replies by their latent steps`, counts.map((count, bin) => ({
    label: bin === 0 || width === 1 ? String(bin) : `${(bin - 1) * width + 1}-${bin * width}`,
    shares: [count / largest(counts)],
    total: String(count)
  })))
}

/** One bar a row, from 0 to 100%. With several keys the shares are stacked. */
export function shareChart (title: string, rows: Array<[string, number[]]>, keys: readonly string[] = []): Markup {
  return barChart(title, rows.map(([label, shares]) =>
    ({ label, shares, total: keys.length > 1 ? '' : percent(shares[0]) })), keys)
}

/** The share of each reasoning mode, a bar for each group. Groups from a server that reports no mode are left out. */
export function modeChart (title: string, groups: Array<[string, Partial<Record<Mode, number>>]>): Markup {
  return shareChart(title, groups.flatMap(([label, modes]): Array<[string, number[]]> => {
    const counts = MODES.map((mode) => modes[mode] ?? 0)
    return sum(counts) > 0 ? [[label, counts.map((count) => count / sum(counts))]] : []
  }), MODES)
}
