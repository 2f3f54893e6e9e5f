import { OPENAI_ERROR } from '../formats/common/openai-error.ts'
import { FORMATS } from '../formats/index.ts'
import { ModelListSchema } from '../formats/openai/response-schemas.ts'
import type { AnyRoute, Format } from '../formats/types.ts'
import { VERSION } from './version.ts'

const json = (name: string): object => ({ 'application/json': { schema: { $ref: `#/components/schemas/${name}` } } })

const events = { 'text/event-stream': { schema: { type: 'string', description: 'With `stream: true`.' } } }

const files = (description: string): object => ({ type: 'array', items: { type: 'string', format: 'binary' }, description })

const form = {
  'multipart/form-data': {
    schema: {
      type: 'object',
      description: 'Files go, in order, before the last question.',
      properties: {
        prompt: { type: 'string', description: 'The question.' },
        request: { type: 'string', description: 'A chat request as JSON.' },
        image: files('Pictures.'),
        video: files('Videos.'),
        file: files('PDFs.')
      }
    }
  }
}

function operation (operationId: string, summary: string, reply: object, error = OPENAI_ERROR): object {
  return {
    operationId,
    summary,
    responses: {
      200: { description: 'Success', content: reply },
      default: { description: 'Failure', content: json(error.name) }
    }
  }
}

function post (route: AnyRoute, error: Format['error']): object {
  const reply = { ...json(`${route.name}Response`), ...('encoder' in route && events) }
  return {
    ...operation(route.operationId, route.summary, reply, error),
    requestBody: { required: true, content: { ...json(`${route.name}Request`), ...(route.takesForm && form) } }
  }
}

export function openApiDocument (needsKey: boolean): object {
  const open = { security: [] }
  const schemas: Record<string, object> = { ModelList: ModelListSchema }
  const paths: Record<string, object> = {}
  for (const { routes, error } of FORMATS) {
    schemas[error.name] = error.schema
    for (const route of routes) {
      schemas[`${route.name}Request`] = route.request
      schemas[`${route.name}Response`] = route.response
      paths[route.url] = { post: post(route, error) }
    }
  }
  return {
    openapi: '3.1.0',
    info: { title: 'SwimBird', version: VERSION },
    security: needsKey ? [{ apiKey: [] }, { apiKeyHeader: [] }] : [],
    components: {
      schemas,
      securitySchemes: {
        apiKey: { type: 'http', scheme: 'bearer' },
        apiKeyHeader: { type: 'apiKey', in: 'header', name: 'x-api-key' }
      }
    },
    paths: {
      ...paths,
      '/v1/models': { get: operation('listModels', 'Describe the model', json('ModelList')) },
      '/health': {
        get: { ...operation('health', 'Whether to send this server work', { 'application/json': {} }), ...open }
      },
      '/metrics': { get: { ...operation('metrics', 'Prometheus metrics', { 'text/plain': {} }), ...open } }
    }
  }
}
