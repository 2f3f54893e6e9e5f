// The pictures that the model saw, one at a time, under a span's maps if there are any.
import { create, find, instantiate } from './dom.js'
import { paintMap, paintScale, rangeOf } from './map.js'

/**
 * @typedef {import('./attachment.js').NamedPicture} NamedPicture
 * @typedef {import('./api.js').LatentMap} LatentMap
 */

const DECIMALS = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: 'negative' })

/** @type {HTMLDialogElement} */
const viewer = find('#viewer')
/** @type {HTMLInputElement} */
const opacity = find('#opacity')

/**
 * Fills in the legend. All of a span's maps share its colours, so that pages and frames can be compared.
 * @param {HTMLElement} figure
 * @param {LatentMap[]} maps
 */
function layMaps (figure, maps) {
  const ranges = maps.map(rangeOf)
  const peaks = ranges.map(({ high }) => high)
  const range = { low: Math.min(...ranges.map(({ low }) => low)), high: Math.max(...peaks) }
  const palette = paintScale(find('.scale', figure))
  find('.low', figure).textContent = DECIMALS.format(range.low)
  find('.high', figure).textContent = DECIMALS.format(range.high)
  figure.classList.add('mapped')

  /** @param {number} index */
  function show (index) {
    const map = /** @type {LatentMap} */ (maps[index])
    const { rows, columns, similarity } = map
    paintMap(find('.overlay canvas', figure), map, range, palette)
    const peak = similarity.indexOf(peaks[index] ?? 0)
    const [row, column] = [Math.floor(peak / columns), peak % columns]
    Object.assign(find('.peak', figure).style, {
      top: `${100 * row / rows}%`, left: `${100 * column / columns}%`, height: `${100 / rows}%`, width: `${100 / columns}%`
    })
    find('.place', figure).textContent = `Peak: row ${row + 1} of ${rows}, column ${column + 1} of ${columns}`
  }
  return { show, peaks, strongest: peaks.indexOf(range.high) }
}

/**
 * @param {NamedPicture[]} pictures
 * @param {LatentMap[]} [maps] One for each picture.
 * @param {number} [first] The picture to open on. By default, the one with the highest peak.
 */
export function pictureFigure (pictures, maps, first) {
  const figure = instantiate('#figure')
  const layer = maps && layMaps(figure, maps)
  /** @type {HTMLSelectElement} */
  const choice = find('select', figure)
  choice.append(...pictures.map(({ label }, index) =>
    create('option', {}, layer ? `${label} (${DECIMALS.format(layer.peaks[index] ?? 0)})` : label)))
  choice.selectedIndex = first ?? layer?.strongest ?? 0
  choice.hidden = pictures.length === 1

  function show () {
    const { url, width, height, label } = /** @type {NamedPicture} */ (pictures[choice.selectedIndex])
    figure.style.setProperty('--aspect', String(width / height))
    Object.assign(find('img', figure), { src: url, alt: label })
    if (layer) layer.show(choice.selectedIndex)
    else find('.place', figure).textContent = `The model sees it at ${width} × ${height}.`
  }
  show()
  choice.addEventListener('change', show)
  find('.overlay', figure).addEventListener('click', () => openViewer(pictures, maps, choice.selectedIndex))
  return figure
}

/** @param {Parameters<typeof pictureFigure>} contents */
export function openViewer (...contents) {
  const figure = pictureFigure(...contents)
  find('.overlay', figure).toggleAttribute('disabled', true)
  find('figure', viewer).replaceWith(figure)
  viewer.showModal()
}

opacity.addEventListener('input', () => document.body.style.setProperty('--map-opacity', opacity.value))
viewer.addEventListener('click', event => { if (event.target === viewer) viewer.close() })
