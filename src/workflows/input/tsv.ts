import { pipeline } from 'node:stream/promises'
import { CsvError, parse, type Info } from 'csv-parse'
import { InputError } from '../../input-error.ts'

export interface Row {
  /** The file and line, for messages. */
  place: string
  /** By lower-case column name. Empty cells are absent. */
  cells: Map<string, string>
}

const LONGEST_ROW = 256 * 2 ** 20

/** Reads tab-separated text as pandas and spreadsheets write it. */
export async function readTsv (text: AsyncIterable<string>, path: string, required: string[]): Promise<Row[]> {
  const rows: Row[] = []
  let header: string[] | undefined
  let nextLine = 1
  const take = (values: string[], { lines }: Info): null => {
    const firstLine = nextLine
    const place = `${path}, line ${firstLine}`
    const cells = values.map((value) => value.trim())
    nextLine = lines + 1
    if (cells.every((cell) => cell === '')) return null
    if (header !== undefined && swallowsCells(values, header)) {
      const closed = lines > firstLine ? ` on line ${lines}` : ''
      throw new InputError(`${place}: a quote opens a cell, and one${closed} closes it past what look like other cells. ` +
        'Put quotes around each cell that has one, and double those inside. If it is one cell, take the tabs out of it')
    }
    if (header === undefined) header = readHeader(cells, place, required)
    // Files that were joined end to end repeat their header.
    else if (header.some((name, i) => name !== cells[i]?.toLowerCase())) rows.push(readRow(cells, place, header))
    return null
  }
  const parser = parse({
    delimiter: '\t', relax_quotes: true, relax_column_count: true, max_record_size: LONGEST_ROW, on_record: take
  })
  try {
    await pipeline(text, unixLines, parser.resume())
  } catch (error) {
    if (!(error instanceof CsvError)) throw error
    const cause = error.code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote opens a cell and is never closed' : error.message
    throw new InputError(`${path}, line ${nextLine}: ${cause}`)
  }
  return rows
}

/** Line ends inside quoted cells become LF too, so that a prompt does not depend on where the file was saved. */
async function * unixLines (text: AsyncIterable<string>): AsyncGenerator<string> {
  let afterReturn = false
  for await (const chunk of text) {
    yield (afterReturn ? chunk.replace(/^\n/, '') : chunk).replace(/\r\n?/g, '\n')
    afterReturn = chunk.endsWith('\r')
  }
}

function readHeader (cells: string[], place: string, required: string[]): string[] {
  const names = cells.map((cell) => cell.toLowerCase())
  const missing = required.find((name) => !names.includes(name))
  if (missing !== undefined) {
    throw new InputError(`${place}: the header has no "${missing}" column. It must be the first row, ` +
      `with tabs between the names, but reads ${JSON.stringify(cells.join(' | ').slice(0, 120))}`)
  }
  const repeated = names.find((name, column) => name !== '' && names.indexOf(name) < column)
  if (repeated !== undefined) throw new InputError(`${place}: two columns are named "${repeated}"`)
  return names
}

/**
 * A file written without quoting may have one cell that starts with a quote and a later one that ends with one, which
 * reads as a single cell. The row then comes out short, or it begins and ends with lines that are rows by themselves.
 */
function swallowsCells (values: string[], header: string[]): boolean {
  if (!values.some((value) => value.includes('\t'))) return false
  if (values.length < header.length) return true
  const widths = values.join('\t').split('\n').map((line) => line.split('\t').length)
  const [first = 0, last = 0] = [widths[0], widths.at(-1)]
  const narrowestRow = Math.max(header.indexOf('question'), header.indexOf('answer')) + 1
  return widths.length > 1 && first >= narrowestRow && [header.length, values.length].includes(last)
}

function readRow (cells: string[], place: string, header: string[]): Row {
  if (cells.slice(header.length).some((cell) => cell !== '')) {
    throw new InputError(`${place}: ${cells.length} cells under ${header.length} columns. Quote any cell with a tab`)
  }
  return { place, cells: new Map(header.flatMap((name, i) => name && cells[i] ? [[name, cells[i]]] : [])) }
}
