// Paints similarity maps.

/** Dark to bright, so that the order holds without colour vision. */
const RAMP = ['#120a2e', '#5b1d86', '#c93f6e', '#fb9342', '#fff6b0']
const LEVELS = 256

/** @typedef {{ low: number, high: number }} Range */

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function sized (canvas, width, height) {
  return /** @type {CanvasRenderingContext2D} */ (Object.assign(canvas, { width, height }).getContext('2d'))
}

/**
 * @param {import('./api.js').LatentMap} map
 * @returns {Range}
 */
export function rangeOf ({ similarity }) {
  return { low: similarity.reduce((a, b) => Math.min(a, b)), high: similarity.reduce((a, b) => Math.max(a, b)) }
}

/**
 * Paints the legend, and returns its pixels as the palette.
 * @param {HTMLCanvasElement} canvas
 */
export function paintScale (canvas) {
  const context = sized(canvas, LEVELS, 1)
  const gradient = context.createLinearGradient(0, 0, LEVELS, 0)
  RAMP.forEach((colour, stop) => gradient.addColorStop(stop / (RAMP.length - 1), colour))
  context.fillStyle = gradient
  context.fillRect(0, 0, LEVELS, 1)
  return context.getImageData(0, 0, LEVELS, 1).data
}

/**
 * One pixel for each cell.
 * @param {HTMLCanvasElement} canvas
 * @param {import('./api.js').LatentMap} map
 * @param {Range} range
 * @param {Uint8ClampedArray} palette
 */
export function paintMap (canvas, { rows, columns, similarity }, { low, high }, palette) {
  const context = sized(canvas, columns, rows)
  const cells = context.createImageData(columns, rows)
  similarity.forEach((value, cell) => {
    const level = Math.round((value - low) / (high - low || 1) * (LEVELS - 1))
    cells.data.set(palette.subarray(4 * level, 4 * level + 4), 4 * cell)
  })
  context.putImageData(cells, 0, 0)
}
