// The page in front of a stream that a test writes, so that each chunk can be held back and any text can be sent.
import { EventEmitter, once } from 'node:events'
import Fastify from 'fastify'
import { playground } from '../../src/server/playground/index.ts'

/** It says that each file holds `pictures`. */
export async function startScriptedServer (model, pictures) {
  const requests = new EventEmitter()
  const app = Fastify({ forceCloseConnections: true })
  app.register(playground)
  app.get('/v1/models', () => ({ data: [{ id: model }] }))
  app.post('/tokenize', () => ({ image_tokens: 12_288 * pictures.length, pictures }))
  app.post('/v1/chat/completions', ({ body }, reply) => { requests.emit('request', body, reply.hijack().raw) })
  const url = await app.listen({ host: '127.0.0.1', port: 0 })

  async function nextRequest () {
    const [body, response] = await once(requests, 'request')
    response.setHeader('content-type', 'text/event-stream')
    const send = choice => response.write(`data: ${JSON.stringify({ choices: [{ delta: {}, ...choice }] })}\n\n`)
    function finish (trace, reason = 'stop') {
      send({ finish_reason: reason, reasoning_mode: 'interleaved', latent_length: trace.reduce((sum, { length = 0 }) => sum + length, 0), trace })
      response.end('data: [DONE]\n\n')
    }
    function answer (text) {
      send({ delta: { content: text } })
      finish([{ type: 'answer', text }])
    }
    return { body, response, send, finish, answer }
  }
  return { url, nextRequest, close: () => app.close() }
}
