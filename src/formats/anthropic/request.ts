// From a Messages request to the chat layer's conversation and options.
import type { ContentPart, Message, Tool, ToolCall } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import { conversation, readOptions, setOption, setResponseFormat } from '../common/options.ts'
import { boundsOf, type MediaLinks, readContent, readPart } from '../common/parts.ts'
import { required, unsupportedType } from '../common/schema.ts'
import type { Job } from '../types.ts'
import type { MessagesRequest, WireBlock, WireMessage, WireTool } from './request-schema.ts'

const MEDIA_TYPES = { image: 'image', document: 'file', video: 'video' } as const

const text = (text: string): ContentPart => ({ type: 'text', text })
const heading = (...lines: unknown[]): ContentPart[] =>
  lines.filter(line => typeof line === 'string' && line !== '').map(line => text(`${line as string}\n`))

/** Reads the blocks of a message, of a tool's result or of a document. */
class BlockReader {
  readonly #links: MediaLinks

  constructor (links: MediaLinks) {
    this.#links = links
  }

  parts (content: WireBlock['content'], path: string, levelsLeft: number): ContentPart[] {
    if (typeof content === 'string') return [text(content)]
    if (levelsLeft < 0) throw new InputError(`\`${path}\` is nested too deeply.`, { param: path })
    return (content ?? []).flatMap((block, i) => this.block(block, `${path}[${i}]`, levelsLeft))
  }

  /** `levelsLeft` is how much deeper the schema has checked. */
  block (block: WireBlock, path: string, levelsLeft: number): ContentPart | ContentPart[] {
    const { type, source } = block
    if (type === 'search_result') {
      return [...heading(block.title, source), ...this.parts(block.content, `${path}.content`, levelsLeft - 1), text('\n\n')]
    }
    if (type === 'document') return [...heading(block.title, block.context), ...this.#source(block, type, path, levelsLeft)]
    if (type === 'image' || (type === 'video' && source != null)) return this.#source(block, type, path, levelsLeft)
    return readPart(block, path, this.#links)
  }

  #source (block: WireBlock, type: keyof typeof MEDIA_TYPES, path: string, levelsLeft: number): ContentPart[] {
    const param = `${path}.source`
    const source = required(block.source, param)
    if (typeof source === 'string') throw new InputError(`\`${param}\` must be of type object.`, { param, code: 'invalid_type' })
    const media = (url: string): ContentPart[] => [this.#links.file(MEDIA_TYPES[type], url, path, boundsOf(block))]
    switch (source.type) {
      case 'base64':
        return media(required(source.data, `${param}.data`))
      case 'url':
        return media(required(source.url, `${param}.url`))
      case 'text':
        return [text(`${this.#links.store.text(required(source.data, `${param}.data`))}\n\n`)]
      case 'content':
        return [...this.parts(required(source.content, `${param}.content`), `${param}.content`, Math.min(levelsLeft, 1) - 1), text('\n\n')]
      default:
        throw unsupportedType(param, source.type, '"base64" or "url"')
    }
  }
}

/** A user's turn holds the results of tools, each of which is a message of its own to a template. */
function toMessages ({ role, content }: WireMessage, path: string, reader: BlockReader): Message[] {
  if (typeof content === 'string') return [{ role, content }]
  const results: Message[] = []
  const toolCalls: ToolCall[] = []
  const parts = content.flatMap((block, i) => {
    const source = `${path}.content[${i}]`
    if (block.type === 'tool_use') {
      const name = required(block.name, `${source}.name`)
      toolCalls.push({ id: block.id ?? undefined, name, arguments: JSON.stringify(block.input ?? {}) })
    } else if (block.type === 'tool_result') {
      const result = reader.parts(block.content, `${source}.content`, 1)
      results.push({
        role: 'tool', toolCallId: block.tool_use_id ?? undefined, content: block.is_error ? [text('Error: '), ...result] : result
      })
    } else {
      return reader.block(block, source, 2)
    }
    return []
  })
  if (toolCalls.length > 0) return [...results, { role, content: parts, toolCalls }]
  return results.length > 0 && parts.length === 0 ? results : [...results, { role, content: parts }]
}

function toTool ({ type, name, description, input_schema: parameters, strict }: WireTool, path: string): Tool {
  if (type != null && type !== 'custom') throw unsupportedType(path, type, 'a tool with an `input_schema`')
  return {
    name: required(name, `${path}.name`),
    description: description ?? undefined,
    parameters: parameters ?? undefined,
    strict: strict ?? undefined
  }
}

export function readMessages (request: MessagesRequest, links: MediaLinks): Job {
  const { system, tool_choice: choice } = request
  const options = readOptions(request)
  setOption(options, 'stop', 'stop_sequences', request.stop_sequences)
  setResponseFormat(options, 'output_format', request.output_format)
  setResponseFormat(options, 'output_config.format', request.output_config?.format)
  if (choice) {
    const { type } = choice
    options.toolChoice = type === 'tool' ? { name: required(choice.name, 'tool_choice.name') } : type === 'any' ? 'required' : type
    if (choice.disable_parallel_tool_use) options.parallelToolCalls = false
  }

  const reader = new BlockReader(links)
  const messages = request.messages.flatMap((message, i) => toMessages(message, `messages[${i}]`, reader))
  if (system?.length) messages.unshift({ role: 'system', content: readContent(system, 'system', links) })
  const input = conversation(request, messages, request.tools?.map((tool, i) => toTool(tool, `tools[${i}]`)))
  // An assistant's last word is the start of the reply.
  const last = messages.at(-1)
  if (last?.role === 'assistant' && !last.toolCalls && input.addGenerationPrompt === undefined) {
    if (last.content.length === 0) messages.pop()
    else input.continueFinalMessage ??= true
  }
  return { inputs: [input], options }
}
