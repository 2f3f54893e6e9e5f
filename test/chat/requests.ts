import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { loadModel } from '../../src/index.ts'
import { KIT } from '../checkpoint/copies.ts'

export const CASES = JSON.parse(readFileSync(join(KIT, 'cases.json'), 'utf8'))

/** Writes tools, calls and results in the form that Qwen3-VL was trained on. */
export const TOOL_TEMPLATE = `{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ 'user\\n<tool_response>' if m.role == 'tool' else m.role }}
{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content -%}
{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}{% endif -%}
{% for call in m.tool_calls or [] %}{{ '\\n' if m.content or not loop.first else '' }}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments }}}
</tool_call>{% endfor %}{{ '\\n</tool_response>' if m.role == 'tool' else '' }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{{ '<think>\\n' if think else '' }}{% endif %}`

export async function open (t, source, options = {}) {
  const model = await loadModel(source, {
    device: 'cpu',
    threads: 1,
    kvCacheTokens: 8192,
    hub: { offline: true },
    ...options
  })
  t.teardown(() => model.close())
  return model
}

export const picture = name => ({ type: 'image', data: readFileSync(join(KIT, name)) })
export const question = (text, ...pictures) => ({
  messages: [{ role: 'user', content: [...pictures, { type: 'text', text }] }]
})

/** A conformance case as the library takes it. */
export function fromCase ({ request }) {
  const toPart = part => (part.type === 'text' ? part : picture(part.image_url.url))
  return [
    {
      defaultSystemPrompt: request.messages[0].role !== 'system',
      messages: request.messages.map(({ role, content }) => ({
        role,
        content: typeof content === 'string' ? content : content.map(toPart)
      }))
    },
    {
      temperature: 0,
      maxTokens: request.max_tokens,
      maxLatentTokens: request.max_latent_tokens,
      maxPixels: request.mm_processor_kwargs?.max_pixels
    }
  ]
}

export const complete = async (model, input, options) => await (await model.generate(input, options)).result()
export const answer = async (model, input, options) => (await complete(model, input, options)).choices[0]

export async function untilIdle ({ engine }) {
  while (engine.stats().running + engine.stats().waiting + engine.stats().kvPagesUsed > 0) await sleep(5)
}
