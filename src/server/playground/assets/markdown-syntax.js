// Markdown as models write it: with TeX in four kinds of brackets, and with tags that are meant as text.
import { Marked } from 'marked'

const BLOCK_MATH = /^ {0,3}(?:\$\$((?:(?!\$\$)[^])+)\$\$|\\\[((?:(?!\\[[\]])[^]|(?<=\\)\\\[)+)\\\]) *(?:\n|$)/
const DISPLAY_MATH = /^(?:\$\$([^$]+)\$\$|\\\[((?:(?!\\[[\]])[^])+)\\\])/
/** Pandoc's rule for dollars, which leaves "$5 or $10" alone: no space inside either, and no digit after the last. */
const INLINE_MATH = /^(?:\\\(((?:(?!\\[()])[^])+)\\\)|\$(?!\s)((?:[^$\\\n]|\\.)+)(?<!\s)\$(?!\d))/
/** Qwen's own habit, "$ x + 1 $". */
const PADDED_MATH = /^\$ ((?:[^$\\\n]|\\.)+) \$(?! ?\d)/

/** @param {string} text */
const escapeHtml = text => text.replace(/[&<>"]/g, character => `&#${character.charCodeAt(0)};`)

/**
 * @param {string} name
 * @param {'block' | 'inline'} level
 * @param {RegExp} pattern
 * @param {(source: string) => number | undefined} [start] Where the next one may begin.
 * @returns {import('marked').TokenizerAndRendererExtension}
 */
function math (name, level, pattern, start) {
  return {
    name,
    level,
    start,
    tokenizer (source) {
      const [raw, first, second] = pattern.exec(source) ?? []
      return raw === undefined ? undefined : { type: name, raw, tex: first ?? second }
    },
    renderer: ({ tex }) => `<span data-math="${pattern === BLOCK_MATH || pattern === DISPLAY_MATH ? 'display' : 'inline'}">${escapeHtml(tex)}</span>`
  }
}

/** A formula on lines of its own ends the paragraph above it. @param {string} source */
function startOfBlockMath (source) {
  const next = /\n(?:\n| {0,3}(\$\$|\\\[))/.exec(source)
  return next?.[1] && BLOCK_MATH.test(source.slice(next.index + 1)) ? next.index : undefined
}

export const markdown = new Marked({
  breaks: true,
  extensions: [
    math('blockMath', 'block', BLOCK_MATH, startOfBlockMath),
    math('displayMath', 'inline', DISPLAY_MATH),
    math('paddedMath', 'inline', PADDED_MATH),
    math('inlineMath', 'inline', INLINE_MATH, source => source.indexOf('$')),
    // The one tag that is obeyed, as a table's cell has no other way to break a line.
    {
      name: 'lineBreak',
      level: 'inline',
      tokenizer (source) {
        const [raw] = /^<br ?\/?>/.exec(source) ?? []
        return raw === undefined ? undefined : { type: 'br', raw }
      }
    }
  ],
  // Underlined headings are off too: models write them with #, and put a lone = in formulas.
  tokenizer: { html: () => undefined, tag: () => undefined, lheading: () => undefined },
  renderer: {
    // A picture would be fetched without a click.
    image: ({ href, text }) => `<a href="${escapeHtml(href)}">${escapeHtml(text || href)}</a>`,
    checkbox: ({ checked }) => checked ? '☑ ' : '☐ '
  }
})
