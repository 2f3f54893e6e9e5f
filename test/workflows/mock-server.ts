import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

type Handler = (body: any, response: ServerResponse, serial: number) => unknown

/** An OpenAI-style server on loopback. What the handler returns is sent as JSON, unless it answered by itself. */
export async function startMock (handler: Handler, model: object = { id: 'mock' }) {
  const seen = { bodies: [] as any[], keys: new Set<string | undefined>(), inFlight: 0, mostInFlight: 0 }
  const server = createServer(async (request, response) => {
    seen.keys.add(request.headers.authorization)
    if (request.url === '/v1/models') return response.end(JSON.stringify({ data: [model] }))
    if (!['/v1/chat/completions', '/v1/responses'].includes(request.url!)) return response.writeHead(404).end()
    const body = await json(request)
    seen.mostInFlight = Math.max(seen.mostInFlight, ++seen.inFlight)
    const reply = await handler(body, response, seen.bodies.push(body) - 1)
    seen.inFlight--
    response.end(response.headersSent ? undefined : JSON.stringify(reply))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return Object.assign(seen, {
    url,
    endpoint: { url, timeoutSeconds: 60 },
    close: () => { server.close().closeAllConnections() }
  })
}

export function refuse (response: ServerResponse, status: number, message: string) {
  response.writeHead(status).write(JSON.stringify({ error: { message } }))
}

export function completion (contents: string[], extra: object = {}) {
  return {
    choices: contents.map((content, index) => ({ index, finish_reason: 'stop', message: { content }, ...extra })),
    usage: { prompt_tokens: 10, completion_tokens: 5 }
  }
}

export function sendEvent (response: ServerResponse, chunk: object) {
  if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.write(`data: ${JSON.stringify(chunk)}\n\n`)
}

/** Streams `tokens` words on a fixed timetable, so that one late timer does not delay the rest. */
export async function streamReply (
  response: ServerResponse, { tokens = 4, firstMs = 0, stepMs = 0, finish = {} } = {}
) {
  const start = performance.now()
  const envelope = { id: 'mock', object: 'chat.completion.chunk', model: 'mock' }
  for (let i = 0; i < tokens; i++) {
    await sleep(Math.max(0, start + firstMs + i * stepMs - performance.now()))
    sendEvent(response, { ...envelope, choices: [{ index: 0, delta: { content: ' word' } }] })
  }
  sendEvent(response, { ...envelope, choices: [{ index: 0, delta: {}, finish_reason: 'length', ...finish }] })
  sendEvent(response, { ...envelope, choices: [], usage: { prompt_tokens: 10, completion_tokens: tokens } })
  response.write('data: [DONE]\n\n')
}

export function textOf (body: any): string {
  const { content } = body.messages.at(-1)
  return typeof content === 'string' ? content : content.flatMap((part: any) => part.text ?? []).join('\n')
}

export function picturesOf (body: any): Buffer[] {
  const { content } = body.messages.at(-1)
  if (typeof content === 'string') return []
  return content.flatMap((part: any) => part.image_url ? [Buffer.from(part.image_url.url.split(',')[1], 'base64')] : [])
}
