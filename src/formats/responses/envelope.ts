// The parts of a response that are not its output.
import { readTool } from '../common/openai-tools.ts'
import type { Usage } from '../common/usage.ts'
import type { ReplyContext } from '../types.ts'
import type { ResponsesRequest } from './request.ts'
import type { ResponseUsage } from './response-schema.ts'

/** A response that has just begun. It repeats the request's settings, which the SDKs require. */
export function envelope (request: ResponsesRequest, { id, created, model }: ReplyContext): object {
  const format = request.text?.format ?? { type: 'text' }
  return {
    id: `resp_${id}`,
    object: 'response',
    created_at: created,
    model,
    status: 'in_progress',
    output: [],
    error: null,
    incomplete_details: null,
    instructions: request.instructions ?? null,
    max_output_tokens: request.max_output_tokens ?? null,
    metadata: request.metadata ?? {},
    parallel_tool_calls: request.parallel_tool_calls ?? true,
    previous_response_id: null,
    reasoning: { effort: request.reasoning?.effort ?? null, summary: request.reasoning?.summary ?? null },
    store: false,
    temperature: request.temperature ?? null,
    top_p: request.top_p ?? null,
    text: { format: format.type === 'json_schema' ? { name: 'answer', ...format } : format },
    tool_choice: request.tool_choice ?? 'auto',
    tools: (request.tools ?? []).map(tool => {
      const { name, description = null, parameters = null, strict = false } = readTool(tool, 'tools')
      return { type: 'function', name, description, parameters, strict }
    }),
    truncation: 'disabled'
  }
}

export function responseUsage (usage: Usage): ResponseUsage {
  return {
    input_tokens: usage.prompt_tokens,
    input_tokens_details: { cache_write_tokens: 0, ...usage.prompt_tokens_details },
    output_tokens: usage.completion_tokens,
    output_tokens_details: usage.completion_tokens_details,
    total_tokens: usage.total_tokens
  }
}
