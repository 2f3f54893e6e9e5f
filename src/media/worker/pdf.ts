// PDFium's C interface. The package's own wrapper parses a page to give its size, and draws only RGBA with LCD fringes.
import { PDFiumModule } from '@hyzyla/pdfium'
import { MAX_PAGES } from '../limits.ts'
import type { Size } from '../types.ts'
import { Refusal } from './protocol.ts'
import { CLibrary } from './wasm.ts'

const PIXELS_PER_POINT = 150 / 72
const BITMAP_BGR = 2
const [DRAW_ANNOTATIONS, REVERSE_BYTE_ORDER] = [0x01, 0x10]
const LOAD_PROBLEMS: Record<number, string> = {
  4: 'is an encrypted PDF that needs a password. Send a copy without one',
  5: 'is a PDF encrypted in a way that is not supported, such as by a certificate or DRM'
}
const [NO_FORM, XFA_FULL_FORM] = [0, 2]
/** Version 1 of FPDF_FORMFILLINFO, with no callbacks. */
const FORM_INFO = new Uint8Array(256).fill(1, 0, 1)

const pdfium = await CLibrary.load(PDFiumModule as never)
const { call, scratch } = pdfium
call('FPDF_InitLibrary')

export class PdfFile {
  readonly #bytes: number
  readonly #document: number
  readonly #formInfo = pdfium.copyIn(FORM_INFO)
  /** Draws what was typed into fields. 0 without any. */
  readonly #form: number = 0

  constructor (data: Uint8Array) {
    this.#bytes = pdfium.copyIn(data)
    this.#document = call('FPDF_LoadMemDocument', this.#bytes, data.length, 0)
    if (this.#document === 0) throw new Refusal(LOAD_PROBLEMS[call('FPDF_GetLastError')] ?? 'is a PDF that is damaged or cut short')
    const formType = call('FPDF_GetFormType', this.#document)
    if (formType === XFA_FULL_FORM) throw new Refusal('is a dynamic XFA form, which is not supported. Print it to a new PDF')
    if (formType !== NO_FORM) this.#form = call('FPDFDOC_InitFormFillEnvironment', this.#document, this.#formInfo)
  }

  /** At 150 dpi. */
  sizes (): Size[] {
    const count = call('FPDF_GetPageCount', this.#document)
    if (count === 0) throw new Refusal('is a PDF with no pages')
    if (count > MAX_PAGES) throw new Refusal(`has ${count} pages, above the limit of ${MAX_PAGES}`)
    const pixelsAt = (at: number): number => Math.ceil(pdfium.heap.readFloatLE(at) * PIXELS_PER_POINT)
    return Array.from({ length: count }, (_, index) => {
      if (call('FPDF_GetPageSizeByIndexF', this.#document, index, scratch) === 0) refusePage(index)
      return { width: pixelsAt(scratch), height: pixelsAt(scratch + 4) }
    })
  }

  draw ({ index, width, height }: Size & { index: number }): Uint8Array {
    const page = call('FPDF_LoadPage', this.#document, index) || refusePage(index)
    checkFonts(page, index)
    const bytes = 3 * width * height
    const pixels = pdfium.allocate(bytes)
    pdfium.heap.fill(255, pixels, pixels + bytes)
    const bitmap = call('FPDFBitmap_CreateEx', width, height, BITMAP_BGR, pixels, 3 * width)
    const drawing = [bitmap, page, 0, 0, width, height, 0, DRAW_ANNOTATIONS | REVERSE_BYTE_ORDER]
    if (this.#form !== 0) call('FORM_OnAfterLoadPage', page, this.#form)
    call('FPDF_RenderPageBitmap', ...drawing)
    if (this.#form !== 0) {
      call('FPDF_FFLDraw', this.#form, ...drawing)
      call('FORM_OnBeforeClosePage', page, this.#form)
    }
    const drawn = new Uint8Array(pdfium.heap.subarray(pixels, pixels + bytes))
    call('FPDFBitmap_Destroy', bitmap)
    call('FPDF_ClosePage', page)
    call('free', pixels)
    return drawn
  }

  close (): void {
    if (this.#form !== 0) call('FPDFDOC_ExitFormFillEnvironment', this.#form)
    call('FPDF_CloseDocument', this.#document)
    call('free', this.#formInfo)
    call('free', this.#bytes)
  }
}

function refusePage (index: number): never {
  throw new Refusal(`is a PDF whose page ${index + 1} is damaged or missing`)
}

const [TEXT_OBJECT, FORM_OBJECT] = [1, 5]
const INVISIBLE = 3
/** PDFium's own text fonts have Latin-1 and these letters. It leaves others blank without a word. */
const UNDRAWN_LETTER = /(?![ıŁłŒœŠšŸŽžƒˆˇﬁﬂ])\p{L}/u

function * textWithoutFont (parent: number, count: string, get: string): Generator<number> {
  for (let index = call(count, parent) - 1; index >= 0; index--) {
    const object = call(get, parent, index)
    const type = call('FPDFPageObj_GetType', object)
    if (type === FORM_OBJECT) yield * textWithoutFont(object, 'FPDFFormObj_CountObjects', 'FPDFFormObj_GetObject')
    if (type !== TEXT_OBJECT || call('FPDFFont_GetIsEmbedded', call('FPDFTextObj_GetFont', object)) !== 0) continue
    if (call('FPDFTextObj_GetTextRenderMode', object) !== INVISIBLE) yield object
  }
}

function isInSymbolFont (object: number): boolean {
  const length = call('FPDFFont_GetBaseFontName', call('FPDFTextObj_GetFont', object), scratch, 128)
  return length <= 128 && pdfium.heap.toString('latin1', scratch, scratch + length).includes('Symbol')
}

function checkFonts (page: number, index: number): void {
  const objects = new Set(textWithoutFont(page, 'FPDFPage_CountObjects', 'FPDFPage_GetObject'))
  if (objects.size === 0) return
  const text = call('FPDFText_LoadPage', page)
  for (let at = call('FPDFText_CountChars', text) - 1; at >= 0; at--) {
    const code = call('FPDFText_GetUnicode', text, at)
    if (code <= 0xff || !UNDRAWN_LETTER.test(String.fromCharCode(code))) continue
    const object = call('FPDFText_GetTextObject', text, at)
    if (!objects.has(object) || isInSymbolFont(object)) continue
    throw new Refusal(`is a PDF that does not embed the font for "${String.fromCharCode(code)}" on page ${index + 1}. ` +
      'Print it to a new PDF, which embeds its fonts')
  }
  call('FPDFText_ClosePage', text)
}
