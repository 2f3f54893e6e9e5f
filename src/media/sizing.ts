// Qwen's "smart resize", with its order of floating-point operations.
import type { PixelBounds, Size } from './types.ts'

export interface SizeRule extends Required<PixelBounds> {
  /** Pixels along each side of one image token. */
  tokenSide: number
  /** An area that no picture or frame passes, whatever its bounds. */
  ceiling?: number
}

export const area = ({ width, height }: Size): number => width * height

export function roundHalfToEven (value: number): number {
  return value % 2 === 0.5 ? Math.floor(value) : Math.round(value)
}

/** A bound that is set also wins over the rule's other bound. */
export function withBounds (rule: SizeRule, { minPixels, maxPixels }: PixelBounds): SizeRule {
  return {
    ...rule,
    minPixels: minPixels ?? Math.min(rule.minPixels, maxPixels ?? Infinity),
    maxPixels: maxPixels ?? Math.max(rule.maxPixels, minPixels ?? 0)
  }
}

function withinBounds (size: Size, { tokenSide, minPixels, maxPixels }: SizeRule, frames: number): Size {
  const scaled = (tokensAlong: (side: number) => number): Size => ({
    width: Math.max(1, tokensAlong(size.width)) * tokenSide,
    height: Math.max(1, tokensAlong(size.height)) * tokenSide
  })
  const rounded = scaled(side => roundHalfToEven(side / tokenSide))
  const roundedPixels = area(rounded) * (frames === 1 ? 1 : 2 * roundHalfToEven(frames / 2))
  if (roundedPixels > maxPixels) {
    const shrink = Math.sqrt(frames * area(size) / maxPixels)
    return scaled(side => Math.floor(side / shrink / tokenSide))
  }
  if (roundedPixels < minPixels) {
    const growth = Math.sqrt(minPixels / (frames * area(size)))
    return scaled(side => Math.ceil(side * growth / tokenSide))
  }
  return rounded
}

/** For a video, the rule's bounds are for all its `frames` together. */
export function targetSize (size: Size, rule: SizeRule, frames = 1): Size {
  const { tokenSide, ceiling = Infinity } = rule
  const bounded = withinBounds(size, rule, frames)
  if (area(bounded) <= ceiling) return bounded
  const { width, height } = withinBounds(size, { tokenSide, minPixels: 0, maxPixels: ceiling }, 1)
  // A side that was raised to one token has taken the area up with it.
  const longest = Math.max(1, Math.floor(ceiling / tokenSide ** 2)) * tokenSide
  return { width: Math.min(width, longest), height: Math.min(height, longest) }
}
