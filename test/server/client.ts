// A small client for the server's tests.
import { readFileSync } from 'node:fs'
import { request as httpRequest } from 'node:http'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import sharp from 'sharp'
import { CONFORMANCE } from '../helpers/server.ts'

export const CHAT = '/v1/chat/completions'

export const imageFile = (name: string) => readFileSync(`${CONFORMANCE}images/${name}`)
export const flatPng = (width: number, height: number, compressionLevel = 6) =>
  sharp({ create: { width, height, channels: 3, background: 'teal' } }).png({ compressionLevel }).toBuffer()
export const dataUrl = (bytes: Buffer) => `data:image/png;base64,${bytes.toString('base64')}`
export const imagePart = (url: string) => ({ type: 'image_url', image_url: { url } })

/** A short greedy request, with the pictures at `urls` before the question. */
export function ask (question = 'is user red second image user?', urls: string[] = [], fields = {}) {
  const content = urls.length ? [...urls.map(imagePart), { type: 'text', text: question }] : question
  return { messages: [{ role: 'user', content }], temperature: 0, max_tokens: 14, ...fields }
}

/** Runs for far longer than any test, unless it is stopped. */
export const endless = (fields = {}) => ask('go on', [], { max_tokens: null, ignore_eos: true, ...fields })

export function send (url: string, body, { path = CHAT, headers = {}, signal = undefined } = {}) {
  const isJson = body.constructor === Object || Array.isArray(body)
  return fetch(url + path, {
    method: 'POST',
    headers: isJson ? { 'content-type': 'application/json', ...headers } : headers,
    body: isJson ? JSON.stringify(body) : body,
    signal
  })
}

export async function post (url: string, body, options = {}) {
  const response = await send(url, body, options)
  return { status: response.status, headers: response.headers, body: await response.json() }
}

export function parseEvents (text: string) {
  return text
    .split('\n\n')
    .filter(Boolean)
    .map(event => (event === 'data: [DONE]' ? '[DONE]' : JSON.parse(event.slice(6))))
}

export async function stream (url: string, body, options = {}) {
  return parseEvents(await (await send(url, { ...body, stream: true }, options)).text())
}

export const socketTo = (url: string) => connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {})
export const head = (length: number, more = '') => `POST ${CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${length}\r\n${more}\r\n`
export const wire = body => head(JSON.stringify(body).length) + JSON.stringify(body)

/** For the headers that fetch will not set. */
export function rawRequest (url: string, options, body?: string): Promise<{ status; headers; text }> {
  return new Promise((resolve, reject) => {
    httpRequest(url, { agent: false, ...options }, async response => {
      resolve({
        status: response.statusCode,
        headers: response.headers,
        text: Buffer.concat(await response.toArray()).toString()
      })
    })
      .on('error', reject)
      .end(body)
  })
}

const keepComma = (label: string) => (label.startsWith(',') && label.endsWith(',') ? ',' : '')

/** By name, without the prefix and the model's label. */
export async function readMetrics (url: string): Promise<Record<string, number>> {
  const text = (await (await fetch(`${url}/metrics`)).text()).replace(/,?model_name="[^"]*",?/g, keepComma).replaceAll('{}', '')
  return Object.fromEntries(
    [...text.matchAll(/^swimbird_(\S+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)])
  )
}

export async function until (what: string, condition: () => unknown) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries > 4000) throw new Error(`gave up waiting until ${what}`)
    await sleep(5)
  }
}

export const untilMetric = (url: string, name: string, value: number) =>
  until(`${name} is ${value}`, async () => (await readMetrics(url))[name] === value)

const BUSY_GAUGES = [
  'requests_waiting',
  'requests_running',
  'queue_bytes',
  'sequences_waiting',
  'sequences_running',
  'kv_cache_usage_ratio'
]

export function untilIdle (url: string) {
  return until('the gauges are idle', async () => {
    const metrics = await readMetrics(url)
    return BUSY_GAUGES.every(name => metrics[name] === 0)
  })
}
