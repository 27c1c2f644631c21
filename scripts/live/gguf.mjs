// Rewrites SmolLM2's safetensors as GGUF, since conda-forge's llama.cpp comes without its converter.
// The format: https://github.com/ggml-org/ggml/blob/master/docs/gguf.md
import { closeSync, openSync, readFileSync, readSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** The files of the model's repository that `writeGguf` reads. */
export const SOURCES = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'model.safetensors']

const TENSOR_NAMES = {
  'model.embed_tokens': 'token_embd',
  'model.norm': 'output_norm',
  'model.layers': 'blk',
  input_layernorm: 'attn_norm',
  post_attention_layernorm: 'ffn_norm',
  'self_attn.q_proj': 'attn_q',
  'self_attn.k_proj': 'attn_k',
  'self_attn.v_proj': 'attn_v',
  'self_attn.o_proj': 'attn_output',
  'mlp.gate_proj': 'ffn_gate',
  'mlp.up_proj': 'ffn_up',
  'mlp.down_proj': 'ffn_down',
}
const TENSOR_TYPES = { f32: 0, bf16: 30 }
const TOKEN_TYPES = { normal: 1, control: 3 }
const VALUE_TYPES = { u32: 4, i32: 5, f32: 6, bool: 7, string: 8, array: 9 }
const ALIGNMENT = 32

// Typed arrays have the machine's byte order, which is also the one that llama.cpp expects.
const bytes = (Type, value) => Buffer.from(Type.of(value).buffer)
const u64 = (value) => bytes(BigUint64Array, BigInt(value))
const u32 = (value) => bytes(Uint32Array, value)
const string = (text) => Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)])
const ENCODE = {
  u32,
  string,
  i32: (value) => bytes(Int32Array, value),
  f32: (value) => bytes(Float32Array, value),
  bool: (value) => bytes(Uint8Array, Number(value)),
}
const aligned = (size) => Math.ceil(size / ALIGNMENT) * ALIGNMENT
const padded = (data) => Buffer.concat([data], aligned(data.length))

function field([key, type, value]) {
  const rest = Array.isArray(value)
    ? [u32(VALUE_TYPES.array), u32(VALUE_TYPES[type]), u64(value.length), Buffer.concat(value.map(ENCODE[type]))]
    : [u32(VALUE_TYPES[type]), ENCODE[type](value)]
  return Buffer.concat([string(key), ...rest])
}

function metadata(config, tokenizer, template) {
  const tokens = []
  for (const [token, id] of Object.entries(tokenizer.model.vocab)) tokens[id] = token
  const special = new Set(tokenizer.added_tokens.map(({ id }) => id))
  return [
    ['general.architecture', 'string', 'llama'],
    ['llama.vocab_size', 'u32', config.vocab_size],
    ['llama.context_length', 'u32', config.max_position_embeddings],
    ['llama.embedding_length', 'u32', config.hidden_size],
    ['llama.feed_forward_length', 'u32', config.intermediate_size],
    ['llama.block_count', 'u32', config.num_hidden_layers],
    ['llama.attention.head_count', 'u32', config.num_attention_heads],
    ['llama.attention.head_count_kv', 'u32', config.num_key_value_heads],
    ['llama.attention.layer_norm_rms_epsilon', 'f32', config.rms_norm_eps],
    ['llama.rope.dimension_count', 'u32', config.hidden_size / config.num_attention_heads],
    ['llama.rope.freq_base', 'f32', config.rope_theta],
    ['tokenizer.ggml.model', 'string', 'gpt2'],
    ['tokenizer.ggml.pre', 'string', 'smollm'],
    ['tokenizer.ggml.tokens', 'string', tokens],
    ['tokenizer.ggml.token_type', 'i32', tokens.map((_, id) => TOKEN_TYPES[special.has(id) ? 'control' : 'normal'])],
    ['tokenizer.ggml.merges', 'string', tokenizer.model.merges],
    ['tokenizer.ggml.bos_token_id', 'u32', config.bos_token_id],
    ['tokenizer.ggml.eos_token_id', 'u32', config.eos_token_id],
    ['tokenizer.ggml.add_bos_token', 'bool', false],
    ['tokenizer.chat_template', 'string', template],
  ]
}

/** Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours. */
function interleave(data, rows, headRows) {
  const width = data.length / rows
  const out = Buffer.alloc(data.length)
  for (let row = 0; row < rows; row++) {
    const inHead = row % headRows
    const from = row - inHead + (inHead >> 1) + (inHead & 1) * (headRows / 2)
    data.copy(out, row * width, from * width, (from + 1) * width)
  }
  return out
}

/** A bfloat16 is the upper half of a float32, which is what llama.cpp wants its vectors in. */
const widen = (data) => Buffer.from(Uint32Array.from(new Uint16Array(data.buffer), (half) => half << 16).buffer)

/** Writes the model in `folder` to `target`, unquantised, one tensor in memory at a time. */
export function writeGguf(folder, target) {
  const json = (name) => JSON.parse(readFileSync(join(folder, name), 'utf8'))
  const config = json('config.json')
  const fields = metadata(config, json('tokenizer.json'), json('tokenizer_config.json').chat_template)
  const source = openSync(join(folder, 'model.safetensors'), 'r')
  const read = (position, length) => {
    const data = Buffer.alloc(length)
    if (readSync(source, data, 0, length, position) < length) throw new Error(`The weights in ${folder} are cut short.`)
    return data
  }
  const start = 8 + Number(read(0, 8).readBigUInt64LE())
  const tensors = Object.entries(JSON.parse(read(8, start - 8))).filter(([name]) => name !== '__metadata__')

  const header = [Buffer.from('GGUF'), u32(3), u64(tensors.length), u64(fields.length), ...fields.map(field)]
  let offset = 0
  for (const [name, { dtype, shape }] of tensors) {
    if (dtype !== 'BF16') throw new Error(`${name} is ${dtype}, and only BF16 is converted. Give a GGUF with --gguf.`)
    const vector = shape.length === 1
    const renamed = Object.entries(TENSOR_NAMES).reduce((text, [from, to]) => text.replace(from, to), name)
    header.push(string(renamed), u32(shape.length), ...shape.toReversed().map(u64))
    header.push(u32(TENSOR_TYPES[vector ? 'f32' : 'bf16']), u64(offset))
    offset += aligned(shape.reduce((size, length) => size * length, vector ? 4 : 2))
  }

  const out = openSync(target, 'w')
  writeFileSync(out, padded(Buffer.concat(header)))
  for (const [name, { shape, data_offsets: span }] of tensors) {
    let data = read(start + span[0], span[1] - span[0])
    if (shape.length === 1) data = widen(data)
    if (/[qk]_proj/.test(name)) data = interleave(data, shape[0], config.hidden_size / config.num_attention_heads)
    writeFileSync(out, padded(data))
  }
  closeSync(out)
  closeSync(source)
}
