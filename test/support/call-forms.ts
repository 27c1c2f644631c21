// The forms in which models write a tool call as text.

export const hermes = (name, args) => `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`
const plain = (value) => (typeof value === 'string' ? value : JSON.stringify(value))
const each = (args, write) => Object.entries(args).map(write).join('')
const bare = (name, args) =>
  `<function=${name}>\n${each(args, ([key, value]) => `<parameter=${key}>\n${plain(value)}\n</parameter>\n`)}</function>`
export const qwen = (name, args) => `<tool_call>\n${bare(name, args)}\n</tool_call>`
export const dsml = (outer) => (name, args) =>
  `<｜DSML｜${outer}>\n<｜DSML｜invoke name="${name}">\n${each(args, ([key, value]) => `<｜DSML｜parameter name="${key}" string="${typeof value === 'string'}">${plain(value)}</｜DSML｜parameter>\n`)}</｜DSML｜invoke>\n</｜DSML｜${outer}>`
export const FORMS = {
  hermes,
  qwen,
  bare,
  list: (name, args) => `<tool_call>${JSON.stringify([{ name, arguments: args }])}</tool_call>`,
  parameters: (name, args) => `<tool_call>${JSON.stringify({ name, parameters: args })}</tool_call>`,
  string: (name, args) => hermes(name, JSON.stringify(args)),
  dsml: dsml('tool_calls'),
  'older dsml': dsml('function_calls'),
  v3: (name, args) =>
    `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>${name}<｜tool▁sep｜>${JSON.stringify(args)}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  kimi: (name, args) =>
    `<|tool_calls_section_begin|><|tool_call_begin|>functions.${name}:0<|tool_call_argument_begin|>${JSON.stringify(args)}<|tool_call_end|><|tool_calls_section_end|>`,
  glm: (name, args) =>
    `<tool_call>${name}\n${each(args, ([key, value]) => `<arg_key>${key}</arg_key>\n<arg_value>${plain(value)}</arg_value>\n`)}</tool_call>`,
  mistral: (name, args) => `[TOOL_CALLS]${name}[ARGS]${JSON.stringify(args)}`,
}
