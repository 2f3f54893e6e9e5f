// What to do in place of vLLM's usual flags. docs/vllm.md has the same table, and a test keeps the two alike.
import { Command, type ParseOptionsResult } from 'commander'

const use = (ours: string): string => `Use ${ours}`
const notNeeded = (why: string): string => `It is not needed: ${why}`
const lacking = (instead: string): string => `There is no such feature: ${instead}`

export const VLLM_FLAGS: Array<[flags: string, advice: string]> = [
  ['--max-num-seqs', use('--max-sequences')],
  ['--max-num-batched-tokens', use('--max-batch-tokens')],
  ['--gpu-memory-utilization --kv-cache-memory-bytes --num-gpu-blocks-override', use('--kv-cache-tokens, or leave the KV pool to size itself')],
  ['--limit-mm-per-prompt', use('--max-images')],
  ['--mm-processor-kwargs', use('--max-pixels for a ceiling, or --default-request \'{"mm_processor_kwargs": ...}\'')],
  [
    '--override-generation-config --generation-config --default-chat-template-kwargs --media-io-kwargs',
    use('--default-request, which takes any request field')
  ],
  ['--revision --tokenizer-revision --code-revision', use('MODEL@REVISION')],
  ['--download-dir', use('the variable HF_HUB_CACHE')],
  ['--hf-token', use('the variable HF_TOKEN')],
  ['--allowed-origins', use('--cors-origin')],
  ['-q', use('--quantization')],
  ['--speculative-config --speculative-model --num-speculative-tokens', use('--speculation, which needs no second model')],
  [
    '--uvicorn-log-level --disable-log-requests --enable-log-requests --disable-log-stats --disable-uvicorn-access-log --max-log-len',
    use('--log-level. Prompts are never logged')
  ],
  ['--config', use('flags, or their SWIMBIRD_ variables')],
  ['--seed', use('--default-request \'{"seed": ...}\'')],
  ['--dtype', notNeeded('weights are bf16, unless --quantization is given')],
  ['--trust-remote-code', notNeeded('no code from a checkpoint is ever run')],
  ['--enable-auto-tool-choice --tool-call-parser --reasoning-parser --enable-reasoning', notNeeded('tool calls and reasoning are always parsed')],
  ['--guided-decoding-backend --structured-outputs-config', notNeeded('structured output is always on')],
  ['--enable-prefix-caching', notNeeded('the prefix cache is always on. A request\'s cache_salt keeps it apart')],
  ['--enable-chunked-prefill --async-scheduling --scheduling-policy', notNeeded('prefill is always chunked, and requests take turns')],
  ['--enable-prompt-tokens-details --enable-request-id-headers', notNeeded('every reply has them')],
  ['--enforce-eager --compilation-config --max-seq-len-to-capture --attention-backend', notNeeded('nothing is compiled at start-up')],
  [
    '--block-size --swap-space --mm-processor-cache-gb --disable-mm-preprocessor-cache --max-logprobs',
    notNeeded('pages, caches and the limit of 20 log-probabilities have fixed sizes')
  ],
  [
    '--tokenizer --tokenizer-mode --chat-template --chat-template-content-format --load-format --hf-overrides --task --runner',
    notNeeded('the checkpoint\'s own files are used. To change one, serve a copy of its folder')
  ],
  [
    '--tensor-parallel-size -tp --pipeline-parallel-size -pp --data-parallel-size -dp --distributed-executor-backend --mm-encoder-tp-mode',
    lacking('a server uses one GPU. Run one for each, as docs/deploy.md shows')
  ],
  ['--kv-cache-dtype --cpu-offload-gb', lacking('to save memory, use --quantization or --kv-cache-tokens')],
  ['--enable-lora --lora-modules --max-loras --max-lora-rank', lacking('merge the adapter into the checkpoint')],
  ['--ssl-keyfile --ssl-certfile --ssl-ca-certs --root-path --uds', lacking('put a proxy in front')],
  ['--allowed-local-media-path', lacking('send files as data URLs or in a form')],
  ['--allowed-media-domains', lacking('links may reach any public address, and the ranges in --allow-private-image-urls')]
]

/** vLLM takes `--a_b` for `--a-b`, `--no-a` against `--a`, and `--a.key value` for a key of its JSON. */
const plainName = (flag: string): string => flag.replace(/[=.].*/s, '').replaceAll('_', '-')

export class CommandWithVllmAdvice extends Command {
  override parseOptions (args: string[]): ParseOptionsResult {
    const parsed = super.parseOptions(args)
    const faults = parsed.unknown.flatMap(flag => this.#fault(flag) ?? [])
    // All at once, so that a long command line is not mended one run at a time.
    if (faults.length > 0) this.error(faults.join('\n'), { code: 'commander.unknownOption' })
    return parsed
  }

  #fault (flag: string): string | undefined {
    const name = plainName(flag)
    const [, advice] = VLLM_FLAGS.find(([flags]) => flags.split(' ').includes(name.replace(/^--no-/, '--'))) ?? []
    if (advice) return `error: ${name} is vLLM's flag. ${advice}.`
    const isOurs = this.options.some(option => option.long === name) && flag.includes('_')
    return isOurs ? `error: write ${name} with hyphens.` : undefined
  }
}
