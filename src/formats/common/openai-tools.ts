// Tools as OpenAI's two APIs declare and choose them. Chat Completions nests under `function` what Responses lays flat.
import { type Static, Type } from 'typebox'
import type { Tool, ToolChoice } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import type { NamedOptions } from './options.ts'
import { FreeObject, noEffect, oneOf, optional, required, stringOr, unsupportedType } from './schema.ts'

const functionFields = {
  name: optional(Type.String()),
  description: optional(Type.String()),
  parameters: optional(FreeObject, 'A JSON schema, to which the arguments are held.'),
  strict: optional(Type.Boolean(), 'Refuses a schema that cannot be enforced whole.')
}

const ToolSchema = Type.Object({
  type: optional(Type.String(), '`function`.'),
  function: optional(Type.Object(functionFields)),
  ...functionFields,
  ...noEffect('cache_control')
})

const allowedFields = { mode: optional(oneOf('auto', 'required')), tools: optional(Type.Array(ToolSchema)) }

const ToolFieldsSchema = Type.Object({
  tools: optional(Type.Array(ToolSchema)),
  tool_choice: optional(
    stringOr(Type.Object({ ...ToolSchema.properties, ...allowedFields, allowed_tools: optional(Type.Object(allowedFields)) })),
    '`auto`, `none`, `required`, one function, or `allowed_tools`.'
  ),
  parallel_tool_calls: optional(Type.Boolean())
})

export const toolFields = ToolFieldsSchema.properties
type ToolFields = Static<typeof ToolFieldsSchema>

export function readTool (wire: Static<typeof ToolSchema>, path: string): Tool {
  if (wire.type != null && wire.type !== 'function') throw unsupportedType(path, wire.type, '"function"')
  const { name, description, parameters, strict } = wire.function ?? wire
  return {
    name: required(name, `${path}${wire.function ? '.function' : ''}.name`),
    description: description ?? undefined,
    parameters: parameters ?? undefined,
    strict: strict ?? undefined
  }
}

function readChoice (wire: NonNullable<ToolFields['tool_choice']>): ToolChoice {
  if (typeof wire !== 'string') return { name: readTool(wire, 'tool_choice').name }
  if (wire === 'auto' || wire === 'none' || wire === 'required') return wire
  throw new InputError('`tool_choice` must be auto, none, required or a function.', { param: 'tool_choice' })
}

/** Gives the tools that the model may call, and sets the options that say whether it must. */
export function readTools (request: ToolFields, options: NamedOptions): Tool[] | undefined {
  const tools = request.tools?.map((tool, i) => readTool(tool, `tools[${i}]`))
  const choice = request.tool_choice
  options.parallelToolCalls = request.parallel_tool_calls ?? undefined
  if (choice == null) return tools
  if (typeof choice === 'string' || choice.type !== 'allowed_tools') {
    options.toolChoice = readChoice(choice)
    return tools
  }
  const allowed = choice.allowed_tools ?? choice
  const names = new Set(required(allowed.tools, 'tool_choice.tools').map(tool => readTool(tool, 'tool_choice').name))
  const chosen = tools?.filter(tool => names.has(tool.name)) ?? []
  if (chosen.length < names.size) {
    throw new InputError('`tool_choice` allows a function that is not in `tools`.', { param: 'tool_choice' })
  }
  options.toolChoice = allowed.mode ?? 'auto'
  return chosen
}
