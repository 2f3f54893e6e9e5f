export const CONFIG_FILE = 'config.json'

/** The files beside config.json and the weights that shape a reply. A checkpoint may lack any one of them. */
export const SIDE_FILES = [
  'generation_config.json',
  'preprocessor_config.json',
  'video_preprocessor_config.json',
  'processor_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'chat_template.jinja',
  'chat_template.json',
  'system_prompt.txt'
]
