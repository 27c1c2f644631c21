import { expect, test } from 'vitest'
import { StreamFailure, statusFailure } from '../../../src/core/wire/failures.ts'
import { statedWindow } from '../../../src/plugins/compaction/stated-window.ts'

const peer = { provider: 'acme', route: { url: 'https://acme.invalid/v1/chat/completions', headers: {} } }
const body = (message: string, fields: object = {}): string => JSON.stringify({ error: { message, ...fields } })
const perMinute = (figures: string): string =>
  body(`Request too large for model \`m\` on tokens per minute (TPM): ${figures}, please reduce your message size`, {
    code: 'rate_limit_exceeded',
  })

// biome-ignore format: one wording a line
test.each<[string, string, number | undefined]>([
  ['OpenAI, Azure', "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", 8192],
  ['OpenAI', 'Your input exceeds the context window of this model.', undefined],
  ['OpenAI', 'Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 509178 tokens.', 272_000],
  ['Anthropic', 'prompt is too long: 210000 tokens > 200000 maximum', 200_000],
  ['Anthropic', 'input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000', 200_000],
  ['Gemini', 'The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).', 1_048_576],
  ['Gemini', 'The input token count exceeds the maximum number of tokens allowed 1048576.', 1_048_576],
  ['OpenRouter', "This endpoint's maximum context length is 65536 tokens. However, you requested about 70000 tokens", 65_536],
  ['OpenRouter', 'Input length 140000 exceeds the maximum allowed input length of 131,040 tokens.', 131_040],
  ['vLLM', "You passed 9000 input tokens and requested 0 output tokens. However, the model's context length is only 8192 tokens", 8192],
  ['vLLM', "This model's maximum context length is 2048 tokens. However, your request has 1900 input tokens plus 2045 'max_tokens'.", 2048],
  ['vLLM', 'max_tokens must be at least 1, got -53.', undefined],
  ['Volcengine', 'Total tokens of image and text exceed max message tokens.', undefined],
  ['vLLM', 'The decoder prompt (length 9000) is longer than the maximum model length of 8192.', 8192],
  ['vLLM', 'Input prompt (5000 tokens) is too long and exceeds limit of 4096', 4096],
  ['vLLM', "Input length (265330) exceeds model's maximum context length (262144).", 262_144],
  ['SGLang, Together', "The input (281421 tokens) is longer than the model's context length (204800 tokens).", 204_800],
  ['SGLang', 'Input length (35000 tokens) exceeds the maximum allowed length (32768 tokens).', 32_768],
  ['SGLang', "Requested token count exceeds the model's maximum context length of 131072 tokens.", 131_072],
  ['TGI, Together', 'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 4000 and 512', 4096],
  ['TGI', 'Input validation error: `inputs` must have less than 4095 tokens. Given: 5000', 4095],
  ['llama.cpp', 'request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it', 4096],
  ['llama.cpp', 'input (5000 tokens) is larger than the max context size (4096 tokens). skipping', 4096],
  ['llama.cpp', 'Context size has been exceeded.', undefined],
  ['llama-cpp-python', 'Requested tokens (5000) exceed context window of 4096', 4096],
  ['LM Studio', 'Trying to keep the first 10136 tokens when context the overflows. However, the model is loaded with context length of only 7866 tokens', 7866],
  ['LM Studio', 'The number of tokens to keep from the initial prompt is greater than the context length', undefined],
  ['LM Studio', 'Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)', 7424],
  ['Ollama', 'prompt too long; exceeded max context length by 5000 tokens', undefined],
  ['Ollama', 'the input length exceeds the context length', undefined],
  ['DS4', 'Prompt has 40,000 tokens, but the configured context size is 32,768 tokens', 32_768],
  ['Alibaba', '<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 129024]', 129_024],
  ['Z.ai', 'Prompt exceeds max length', undefined],
  ['Z.ai', 'Prompt too long', undefined],
  ['Z.ai', 'tokens in request more than max tokens allowed', undefined],
  ['Moonshot', 'Invalid request: Your request exceeded model token limit: 262144 (requested: 291351)', 262_144],
  ['MiniMax', 'invalid params, context window exceeds limit (2013)', undefined],
  ['Groq', 'Please reduce the length of the messages or completion.', undefined],
  ['Cerebras', 'Please reduce the length of the messages or completion. Current length is 70000 while limit is 65536', 65_536],
  ['Fireworks', 'The prompt is too long: 1200012, model maximum context length: 1048573', 1_048_573],
  ['xAI', "This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131_072],
  ['Mistral', 'Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length', 32_768],
  ['Bedrock', 'Input is too long for requested model.', undefined],
  ['Bedrock', 'Too many input tokens. Max input tokens: 8192, request input token count: 9000', 8192],
  ['Copilot', 'prompt token count of 140000 exceeds the limit of 128,000', 128_000],
  ['LiteLLM', 'litellm.ContextWindowExceededError: the call was not made', undefined],
])('an overflow in the words of %s: %s', (_, words, window) => {
  const failures = [400, 413, 422, 500].map((status) => statusFailure(status, {}, body(words), peer))
  for (const { code, message } of [...failures, new StreamFailure(body(words))]) {
    expect([code, statedWindow(message)]).toEqual(['CONTEXT_OVERFLOW', window])
  }
})

test.each([
  body('Too much', { code: 'context_length_exceeded' }),
  body('Provider returned error', { metadata: { raw: 'Input is too long for requested model.' } }),
  '{"object":"error","message":"The prompt (length 9) is longer than the maximum model length of 8."}',
  '{"error":"the input length exceeds the context length"}',
])('an overflow is found in any shape of body: %s', (text) => {
  expect(statusFailure(400, {}, text, peer).code).toBe('CONTEXT_OVERFLOW')
})

// biome-ignore format: one wording a line
test.each<[number, string, string]>([
  [400, body('Range of max_tokens should be [1, 8192]'), 'INVALID_REQUEST'],
  [400, body('max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens'), 'INVALID_REQUEST'],
  [400, body("max_tokens (64000) exceeds the model's maximum context length"), 'INVALID_REQUEST'],
  [400, body('max_completion_tokens is greater than the context length'), 'INVALID_REQUEST'],
  [400, body("Invalid 'tools[0].name': string too long. Expected a string with maximum length 64"), 'INVALID_REQUEST'],
  [400, body('The number of tools exceeds the limit of 128'), 'INVALID_REQUEST'],
  [400, body('ThrottlingException: Too many tokens, please wait before trying again.'), 'RATE_LIMIT'],
  [500, body('Too many tokens, please wait before trying again.'), 'RATE_LIMIT'],
  [400, body('Input tokens per minute exceeded. Reduce the length of the prompt.'), 'RATE_LIMIT'],
  [429, body('Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443.'), 'RATE_LIMIT'],
  [413, perMinute('Limit 6000, Used 5034, Requested 1443'), 'RATE_LIMIT'],
  [413, perMinute('Limit 6000, Requested 14810'), 'REQUEST_TOO_LARGE'],
  [429, body('Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 342389.'), 'REQUEST_TOO_LARGE'],
  [413, '<html><head><title>413 Request Entity Too Large</title></head></html>', 'REQUEST_TOO_LARGE'],
  [413, body('failed to parse request'), 'REQUEST_TOO_LARGE'],
  [400, body('Request exceeds the maximum size', { type: 'request_too_large' }), 'REQUEST_TOO_LARGE'],
  [400, body('Request payload size exceeds the limit: 20971520 bytes.'), 'REQUEST_TOO_LARGE'],
  [400, body('decoded body exceeds 50331648 bytes'), 'REQUEST_TOO_LARGE'],
])('%i with %s is no overflow, but %s', (status, text, code) => {
  expect(statusFailure(status, {}, text, peer)).toMatchObject({ code, retryable: code === 'RATE_LIMIT' })
})

test("a request over the account's allowance is told from one of too many bytes", () => {
  expect(statusFailure(413, {}, perMinute('Limit 6000, Requested 14810'), peer).message).toContain(
    "account's rate limit",
  )
  expect(statusFailure(413, {}, '', peer).message).toContain('too many bytes')
})

test.each([
  ['tools param requires --jinja flag', 'again with --jinja'],
  [
    'While executing CallExpression at line 9\nError: Jinja Exception: System message must be at the beginning.',
    'chat template',
  ],
  ['Unable to generate parser for this template. Automatic parser generation failed', 'chat template'],
  ['Value is not callable: null at row 49, column 79:\n{%- set content', 'chat template'],
  ['Conversation roles must alternate user/assistant/user/assistant/...', 'chat template'],
])('"%s" is not retried, whatever its status', (words, advice) => {
  for (const status of [400, 500]) {
    const failure = statusFailure(status, {}, body(words, { type: 'server_error', code: status }), peer)
    expect(failure).toMatchObject({
      code: 'INVALID_REQUEST',
      retryable: false,
      message: expect.stringContaining(advice),
    })
  }
})

test.each([
  [429, body('Your team has either used all available credits or reached its monthly spending limit.'), 'QUOTA'],
  [400, body('Failed to call a function.', { code: 'tool_use_failed' }), 'SERVER'],
])('a %i of %s is %s', (status, text, code) => {
  expect(statusFailure(status, {}, text, peer).code).toBe(code)
})
