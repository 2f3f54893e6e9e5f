// A thread that renders long conversations.
import { parentPort, workerData } from 'node:worker_threads'
import { renderOrExplain, type RenderJob, type RendererSetup } from './renderer.ts'
import { ChatTemplate } from './template.ts'

const { source, addedTokens, imageToken } = workerData as RendererSetup
const template = new ChatTemplate(source, addedTokens, imageToken)
parentPort?.postMessage('started')
parentPort?.on('message', (job: RenderJob) => parentPort?.postMessage(renderOrExplain(template, job)))
